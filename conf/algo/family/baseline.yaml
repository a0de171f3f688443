# @package algo
family: baseline

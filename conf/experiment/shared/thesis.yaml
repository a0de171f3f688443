# @package _global_
# The thesis's 37 claims share one error rate, whichever study judges them.
seeds: auto
claims_in_all: 37

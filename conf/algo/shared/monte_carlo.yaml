# @package algo
first_visit: true  # false: learn from every visit to an entry in an episode

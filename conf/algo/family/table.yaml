# @package algo
defaults:
  - /algo/shared/learner
  - _self_
family: table
alpha: 0.1  # or 1/N, where N counts an entry's updates
initial_value: 0.0  # the first value of every entry; optimistic: the most that an episode of a maze can pay
n_step: 1  # rewards summed before bootstrapping
trace: 0.0  # λ, the decay of eligibility traces; 0: none
traces: replacing  # a visit sets its trace to 1; accumulating: it adds 1
cut: true  # for Q-learning: traces and n-step returns end at an exploratory action, as Watkins's do
ucb: 1.0  # for exploration=ucb: the weight of the bonus
tiles:  # for continuous observations
  tilings: 8  # offset grids, whose values add up; 1: plain bins
  bins: 8  # across each feature, in one grid; or a list, with a count for each
  bounds: null  # a list with [low,high] or null for each feature; null: the observation space's own
  max_rows: 262144  # if there are more tiles than this, they share rows by hashing

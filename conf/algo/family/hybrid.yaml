# @package algo
defaults:
  - /algo/shared/learner
  - _self_
family: hybrid
rule: mean  # how a head values the next state: mean, own (its best action), or the sum's max, sarsa or expected
alpha: 0.1
focus: false  # head i sees only entry i of a MultiDiscrete observation
envs: 1  # copies of the environment that one trial plays side by side
objects:  # for env.observation=objects; the first five are weights of food
  pellet: 10.0  # a pellet
  power_pellet: 80.0  # a power pellet, for each ghost beside the player; its negative while ghosts are edible
  fruit: 1000.0  # the fruit
  edible_ghost: 3000.0  # a ghost that can be eaten
  novelty: 100.0  # an untried action, in training only
  ghost: 6.0  # the cost of touching a ghost, where the best food is worth 1
  room: 3.5  # the weight of having cells to flee to
  margin: 3.5  # the steps by which the player must beat every ghost to a cell, for it to count as room
  ghost_pace: 1.08  # a ghost's assumed speed, as a multiple of the player's
  last_steps: 8  # an edible ghost counts as dangerous this long before it turns
  replays: 48  # remembered moves that are learned from again after each step

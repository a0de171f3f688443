# The environment's own reward
name: default
step: 0.0  # added to every step
approach: 0.0  # paid for a step toward Snake's food, and charged for one away
failure: null  # replaces the reward of a failing step: a fall, a hole, a death
by_time: false  # multiply rewards by the step's number, and add that number to `failure`
bonus: 0.0  # paid on reaching step `bonus_step` of an episode
bonus_step: 499  # counted from 1
scale: 1.0  # multiplies the sum of the above
clip: null  # then limit the result to ± this
function: null  # your own module:function, whose result the keys above then shape

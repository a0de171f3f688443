# Snake, compiled; the score is the food eaten
defaults:
  - override /algo@_global_.algo: ddqn
  - override /reward@_global_.reward: sparse
name: snake
size: 10  # the board's side
observation: rays  # rays (28 inputs, as we read the Snake paper), compact (576 states) or board
starvation: null  # steps without food that end an episode; null: twice the board's area
slip: 0.0  # the chance that a move goes sideways

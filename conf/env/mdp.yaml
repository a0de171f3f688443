# A finite problem, from your own transition and reward arrays (env.file)
name: mdp
file: ???  # an .npz file with the arrays P and R
max_steps: 1000  # an episode's time limit
termination: success  # what reaching a terminal state means to reward.failure: failure or success

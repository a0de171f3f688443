# Sutton and Barto's maximisation-bias example
name: bias
actions: 10  # actions in each state

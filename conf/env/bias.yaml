# Sutton and Barto's maximisation-bias example
name: bias
actions: 10  # in each state

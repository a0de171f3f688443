# @package algo
planning_steps: 5  # updates from the model, after each real step
outcomes: 64  # the latest ones that the model keeps of each action in each state; the book's, for a world without chance, keeps 1

# The windy gridworld of Sutton and Barto's example 6.5
name: windy
diagonals: false  # true: the four diagonal moves too, as in exercise 6.9
gusts: false  # true: any wind is one stronger or weaker, each a third of the time, as in exercise 6.10
max_steps: 1000  # a cap; the book has no limit

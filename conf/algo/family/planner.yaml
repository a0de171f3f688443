# @package algo
family: planner
gamma: 1.0  # discount
tolerance: 1.0e-12  # stop when no value changes by more than this
max_sweeps: 1000000  # give up after this many sweeps of the states

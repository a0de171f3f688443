# Gymnasium's CliffWalking-v1
name: cliff
slippery: false  # two moves in three go sideways
max_steps: 1000  # a cap; Gymnasium has no limit

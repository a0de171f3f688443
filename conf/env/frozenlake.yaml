# Gymnasium's FrozenLake-v1 and FrozenLake8x8-v1
name: frozenlake
size: 4  # 4 or 8
slippery: true  # two moves in three go sideways
max_steps: null  # null: Gymnasium's, 100 or 200

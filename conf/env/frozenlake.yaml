# Gymnasium's FrozenLake-v1 and FrozenLake8x8-v1
name: frozenlake
size: 4  # 4 or 8
slippery: true  # two moves in three go sideways
max_steps: null  # null: 25 for each cell of the longer side, which gives Gymnasium's 100 or 200
map: null  # your own rows of S (start), F (frozen), H (hole) and G (goal), such as [SFH,FFF,HFG]
file: null  # the same, from a text file

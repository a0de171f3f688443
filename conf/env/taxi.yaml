# Gymnasium's Taxi-v4, or the thesis's older map (env.map=thesis)
name: taxi
map: v4  # v4, or thesis (also called v2), which lacks one wall
rainy: false  # one move in five goes sideways
max_steps: 200  # an episode's time limit
mask: false  # allow only the actions that change something, as Gymnasium's action mask has them

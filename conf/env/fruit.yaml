# Collect every fruit on an open grid, in as few steps as can be; pays in components
defaults:
  - /env/shared/by_efficiency
  - _self_
  - override /algo@_global_.algo: hra
name: fruit
size: 10  # the grid's side
sites: 10  # cells where fruit can grow; each is a component of the reward
fruits: 5  # sites that have fruit when an episode starts
seed: 0  # places the sites
observation: state  # state (one number), sites (a number for each site) or features (for networks)
max_steps: 300  # an episode's time limit

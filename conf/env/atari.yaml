# An Atari game from pixels (env.game)
defaults:
  - override /algo@_global_.algo: rainbow
  - override /reward@_global_.reward: clip
name: atari
game: pong  # ALE's name for it
frame_size: [84, 84]  # height and width of the grey frames
frame_stack: 4  # frames in one observation
frame_skip: 4  # emulator frames in one step
sticky_actions: 0.25  # the chance that a frame repeats the previous action
noop_max: 30  # a game starts with up to this many idle frames
fire_at_start: false  # press FIRE for the agent as a game starts, where the game has that button
life_ends_episode: true  # for learning only; scores are always of whole games
max_steps: 27000  # a game's time limit
observation: pixels  # or objects, read from MsPacman's memory, for algo=hra

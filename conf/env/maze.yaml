# A maze: built in, generated (env.size) or read from a file (env.file)
name: maze
layout: classic  # classic, rooms, bonus, holes, or dyna from Sutton and Barto's example 8.1
size: null  # generate a maze with this side, in place of the layout
seed: 0  # the generator's seed; every trial gets the same maze
loops: 0.0  # the share of a generated maze's inner walls to remove
holes: 0  # holes in a generated maze
bonuses: 0  # bonus tiles in a generated maze
file: null  # read the maze from this text file
symbols:  # the file's characters for each kind of cell; null: those shown
  wall: null  # `#` `@`
  floor: null  # `.` `F` space
  start: null  # `S` `A`
  goal: null  # `G` `B`
  hole: null  # `H` `*`
  bonus: null  # `$`
start: null  # [row,column] from 0, in place of the marker
goal: null  # [row,column] from 0, in place of the marker
rewards:
  step: -1.0  # for a move onto floor
  wall: -100.0  # for walking into a wall; the agent stays put
  goal: 100.0  # ends the episode
  hole: null  # ends the episode; null: minus the step limit, so that falling never pays
  bonus: 50.0  # once for each tile
slip: 0.0  # the chance that a move goes sideways
max_steps: null  # null: 4 × floor cells × (1 + bonus tiles), and at least 100

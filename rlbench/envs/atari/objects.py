"""An observation made of objects on a map: a header, then a row for each object."""

COLUMNS = 4
MAP, PLAYING, STEPS_EDIBLE = range(3)
"""The header's columns. `PLAYING` is 0 in a pause, when nothing moves or the map is about to."""
KIND, X, Y, HEADING = range(COLUMNS)
"""An object's columns. Places are in pixels; headings are up, right, down and left."""

NOTHING, PLAYER, GHOST, EDIBLE_GHOST, FRUIT, PELLET, POWER_PELLET = range(7)
PLAYER_ROW = 1
MAPS, SIDE = 4, 176
"""Every map's number, and every x and y, is below these."""

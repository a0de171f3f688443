# A ladder to climb
name: ladder
rungs: 5
slip: 0.2

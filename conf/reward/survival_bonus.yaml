# +200 on reaching step 499 (its third)
defaults:
  - default
  - _self_
name: survival_bonus
bonus: 200.0

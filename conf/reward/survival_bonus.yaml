# +200 on reaching step 499 (the thesis's third scheme)
defaults:
  - default
  - _self_
name: survival_bonus
bonus: 200.0

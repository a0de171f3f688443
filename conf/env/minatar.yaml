# MinAtar's games, from the minatar package (env.kwargs.game)
defaults:
  - gym
  - _self_
id: minatar.gym:BaseEnv
kwargs: {game: breakout}

# @package _global_
env: {observation: compact}
eval: {episodes: 1000}

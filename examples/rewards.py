def upright(observation, action, reward, next_observation, terminated):
    """For CartPole: the further the pole leans, the less a step pays."""
    return reward - 4 * abs(next_observation[2])

import gymnasium


class Corridor(gymnasium.Env):
    """Walk right to reach the end. Each step costs 1."""

    def __init__(self, length=10):
        self.observation_space = gymnasium.spaces.Discrete(length)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action):
        self.place = max(0, self.place + 2 * action - 1)
        return self.place, -1.0, self.place == self.observation_space.n - 1, False, {}


gymnasium.register("Corridor-v0", Corridor, max_episode_steps=200)

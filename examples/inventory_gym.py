"""The shop of inventory.py, as a Gymnasium environment."""

import gymnasium
import numpy as np


class Inventory(gymnasium.Env):
    def __init__(self, capacity=10, most_demand=4, price=4.0, cost=1.0, delivery=3.0, storage=0.2):
        self.capacity, self.most_demand = capacity, most_demand
        self.price, self.cost, self.delivery, self.storage = price, cost, delivery, storage
        self.observation_space = gymnasium.spaces.Discrete(capacity + 1)
        self.action_space = gymnasium.spaces.Discrete(6)

    def action_masks(self):
        return self.stock + np.arange(self.action_space.n) <= self.capacity

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 0
        return self.stock, {}

    def step(self, order):
        demand = self.np_random.integers(self.most_demand + 1)
        sold = min(self.stock + order, demand)
        self.stock += order - sold
        costs = self.cost * order + self.delivery * (order > 0) + self.storage * self.stock
        return self.stock, self.price * sold - costs, False, False, {"lost_sales": demand - sold}


gymnasium.register("Inventory-v0", Inventory, max_episode_steps=365)

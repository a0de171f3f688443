from torch import nn


def tanh(shape, outputs):
    return nn.Sequential(nn.Linear(shape[0], 64), nn.Tanh(), nn.Linear(64, outputs))

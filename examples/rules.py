import numpy as np


def mellowmax(online, target, epsilon):
    """A soft maximum (Asadi and Littman, 2017)."""
    most = target.max()
    return most + np.log(np.mean(np.exp(5 * (target - most)))) / 5

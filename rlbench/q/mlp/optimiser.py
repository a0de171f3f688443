"""One step of gradient descent, with clipping by norm, over one trial's flat weights.

Adam (Kingma and Ba, 2015), RMSProp (Tieleman and Hinton, 2012) and SGD are each a setting of one
formula. Their constants are torch's defaults.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Record, compiled, kernel
from rlbench.core.state import UPDATES
from rlbench.core.team import Team, share
from rlbench.q.mlp.matrix import norm

OPTIMISERS = ("adam", "rmsprop", "sgd")
ADAM, RMSPROP, SGD = range(len(OPTIMISERS))
_BETA1, _BETA2, _RMSPROP_DECAY = 0.9, 0.999, 0.99
_LOG_BETA1, _LOG_BETA2 = np.log([_BETA1, _BETA2])


class Factors(NamedTuple):
    """weight −= rate × mean / (√square + epsilon). Each moment is keep × old + take × new."""

    rate: float
    epsilon: float
    keep_mean: float
    take_mean: float
    keep_square: float
    take_square: float


@compiled
def factors(trial: Record) -> Factors:
    """For the next step. Adam's two bias corrections are folded into the rate and epsilon."""
    if trial.optimiser == SGD:
        return Factors(trial.alpha, 1.0, trial.momentum, 1.0, 0.0, 0.0)
    if trial.optimiser == RMSPROP:
        return Factors(
            trial.alpha, trial.adam_epsilon, 0.0, 1.0, _RMSPROP_DECAY, 1 - _RMSPROP_DECAY
        )
    step = trial.counters[UPDATES] + 1
    first = 1 - math.exp(_LOG_BETA1 * step) if step < 1000 else 1.0
    second = math.sqrt(1 - math.exp(_LOG_BETA2 * step)) if step < 100_000 else 1.0
    rate, epsilon = trial.alpha * second / first, trial.adam_epsilon * second
    return Factors(rate, epsilon, _BETA1, 1 - _BETA1, _BETA2, 1 - _BETA2)


@kernel
def descend(
    team: Team | None,
    trial: Record,
    weights: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    scratch: Any,
) -> None:
    """On a CPU the arrays' length must be a multiple of 16. Only a team needs `scratch`."""
    step(team, trial, clipping(team, trial, gradient, scratch), weights, gradient, mean, square)


@compiled
def clipping(team: Team | None, trial: Record, gradient: Array, scratch: Any) -> np.float32:
    """What to multiply the gradient by."""
    scale = np.float32(1)
    if trial.max_gradient_norm < np.inf:
        length = norm(team, gradient, scratch)
        scale = np.float32(min(1.0, trial.max_gradient_norm / (length + 1e-6)))
    return scale


@compiled
def step(
    team: Team | None,
    trial: Record,
    scale: np.float32,
    weights: Array,
    gradient: Array,
    mean: Array,
    square: Array,
) -> None:
    by, tiny = factors(trial), np.float32(1e-30)
    rate, epsilon = np.float32(by.rate), np.float32(by.epsilon)
    for i in share(team, len(weights)):
        g = gradient[i] * scale
        m = np.float32(by.keep_mean) * mean[i] + np.float32(by.take_mean) * g
        v = np.float32(by.keep_square) * square[i] + np.float32(by.take_square) * g * g
        # A dead unit's moments would decay into denormal numbers, which are very slow.
        mean[i] = m = np.float32(0) if abs(m) < tiny else m
        square[i] = v = np.float32(0) if v < tiny else v
        weights[i] -= rate * m / (math.sqrt(v) + epsilon)

"""Turns episodes into the points of a curve, and a curve into its summary."""

import math

from rlbench.core.jit import Array, Record, compiled, compiled_with_caller, kernel
from rlbench.core.state import EPISODES, STEPS, Log

_BIN_SHARE = 1000  # a bin holds a thousandth of the episodes so far


@compiled
def log_episode(log: Log, trial: Record, timestep: Record) -> None:
    trial.counters[EPISODES] += 1
    episode, step = trial.counters[EPISODES], trial.counters[STEPS]
    reward, shaped, length = timestep.score, timestep.shaped_score, timestep.episode_step
    loss = trial.loss_sum / trial.loss_count  # NaN before learning starts
    trial.loss_sum, trial.loss_count = 0.0, 0
    if episode <= trial.whole_episodes:
        point = next_point(log)
        point.trial, point.episode, point.step, point.count = trial.number, episode, step, 1
        point.reward, point.shaped_reward, point.episode_steps = reward, shaped, length
        point.loss, point.epsilon = loss, trial.epsilon
    else:
        sums = trial.bin
        sums.episode, sums.step = episode, step
        _add(sums, 1, reward, shaped, length, loss, trial.epsilon)
        if sums.count > 1 and (sums.count + 1) * _BIN_SHARE > episode:
            _close(sums, trial.number, next_point(log))


@compiled_with_caller
def next_point(log: Log) -> Record:
    log.used[0] += 1
    return log.points[log.used[0] - 1]


@compiled
def _add(
    sums: Record, count: int, reward: float, shaped: float, steps: float, loss: float, rate: float
) -> None:
    sums.count += count
    sums.reward += count * reward
    sums.shaped_reward += count * shaped
    sums.episode_steps += count * steps
    sums.epsilon += count * rate
    if not math.isnan(loss):
        sums.losses += count
        sums.loss += count * loss


@compiled
def _close(sums: Record, trial: int, point: Record) -> None:
    count = sums.count
    point.trial, point.episode, point.step, point.count = trial, sums.episode, sums.step, count
    point.reward, point.shaped_reward = sums.reward / count, sums.shaped_reward / count
    point.episode_steps, point.epsilon = sums.episode_steps / count, sums.epsilon / count
    point.loss = sums.loss / sums.losses
    sums.count = sums.losses = 0
    sums.reward = sums.shaped_reward = sums.episode_steps = sums.loss = sums.epsilon = 0.0


@kernel
def close_bins(bins: Array, trials: Array, out: Array) -> None:
    for i in range(len(bins)):
        _close(bins[i], trials[i], out[i])


@kernel
def summarise(points: Array, by_episode: bool, most: int, scratch: Array, out: Array) -> int:
    """Merges each trial's points into at most `most`, and returns how many that makes.

    The bins' width is a power of two, so those of a short trial nest in those of a long one.
    """
    sums, made, start = scratch[0], 0, 0
    while start < len(points):
        stop = start + 1
        while stop < len(points) and points[stop].trial == points[start].trial:
            stop += 1
        shift = 0
        while (_position(points[stop - 1], by_episode) - 1) >> shift >= most:
            shift += 1
        for i in range(start, stop):
            p = points[i]
            sums.episode, sums.step = p.episode, p.step
            _add(sums, p.count, p.reward, p.shaped_reward, p.episode_steps, p.loss, p.epsilon)
            here = _position(p, by_episode) - 1
            after = _position(points[min(i + 1, stop - 1)], by_episode) - 1
            if i == stop - 1 or stop - start <= most or here >> shift != after >> shift:
                _close(sums, p.trial, out[made])
                made += 1
        start = stop
    return made


@compiled
def _position(point: Record, by_episode: bool) -> int:
    return point.episode if by_episode else point.step

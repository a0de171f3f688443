"""Which combinations of a sweep's values are trained: all, or some, as `sweep` says."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from rlbench.config.overrides import Axis, Setting
from rlbench.config.schema import Sweep
from rlbench.errors import UserError, suggest

Choice = tuple[Setting, ...]
"""A setting for each axis."""
Places = Iterator[tuple[int, ...]]


def combinations(axes: Sequence[Axis], sweep: Sweep) -> tuple[int, Iterator[Choice]]:
    """Their count, and themselves in the order of the whole grid."""
    leaders = _leaders(axes, sweep)
    free = sorted(set(leaders))
    sizes = [len(axes[i].settings) for i in free]
    places: Places
    if sweep.sample is None:
        count, places = math.prod(sizes), itertools.product(*map(range, sizes))
    else:  # each setting that is drawn runs on every seed and in every environment
        is_whole = [axes[i].key in ("seed", "env", "env.id") for i in free]
        count, places = _sampled(sizes, is_whole, sweep.sample)
    moves = [
        (axis.settings, free.index(leader)) for axis, leader in zip(axes, leaders, strict=True)
    ]
    return count, (tuple(settings[at[i]] for settings, i in moves) for at in places)


def _leaders(axes: Sequence[Axis], sweep: Sweep) -> list[int]:
    """For each axis, the first of those that it moves with."""
    places = {axis.key: i for i, axis in enumerate(axes) if axis.swept}
    leaders = list(range(len(axes)))
    for keys in sweep.zipped:
        for key in (key for key in keys if key not in places):
            hint = suggest(key, places) if places else "Give it a list of values."
            raise UserError(f"sweep.zip names {key}, which isn't swept. {hint}")
        if len(set(keys)) < 2:
            raise UserError("sweep.zip needs at least two keys, as in sweep.zip=[algo.alpha,env].")
        counts = {key: len(axes[places[key]].settings) for key in keys}
        if len(set(counts.values())) > 1:
            have = " and ".join(f"{key} has {count}" for key, count in counts.items())
            raise UserError(f"sweep.zip needs equally many values of each key, but {have}.")
        joined = {leaders[places[key]] for key in keys}
        leaders = [min(joined) if leader in joined else leader for leader in leaders]
    return leaders


def _sampled(sizes: list[int], is_whole: list[bool], wanted: int) -> tuple[int, Places]:
    """A larger sample holds a smaller one, so that a study can grow."""
    drawn_sizes = [1 if whole else size for size, whole in zip(sizes, is_whole, strict=True)]
    total = math.prod(drawn_sizes)
    if wanted > total:
        raise UserError(f"sweep.sample={wanted}: this sweep has only {total:,} to draw from.")
    return wanted * math.prod(sizes) // total, _draws(sizes, drawn_sizes, wanted)


def _draws(sizes: list[int], drawn_sizes: list[int], wanted: int) -> Places:
    stream, drawn = random.Random(0), set[tuple[int, ...]]()
    while len(drawn) < wanted:  # of its methods, only random() is the same in every Python
        drawn.add(tuple(int(stream.random() * size) if size > 1 else 0 for size in drawn_sizes))
    crossed = [range(size // some) for size, some in zip(sizes, drawn_sizes, strict=True)]
    offsets = itertools.product(drawn, itertools.product(*crossed))
    yield from sorted(tuple(map(sum, zip(*pair, strict=True))) for pair in offsets)

"""How a network scales its inputs, so that it learns whatever their units.

Declared bounds are often missing or far too wide, so this also goes by what random play has seen.
"""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array
from rlbench.envs.spaces import Encoding

_SMALLEST, _LARGEST = 0.05, 20  # inputs between these sizes are left as they are
_LOOSEST_BOUNDS = 10  # times the range that was seen
_UNBOUNDED = 1e30


class Scaling(NamedTuple):
    """As `Architecture` names them."""

    input_scale: float = 1.0
    middles: tuple[float, ...] = ()
    half_widths: tuple[float, ...] = ()


def scaling_for(encoding: Encoding, extremes: Array | None) -> Scaling:
    """`extremes` has the lowest and the highest value that was seen of each feature."""
    if encoding.dtype == np.uint8:
        top, seen = encoding.bounds[1].max(), 0 if extremes is None else extremes.max()
        return Scaling(1 / float(seen if 0 < seen <= top / 8 else top))  # small codes, or shades
    if extremes is None or encoding.is_index:
        return Scaling()
    groups = encoding.shape[0]  # features, or an image's channels
    seen, bounds = (_range(pair.reshape(2, groups, -1)) for pair in (extremes, encoding.bounds))
    is_bounded = (bounds[1] > 0) & (bounds[1] < _UNBOUNDED)
    is_constant, are_all_tiny = seen[1] == 0, seen[1].max() < _SMALLEST / 5
    is_tight = is_constant | (bounds[1] <= _LOOSEST_BOUNDS * seen[1])
    is_tight |= _is_moderate(bounds) & ~are_all_tiny  # random play may just not get far
    unknown = np.array([0 * seen[0], np.maximum(1, abs(seen[0]))])
    chosen = np.where(is_bounded & is_tight, bounds, np.where(is_constant, unknown, seen))
    is_left = _is_moderate(seen) | _is_moderate(chosen)
    # Round figures seldom move, even if an environment can't repeat its episodes.
    half_widths = np.where(is_left, 1, 2 ** np.round(np.log2(chosen[1])))
    middles = np.where(is_left, 0, np.round(chosen[0] / half_widths) * half_widths)
    if is_left.all():
        return Scaling()
    return Scaling(1.0, tuple(middles.tolist()), tuple(half_widths.tolist()))


def _range(ends: Array) -> Array:
    """The middle and half-width of each group."""
    low, high = ends[0].min(axis=1).clip(min=-1e300), ends[1].max(axis=1).clip(max=1e300)
    return np.array([high + low, high - low]) / 2


def _is_moderate(ranges: Array) -> Array:
    middle, half_width = abs(ranges)
    is_centred = middle <= _LARGEST * half_width
    return (half_width >= _SMALLEST) & (middle + half_width <= _LARGEST) & is_centred

"""The settings of tile coding, by which a table can have continuous observations."""

from typing import Annotated

import numpy as np
from pydantic import Field

from rlbench.core.jit import Array
from rlbench.envs.spaces import Encoding
from rlbench.errors import UserError
from rlbench.q.tiles import Tiles, tile_count
from rlbench.sections import Count, Number, Section

Bins = Annotated[Count, Field(le=1_000_000)]


class Tiling(Section):
    tilings: Annotated[Count, Field(le=1024)] = 8
    bins: Bins | tuple[Bins, ...] = 8
    bounds: tuple[tuple[Number, Number] | None, ...] | None = None
    max_rows: Annotated[Count, Field(le=2**28)] = 262_144

    def grid(self, encoding: Encoding) -> Array:
        """As `Tiles` has it."""
        bounds, count = encoding.bounds.T.copy(), encoding.features
        for name, given in (("bins", self.bins), ("bounds", self.bounds)):
            if isinstance(given, tuple) and len(given) != count:
                raise UserError(
                    f"algo.tiles.{name} has {len(given)} entries, for {count} features."
                )
        for i, pair in enumerate(self.bounds or ()):
            if pair and pair[0] >= pair[1]:
                raise UserError(
                    f"algo.tiles.bounds: feature {i}'s low bound isn't below its high one."
                )
            bounds[i] = pair or bounds[i]
        is_given = np.array([bool(pair) for pair in self.bounds or [None] * count])
        if (is_open := (np.abs(bounds).max(axis=1) >= 1e6) & ~is_given).any():
            first, example = is_open.argmax(), ",".join(np.where(is_open, "[-1,1]", "null")[:8])
            raise UserError(
                f"Tiles need bounds, and feature {first} of the observation has none. Give a pair "
                f"for each feature, or null to keep its own: 'algo.tiles.bounds=[{example}"
                f"{',…' * (count > 8)}]'. Or use algo=dqn."
            )
        bins = np.broadcast_to(self.bins, count)
        return np.column_stack([bounds[:, 0], np.ptp(bounds, axis=1).clip(1e-300) / bins, bins])

    def rows(self, encoding: Encoding) -> int:
        return min(tile_count(self.grid(encoding), self.tilings), self.max_rows)

    def tiles(self, encoding: Encoding) -> Tiles:
        return Tiles.of(self.grid(encoding), self.tilings, self.rows(encoding))

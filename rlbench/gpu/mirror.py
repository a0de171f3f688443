"""A GPU's copy of a block's arrays, and the launches that work on it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlbench.core.jit import Array
from rlbench.core.team import WARP, Team
from rlbench.gpu import compiler, kernel
from rlbench.gpu.driver import Gpu, Lines, Stream
from rlbench.gpu.rows import COMMON, Leaf, Rows, arrays, leaves

_NEAR_BYTES_A_THREAD = 1536  # a table's trial needs this much
_WARPS_A_PROCESSOR = 8  # any kernel's registers allow this many
_RESERVED_BYTES = 1024  # of shared memory, for each thread block


class Plan:
    """Where a block's arrays go, and the code that finds them there. It needs no GPU."""

    def __init__(
        self, hot: Any, cold: Any, trials: int, team: Team | None, gpu: Gpu, crowd: int = 0
    ) -> None:
        """`crowd` counts the trials that the GPU has at once, with those of other blocks."""
        self.trials, self.team, self.gpu, self._crowd = trials, team, gpu, max(crowd, trials)
        self.nanoseconds, room = np.zeros(1, np.int64), _NEAR_BYTES_A_THREAD
        if team:  # its share of a processor's memory, or else fewer teams would run at once
            teams = _WARPS_A_PROCESSOR * WARP // max(WARP, team.size)
            room = (gpu.shared_bytes + _RESERVED_BYTES) // teams - _RESERVED_BYTES
        self.rows = Rows(hot, (cold, self._call(None, ())), trials, team, room)
        # An odd number of words apart, threads read different banks of memory.
        self.near_pitch = self.rows.near_bytes | 8 * (team is None)

    def _call(self, frame: Any, arguments: tuple[Any, ...]) -> kernel.Call:
        return kernel.Call(frame, self.nanoseconds, arguments)

    @property
    def geometry(self) -> tuple[int, int, int]:
        """The number of thread blocks, and the threads and shared bytes of each."""
        if self.team:
            return self.trials, self.team.size, self.near_pitch
        # The threads of a warp wait for each other wherever they differ, so few trials spread out.
        threads = min(
            WARP, self.trials, -(-self._crowd // (_WARPS_A_PROCESSOR * self.gpu.processors))
        )
        return -(-self.trials // threads), threads, threads * self.near_pitch

    def binary(
        self, function: Callable[..., bool], arguments: tuple[Any, ...], own: Sequence[str]
    ) -> compiler.Binary:
        rows = self.rows
        frame = kernel.Frame(self.team, rows.row_bytes, rows.near_bytes, self.near_pitch)
        call = self._call(frame, arguments)
        call_type, layout = kernel.type_of(call, list(leaves(call))), list(rows.describe(call))
        return compiler.binary(function, call_type, own, layout, self.gpu.generation)


class Mirror:
    """It begins as a copy of every array. After that, the two sides go their own ways."""

    def __init__(self, plan: Plan, stream: Stream, own: Sequence[str], is_new: bool) -> None:
        """`own` is the user's compiled functions. A new block's bulky arrays are zeros."""
        self.plan, self._stream, self._own = plan, stream, own
        self._rows = stream.zeros(plan.trials * plan.rows.row_bytes)
        self._common = stream.zeros(plan.rows.common_bytes)
        self._functions: dict[object, Any] = {}
        for leaf, space, offset in plan.rows.pieces:
            if space == COMMON:
                there = Lines(self._common + offset, 0)
                stream.copy(Lines(leaf.start, 0), there, leaf.length, 1, to_device=True)
            elif is_new and "bulky" in leaf.marks:
                continue
            elif leaf.is_by_trial:
                self.send(leaf.value)
            elif leaf.value.tobytes().strip(b"\0"):  # the rows are zeros already
                self.spread(leaf.value)

    def _lines(self, leaf: Leaf, first: int = 0) -> Lines:
        whole, _, offset = self.plan.rows.piece_of(leaf)
        pitch = self.plan.rows.row_bytes
        return Lines(self._rows + first * pitch + offset + leaf.start - whole.start, pitch)

    def send(self, tree: Any) -> None:
        self._move(tree, 0, self.plan.trials, to_device=True)

    def fetch(self, tree: Any, first: int = 0, stop: int | None = None) -> None:
        """Brings these trials' rows of the tree's arrays up to date, but for those marked bulky."""
        self._move(tree, first, stop or self.plan.trials, to_device=False)

    def read(self, leaf: Leaf) -> Array:
        """Fetches one array, which may be a common one."""
        if leaf.is_by_trial:
            self.fetch(leaf.value)
        else:
            there = Lines(self._common + self.plan.rows.piece_of(leaf).offset, 0)
            self._stream.copy(Lines(leaf.start, 0), there, leaf.length, 1, to_device=False)
        return leaf.value

    def _move(self, tree: Any, first: int, stop: int, to_device: bool) -> None:
        for leaf in {(leaf.start, leaf.length): leaf for leaf in arrays(tree)}.values():
            if leaf.is_by_trial and "bulky" not in leaf.marks:
                here = Lines(leaf.value[first:].ctypes.data, leaf.value.strides[0])
                self._stream.copy(
                    here, self._lines(leaf, first), leaf.length, stop - first, to_device
                )

    def spread(self, scratch: Array) -> None:
        """Sets each trial's copy of a scratch array."""
        self._move_copies(scratch, np.repeat(scratch[None], self.plan.trials, 0), to_device=True)

    def gather(self, scratch: Array, length: int = 1) -> Array:
        """The first entries of each trial's copy of a scratch array."""
        copies = np.zeros((self.plan.trials, length), scratch.dtype)
        self._move_copies(scratch, copies, to_device=False)
        return copies

    def _move_copies(self, scratch: Array, copies: Array, to_device: bool) -> None:
        width, there = copies[0].nbytes, self._lines(Leaf(scratch, frozenset({"scratch"})))
        self._stream.copy(Lines(copies.ctypes.data, width), there, width, len(copies), to_device)

    def load(self, function: Callable[..., bool], arguments: tuple[Any, ...]) -> Any:
        key = function, *map(id, arguments)
        if key not in self._functions:
            code = self.plan.binary(function, arguments, self._own).code
            loaded = self._stream.load(code, compiler.ENTRY, self.plan.geometry[2])
            self._functions[key] = loaded, arguments  # while they live, their ids are their own
        return self._functions[key][0]

    def launch(self, loaded: Any, seconds: float, allowance: Sequence[int]) -> Array:
        """Each trial gets one allowance after another, until it has had its time or can't go on.

        Returns each trial's seconds.
        """
        given = self._rows, self._common, self.plan.trials, int(1e9 * seconds), *allowance
        self._stream.launch(loaded, *self.plan.geometry, *given)
        return self.gather(self.plan.nanoseconds)[:, 0] / 1e9

"""Getting work onto a device: CUDA graphs, and replay storage."""

import contextlib
import gc
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from rlbench.core.jit import Array, Foreign
from rlbench.core.state import EnvBatch, Shape
from rlbench.core.threads import sharing

_EAGER_CALLS = 3  # cuDNN and autograd set themselves up lazily, which capture doesn't allow


class Graphed:
    """Calls a function of tensors. On CUDA, later calls of the same shapes replay a graph.

    The function must not wait for the device. Its result lasts only until the next call.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device, graphs: bool) -> None:
        self.function, self.device, self.graphs = function, device, graphs and device.type == "cuda"
        self.stream = torch.cuda.Stream(device) if self.graphs else None
        self.calls: dict[tuple[torch.Size, ...], int] = {}
        self.captured: dict[
            tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]
        ] = {}

    def __call__(self, *arrays: Array | Tensor) -> Tensor:
        tensors = [torch.as_tensor(array) for array in arrays]
        if not self.graphs:
            return self.function(*(tensor.to(self.device) for tensor in tensors))
        key = tuple(tensor.shape for tensor in tensors)
        if key not in self.captured:
            inputs = [tensor.to(self.device, copy=True) for tensor in tensors]
            self.calls[key] = self.calls.get(key, 0) + 1
            if self.calls[key] <= _EAGER_CALLS:
                return self._warm_up(inputs)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.captured[key] = graph, inputs, self.function(*inputs)
        graph, inputs, output = self.captured[key]
        for static, tensor in zip(inputs, tensors, strict=True):
            static.copy_(tensor, non_blocking=True)
        graph.replay()
        return output

    def _warm_up(self, inputs: list[Tensor]) -> Tensor:
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            output = self.function(*inputs)
        torch.cuda.synchronize()
        return output


class DeviceStore(Foreign):
    """Replay frames on the device, so that only new frames and slot numbers travel to it."""

    def __init__(self, shape: tuple[int, ...], dtype: type, device: str) -> None:
        self.frames = torch.zeros(shape, dtype=_torch_type(dtype), device=device)
        self._rows = self.frames.view(-1, shape[2])
        self._first_rows = np.arange(shape[0])[:, None, None] * shape[1]

    def new_observations(self, count: int, features: int) -> Tensor:
        return self.frames.new_zeros((len(self.frames), count, features))

    def write(self, envs: EnvBatch, slots: Array) -> None:
        active, width = slots[..., 0] >= 0, self.frames.shape[2]
        both = [side[..., -width:][active] for side in (envs.observations, envs.next_observations)]
        frames = self._send(np.stack(both, axis=1).reshape(-1, width))
        self._rows.index_copy_(0, self._send((slots + self._first_rows)[active].ravel()), frames)

    def read(self, shape: Shape, slots: Array, out: Tensor) -> None:
        rows = self._send((slots + self._first_rows).ravel())
        torch.index_select(self._rows, 0, rows, out=out.view(len(rows), -1))

    def _send(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.frames.device, non_blocking=True)


def _torch_type(dtype: type) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


def gpus() -> list[str]:
    """The count alone comes from the driver, which also lists GPUs that torch can't use."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{number}" for number in range(count)]


def has_bfloat16(device: str) -> bool:
    """Convolutions in it need Ampere or later."""
    return device == "cpu" or torch.cuda.get_device_capability(device)[0] >= 8


def gpu_names() -> list[str]:
    return [torch.cuda.get_device_name(gpu) for gpu in gpus()]


def free_bytes(device: str) -> int:
    gc.collect()
    held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + held


@contextlib.contextmanager
def using(device: str, threads: int) -> Iterator[None]:
    theirs = torch.get_num_threads()
    if device != "cpu":  # an earlier population refers to itself, and so still holds its memory
        gc.collect()
    try:
        with sharing(threads) if device == "cpu" else torch.cuda.device(device):
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(theirs)

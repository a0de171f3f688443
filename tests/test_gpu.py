"""The checks of `make gpu-check` that concern torch. test_gpu_loop.py has the others."""

import pytest
import torch
import torch_path

NEEDS_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=NEEDS_A_GPU)])
def test_the_gpu_checks(device):
    for name, found, allowed in torch_path.checks(device):
        assert found <= allowed, name

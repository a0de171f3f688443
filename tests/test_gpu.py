import runpy
from pathlib import Path

import pytest
import torch

SCRIPT = Path(__file__).parent.parent / "scripts" / "gpu_check.py"
NEEDS_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=NEEDS_A_GPU)])
def test_the_gpu_checks(device, tmp_path):
    script = runpy.run_path(SCRIPT)
    for check in script["CHECKS"]:
        assert check(device, tmp_path) <= script["TOLERANCE"]

"""What the tests on a real GPU share."""

import pytest

from spscore.engine.devices import cuda_failure

NEEDS_CUDA = [
    pytest.mark.cuda,
    pytest.mark.skipif(cuda_failure() is not None, reason=f"CUDA cannot be used: {cuda_failure()}"),
]
# The largest error, as a share of the largest value. fp32's limit is below what TF32's rounding would meet.
TOLERANCES = {"fp32": 5e-5, "tf32": 1e-2, "fp16": 2e-2}

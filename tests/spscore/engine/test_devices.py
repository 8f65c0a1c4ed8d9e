import numpy as np
import pytest

import spscore
from spscore.engine import cuda_probe

without_cuda = pytest.mark.skipif(cuda_probe.cuda_failure() is None, reason="CUDA loads here")
with_cuda = pytest.mark.skipif(cuda_probe.cuda_failure() is not None, reason=f"no CUDA: {cuda_probe.cuda_failure()}")


@pytest.fixture
def driver_without_libraries(monkeypatch):
    """ONNX Runtime is then really asked for CUDA, and really fails to load it."""
    if cuda_probe.CUDA not in cuda_probe.ort.get_available_providers():
        pytest.skip("this ONNX Runtime was built without CUDA")
    monkeypatch.setattr(cuda_probe, "_driver_failure", lambda: None)
    cuda_probe.cuda_failure.cache_clear()
    yield
    cuda_probe.cuda_failure.cache_clear()


@without_cuda
def test_asking_for_cuda_where_there_is_none_fails_with_the_cause(cli, bundle, data):
    assert cli("score", data, "--model", bundle, "--device", "cuda").refused("CUDA", cuda_probe.cuda_failure())


@without_cuda
@pytest.mark.usefixtures("driver_without_libraries")
def test_cuda_libraries_that_fail_to_load_are_named_and_never_replaced_by_the_cpu(cli, bundle, data):
    assert cli("score", data, "--model", bundle, "--device", "cuda").refused("Failed to load", ".so")


@without_cuda
@pytest.mark.usefixtures("driver_without_libraries")
def test_auto_says_why_it_passed_over_a_gpu_and_which_device_ran(cli, bundle, data):
    run = cli("score", data, "--model", bundle)
    assert "CUDA cannot be used" in run.err
    assert "scored on cpu" in run.out


@with_cuda
@pytest.mark.cuda
def test_cuda_gives_the_cpus_confidences(bundle, rows):
    cpu, cuda = (spscore.score(rows, model=bundle, method="mcd", device=device) for device in ("cpu", "auto"))
    assert cuda.device == "cuda"
    for column in ("conf_maxprob", "conf_mcd"):
        np.testing.assert_allclose(cuda.table[column], cpu.table[column], atol=1e-4)

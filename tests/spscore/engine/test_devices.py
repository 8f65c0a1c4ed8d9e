import onnxruntime
import pytest

import spscore
from spscore.engine import devices
from spscore.engine.devices import choose_precision
from spscore.store.bundle import open_bundle

without_cuda = pytest.mark.skipif(devices.cuda_failure() is None, reason="CUDA loads here")


@pytest.fixture
def driver_without_libraries(monkeypatch):
    """ONNX Runtime is then really asked for CUDA, and really fails to load it."""
    if devices.CUDA not in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime was built without CUDA")
    monkeypatch.setattr(devices, "_driver_failure", lambda: None)
    devices.cuda_failure.cache_clear()
    yield
    devices.cuda_failure.cache_clear()


@without_cuda
def test_asking_for_cuda_where_there_is_none_fails_with_the_cause(cli, bundle, data):
    assert cli("score", data, "--model", bundle, "--device", "cuda").refused("CUDA", devices.cuda_failure())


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


SIGNATURE = "/onnxruntime_src/core/providers/cuda/cuda_call.cc:129 " + "std::conditional_t<THRW, void, Status> " * 12


@pytest.fixture
def failing_with(monkeypatch):
    """The texts are ONNX Runtime 1.32's, with their long preambles."""

    def fail(text):
        def open_session(*_, **__):
            raise RuntimeError(f"{SIGNATURE}{text} ; GPU=0 ; line=73")

        monkeypatch.setattr(devices, "open_session", open_session)

    monkeypatch.setattr(devices, "_driver_failure", lambda: None)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [devices.CUDA])
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0", raising=False)
    devices.cuda_failure.cache_clear()
    yield fail
    devices.cuda_failure.cache_clear()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version", ["too old", "13", "580"]),
        ("CUDA error cudaErrorNoKernelImageForDevice:no kernel image is available", ["no kernels", "pip install"]),
        ("CUDA failure 46: CUDA-capable device(s) is/are busy or unavailable", ["busy or unavailable"]),
        ("CUDA failure 2: out of memory", ["no free memory", "nvidia-smi"]),
    ],
)
def test_a_broken_cuda_is_a_problem_with_its_cause(cli, bundle, data, failing_with, text, words):
    failing_with(text)
    assert cli("score", data, "--model", bundle, "--device", "cuda").refused(*words)
    doctor = cli("doctor")
    assert doctor.status == 1
    assert all(word in doctor.out[doctor.out.index("problem:") :] for word in words)


@pytest.mark.parametrize("text", ["CUDA driver version is insufficient", "no kernel image is available"])
@pytest.mark.parametrize(("machine", "is_offered"), [("x86_64", True), ("AMD64", True), ("aarch64", False)])
def test_cuda_12_is_offered_only_where_it_can_be_installed(failing_with, monkeypatch, text, machine, is_offered):
    failing_with(text)
    monkeypatch.setattr(devices.platform, "machine", lambda: machine)
    assert "only on x86-64" in devices.cuda_failure()
    assert ("==1.26" in devices.cuda_failure()) == is_offered


def test_a_gpu_without_kernels_is_told_which_gpus_work_and_not_to_upgrade(failing_with, monkeypatch):
    failing_with("no kernel image is available")
    monkeypatch.setattr(devices.platform, "machine", lambda: "x86_64")
    assert all(gpu in devices.cuda_failure() for gpu in ("A100", "H100", "B200"))
    assert "--upgrade" not in devices.cuda_failure()


def test_a_machine_without_a_gpu_has_no_problem_and_gets_no_warning(cli, bundle, data, failing_with):
    failing_with("CUDA failure 100: no CUDA-capable device is detected")
    assert spscore.doctor().problems == ()
    assert "CUDA" not in cli("score", data, "--model", bundle).err
    assert cli("score", data, "--model", bundle, "--device", "cuda").refused("finds no GPU")


def test_the_gpu_that_is_named_is_the_one_that_is_tried(cli, bundle, data, failing_with):
    failing_with("Invalid device ID: 3, must be between 0 (inclusive) and 1 (exclusive).")
    assert cli("score", data, "--model", bundle, "--device", "cuda:3").refused("no GPU number 3")


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:one", "cpu:0", "cuda:12345"])
def test_a_misspelt_device_is_refused(bundle, data, device):
    with pytest.raises(spscore.InputError, match="cuda:1"):
        spscore.score(data, model=bundle, device=device)


@pytest.mark.parametrize(
    ("device", "poor_change", "expected"),
    [("cpu", 1, "int8"), ("cpu", 0, "fp32"), ("cuda", 1, "fp16"), ("cuda:1", 0, "tf32")],
)
def test_fast_is_the_devices_fastest_precision_that_is_faithful(bundle, monkeypatch, device, poor_change, expected):
    monkeypatch.setattr("spscore.store.bundle.POOR_CHANGE", poor_change)
    assert choose_precision(open_bundle(bundle), device, "fast") == expected


def test_tf32_on_a_cpu_is_recorded_as_the_fp32_that_ran(own_bundle, rows):
    assert "precision:fp32" in spscore.score(rows, precision="tf32", device="cpu").signature
    spscore.calibrate(rows, target_coverage=0.5, precision="tf32", device="cpu")
    assert spscore.score(rows, precision="fp32", device="cpu").answered is not None
    assert choose_precision(open_bundle(own_bundle), "cuda:1", "tf32") == "tf32"

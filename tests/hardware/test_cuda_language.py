"""Language models on a real GPU. The expected values come from the CPU, which the other tests hold to PyTorch."""

import numpy as np
import pytest

import spscore
from tests import tiny_language
from tests.hardware.gpu import NEEDS_CUDA

pytestmark = NEEDS_CUDA


@pytest.mark.parametrize("family", ["llama", "qwen3", "gpt2", "t5", "bart"])
def test_cuda_chooses_and_generates_as_the_cpu_does(family, tmp_path):
    spscore.export(
        tiny_language.checkpoint(tmp_path / "saved", family), prompt="the old man sees {question}", dropout=0.1
    )
    questions = tiny_language.questions(40)
    runs = {"multiple-choice": questions, "text-generation": [{"question": row["question"]} for row in questions]}
    for task, rows in runs.items():
        options = {"task": task, "method": "mcd,consistency", "samples": 3}
        on_gpu, on_cpu = (spscore.score(rows, device=device, **options).table for device in ("cuda", "cpu"))
        assert on_gpu["prediction"] == on_cpu["prediction"]
        for column in ("conf_maxprob", "conf_mcd", "conf_consistency"):
            assert np.log(on_gpu[column]) == pytest.approx(np.log(on_cpu[column]), abs=0.01)

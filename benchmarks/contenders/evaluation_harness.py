"""lm-evaluation-harness, choosing. It is called below its tasks and data sets, which would only add time."""

from collections.abc import Callable
from pathlib import Path

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.contenders.prompted import Asked, chosen
from benchmarks.contenders.serving import Scores, Setup, serve


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    torch.set_num_threads(setup.cores)
    asked, model = Asked.of(setup), HFLM(str(setup.path("checkpoint")), dtype="float32", device="cpu")

    def score(file: Path, batch_rows: int) -> Scores:
        prompts, options = asked.read(file)
        pairs = [(prompt, option) for prompt, own in zip(prompts, options, strict=True) for option in own]
        model.batch_size_per_gpu = batch_rows
        found = model.loglikelihood([Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True)
        return chosen([log_probability for log_probability, _ in found], options)

    return score


if __name__ == "__main__":
    serve(load)

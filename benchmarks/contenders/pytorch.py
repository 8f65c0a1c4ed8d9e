"""transformers on PyTorch, with a training-mode loop for Monte Carlo dropout."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from transformers import AutoModelForQuestionAnswering, AutoModelForSequenceClassification

from benchmarks.contenders.peer import Inputs, Model, scorer
from benchmarks.contenders.serving import Scores, Setup, serve

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def load(setup: Setup) -> Callable[[Path, int], Scores]:
    return scorer(setup, load_model(setup))


def load_model(setup: Setup) -> Model:
    torch.set_num_threads(setup.cores // setup.streams)
    kind = AutoModelForQuestionAnswering if setup.answers_questions else AutoModelForSequenceClassification
    # transformers would otherwise download kernels from the hub for training mode on a GPU.
    plain = kind.from_pretrained(setup.path("checkpoint"), dtype=DTYPES[setup.precision], use_kernels=False)
    plain = plain.to(setup.device)
    # The streams share the weights, so neither may switch the other's mode.
    training = deepcopy(plain, {id(weight): weight for weight in plain.parameters()}).train()

    def sampled(batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """[rows, passes, classes]. A row's samples batch together, which leaves next to no padding."""
        lengths, logits = batch["attention_mask"].sum(1).cpu(), []
        for rows in torch.arange(len(lengths)).repeat_interleave(setup.passes).split(len(lengths)):
            longest = int(lengths[rows].max())
            on_device = rows.to(setup.device, non_blocking=True)
            logits.append(training(**{name: tensor[on_device, :longest] for name, tensor in batch.items()}).logits)
        return torch.cat(logits).unflatten(0, (len(lengths), setup.passes))

    @torch.inference_mode()
    def run(inputs: Inputs) -> list[NDArray[Any]]:
        batch = {name: torch.from_numpy(array).to(setup.device) for name, array in inputs.items()}
        outputs = [tensor for name, tensor in plain(**batch).items() if name.endswith("logits")]
        if setup.passes:
            outputs += sampled(batch).unbind(1)
        return list(torch.stack(outputs).float().cpu().numpy())

    return run


if __name__ == "__main__":
    serve(load)

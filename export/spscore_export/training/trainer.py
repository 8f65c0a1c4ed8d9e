"""A run of the Trainer that shows its progress, saves itself as it goes, and resumes."""

import logging
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments, set_seed

from spscore.engine.batching import pad, plan_batches
from spscore.engine.sessions import gpu_number
from spscore.errors import InputError, counted, first_line
from spscore.progress import Advance, progress
from spscore.store.training import Recipe
from spscore_export.checkpoint import MULTI_LABEL_PROBLEM
from spscore_export.loading import quietly
from spscore_export.training.base import Base
from spscore_export.training.inputs import IGNORED, Input

log = logging.getLogger("spscore.finetune")
WARMUP_SHARE, WEIGHT_DECAY = 0.1, 0.01
"""These are BERT's values (Devlin et al. 2019). The paper gives neither."""
PART_TOKENS = {"cpu": 384, "cuda": 8192}
SAVE_SECONDS = 300
COMPLETE_MARK = "whole"
"""The Trainer writes a saved state file by file. This empty file is added once it has written them all."""


def split_batch(batch: Sequence[Input], base: Base, budget: int) -> dict[str, Any]:
    lengths = np.array([len(row.tokens) for row in batch])
    names = {"input_ids", "attention_mask", *base.tokenizer.model_input_names}
    # A tagger's loss is a mean over words, and any other over rows.
    is_tagger, parts = base.head.tags_tokens, []
    weights = np.array([len(row.targets) - row.targets.count(IGNORED) if is_tagger else 1 for row in batch])
    for members in plan_batches(lengths, np.zeros_like(lengths), budget):
        padded = pad([batch[i].tokens for i in members], base.config.pad_token_id)
        feed = {name: torch.from_numpy(array) for name, array in padded.items() if name in names}
        targets = pad_sequence([torch.tensor(batch[i].targets) for i in members], True, IGNORED)
        parts.append({"feed": feed, "targets": targets, "share": float(weights[members].sum() / weights.sum())})
    return {"parts": parts}


class PartsTrainer(Trainer):
    """Takes the batches of `split_batch`."""

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> torch.Tensor:
        step = super().training_step
        return torch.stack([step(model, part) for part in inputs["parts"]]).sum()

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> torch.Tensor:
        output, targets = model(**inputs["feed"]), inputs["targets"]
        smoothing = self.args.label_smoothing_factor
        if model.config.problem_type == MULTI_LABEL_PROBLEM:
            smoothed = targets * (1 - smoothing) + smoothing / 2
            share: float = inputs["share"]
            return binary_cross_entropy_with_logits(output["logits"].float(), smoothed) * share
        if "start_logits" in output:
            padding = inputs["feed"]["attention_mask"] == 0
            logits = [output[name].float().masked_fill(padding, -torch.inf) for name in ("start_logits", "end_logits")]
        elif output["logits"].ndim == 3:
            logits, targets = [output["logits"].float().flatten(0, 1)], targets.reshape(-1, 1)
        else:
            logits = [output["logits"].float()]
        losses = [cross_entropy(one, targets[:, i], label_smoothing=smoothing) for i, one in enumerate(logits)]
        loss: torch.Tensor = torch.stack(losses).mean() * inputs["share"]
        return loss


def start_at_label_shares(model: torch.nn.Module, inputs: Sequence[Input]) -> None:
    """Set each output's bias to its label's log-odds, as Lin et al. (2017) do for rare classes.

    From a bias of 0, the first steps would go to learning only that most labels are rare.
    """
    shares = (np.array([row.targets for row in inputs], np.int8).sum(axis=0) + 1) / (len(inputs) + 2)
    output = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    if output.bias is not None and output.out_features == len(shares):
        with torch.no_grad():
            output.bias.copy_(torch.from_numpy(shares).logit())


def train(
    base: Base, inputs: Sequence[Input], recipe: Recipe, out: Path, states: Path, device: str, threads: int | None
) -> None:
    """Saves the trained model in `out`. Carries on from the last state in `states`, if there is one."""
    gpu = gpu_for(device)
    device = "cpu" if gpu is None else "cuda"
    saved = max((mark.parent for mark in states.glob(f"checkpoint-*/{COMPLETE_MARK}")), key=_step, default=None)
    steps = recipe.epochs * math.ceil(len(inputs) / recipe.batch_size)
    done = _step(saved) if saved else 0
    set_seed(recipe.seed)
    # The Trainer's own reload misses weights that a checkpoint stores under older names, as BERT's norms are.
    model = base.load(saved)
    if base.head.sigmoids and not (saved or base.keeps_head):
        start_at_label_shares(model, inputs)
    with quietly(), _threads(threads), progress("training", steps - done, "steps") as advance:
        arguments = _arguments(recipe, states, gpu)
        if gpu is not None:
            torch.cuda.set_device(gpu)
        resumed = f", from step {done:,}" if saved else ""
        log.info("%s steps on %s in %s%s", f"{steps:,}", device, "bf16" if arguments.bf16 else "fp32", resumed)
        collator = partial(split_batch, base=base, budget=PART_TOKENS[device])
        trainer = PartsTrainer(model, arguments, collator, inputs, callbacks=[_Keeper(advance, states)])
        trainer.remove_callback(PrinterCallback)
        with _explaining(out):
            trainer.train(resume_from_checkpoint=str(saved) if saved else None)
            model.save_pretrained(out)
            base.tokenizer.save_pretrained(out)


@contextmanager
def _explaining(out: Path) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "the GPU ran out of memory in training.\nRun the same command on a larger GPU, or with --device cpu."
        ) from error
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{out}: cannot be written: {first_line(error)}\nOnce it can be, run the same command to resume."
        ) from error


def gpu_for(device: str) -> int | None:
    """Return the number of the GPU that training takes, or None for the CPU."""
    if device == "auto":
        return 0 if torch.cuda.is_available() else None
    gpu, count = gpu_number(device), torch.cuda.device_count()
    if gpu is not None and gpu >= count:
        remedy = "GPUs are numbered from 0." if count else "Install its CUDA build, or use --device cpu."
        raise InputError(f"--device {device}: PyTorch finds {counted(count, 'GPU') if count else 'no GPU'}.\n{remedy}")
    return gpu


class _OneDevice(TrainingArguments):
    """The Trainer would spread a step over every GPU, and multiply the batch size by their number."""

    @property
    def device(self) -> torch.device:
        """Return the current GPU, where the Trainer would take the first."""
        usual = super().device
        return torch.device("cuda", torch.cuda.current_device()) if usual.type == "cuda" else usual

    @property
    def n_gpu(self) -> int:
        return min(1, int(super().n_gpu))


def _arguments(recipe: Recipe, states: Path, gpu: int | None) -> TrainingArguments:
    return _OneDevice(
        output_dir=str(states),
        per_device_train_batch_size=recipe.batch_size,
        num_train_epochs=recipe.epochs,
        learning_rate=recipe.learning_rate,
        warmup_steps=WARMUP_SHARE,
        weight_decay=WEIGHT_DECAY,
        label_smoothing_factor=recipe.label_smoothing,
        seed=recipe.seed,
        use_cpu=gpu is None,
        bf16=_has_bf16(gpu),
        save_strategy="no",
        save_total_limit=2,
        logging_strategy="epoch",
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
    )


def _has_bf16(gpu: int | None) -> bool:
    """Return whether the hardware has bf16. Emulated bf16 is several times slower than fp32."""
    if gpu is not None:
        return torch.cuda.get_device_capability(gpu) >= (8, 0)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def _step(state: Path) -> int:
    return int(state.name.removeprefix("checkpoint-"))


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class _Keeper(TrainerCallback):
    def __init__(self, advance: Advance, states: Path) -> None:
        self._advance, self._states, self._saved_at = advance, states, time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._advance(1)
        control.should_save = time.monotonic() - self._saved_at >= SAVE_SECONDS

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        (self._states / f"checkpoint-{state.global_step}" / COMPLETE_MARK).touch()
        self._saved_at = time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        loss = given["logs"].get("loss")
        if loss is not None and not math.isfinite(loss):
            # No run can resume from these, and they would keep the folder from a run with a lower rate.
            shutil.rmtree(self._states, ignore_errors=True)
            raise InputError("training diverged: the loss is not finite.\nUse a lower --learning-rate.")
        if loss is not None:
            log.info("epoch %d of %d: mean loss %.4f", round(state.epoch), args.num_train_epochs, loss)

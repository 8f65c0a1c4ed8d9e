"""One training step. A batch is run in parts of like length, which gives its gradient without its padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import Trainer

from spscore.engine.batching import pad, plan_batches
from spscore_export.checkpoint import MULTI_LABEL_PROBLEM
from spscore_export.training.base import Base
from spscore_export.training.inputs import Input
from spscore_export.training.word_tags import IGNORED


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

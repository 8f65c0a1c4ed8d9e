"""The checks that a bundle must pass before it is kept. They run it through the engine that scores."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import torch

from spscore.arrays import Floats, Floats32, Ints
from spscore.engine.batching import pad
from spscore.engine.engine import Engine
from spscore.engine.keys import dropout_keys
from spscore.engine.sequences import Sequences, Tokens
from spscore.errors import InputError, quoted
from spscore.store.bundle import Bundle, Proof
from spscore.tasks.encoder import Encoder
from spscore.tasks.token_classification.words import given_words
from spscore_export import probes
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.masks import Site, keyed_mask
from spscore_export.labels import correct_id2label
from spscore_export.loading import SCORE_IT_ELSEWHERE, cause_of, is_optimum_folder, quietly

TOLERANCE = 1e-3
"""The error allowed in a logit. It is multiplied by the largest logit where that is above one."""
SHORT_PROBE_TOKENS = 80
"""This is more than one chunk of a dropout mask, and further than ModernBERT's window reaches."""
SHORT_BATCH_TOKENS = 2 * SHORT_PROBE_TOKENS
"""One short probe is padded to the length of the longest, and the rest to that of each other."""
SPREAD_PASSES = 16
SPREAD_TOLERANCE = 0.05
SPREAD_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Reference:
    """The texts of the proof, and what transformers makes of them. It needs no graph."""

    rows: Sequence[tuple[str, ...]]
    inputs: Sequence[dict[str, Ints]]
    logits: Sequence[Floats32] | None
    """Those of the checkpoint as it was saved. An optimum export has no PyTorch weights to give any."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, max_length: int) -> "Reference":
        tokenizer = checkpoint.tokenizer
        ids = {token: tokenizer.convert_tokens_to_ids(token) for token in tokenizer.all_special_tokens}
        embedded = [token for token, number in ids.items() if number < checkpoint.config.vocab_size]
        special = probes.spelling(embedded, next((token for token in embedded if ids[token] == checkpoint.pad_id), ""))
        rows = [*probes.ORDINARY, *probes.AWKWARD, special, probes.longer_than(max_length)]
        inputs = [_reference_inputs(checkpoint, row, max_length) for row in rows]
        return cls(rows, inputs, None if is_optimum_folder(checkpoint.source) else _saved_logits(checkpoint, inputs))


def prove(
    engine: Engine, checkpoint: Checkpoint, reference: Reference, sites: Sequence[Site], workers: Executor
) -> Proof:
    bundle, rows = engine.bundle, reference.rows
    sequences = list(map(Encoder.of(bundle).encode_one, rows))
    for row, tokens, expected in zip(rows, sequences, reference.inputs, strict=True):
        inputs = pad([tokens], checkpoint.pad_id)
        if not all(np.array_equal(inputs[name], values) for name, values in expected.items()):
            raise failure(checkpoint, f"its tokens for {quoted(row[0])} differ from transformers'")

    if checkpoint.head.tags_tokens:
        _prove_words(bundle, checkpoint)
    # The workers run the graphs while this thread runs PyTorch.
    together = workers.submit(lambda: [engine.score(Sequences.of(sequences)).logits])
    alone = workers.submit(lambda: [engine.score(Sequences.of([tokens])).logits for tokens in sequences])

    masked, ordinary = sequences[:-1], sequences[: len(probes.ORDINARY)]
    if sites:
        samples = workers.submit(engine.samples, Sequences.of(masked), passes=2, seed=0)
        spreads = workers.submit(_spreads, engine, ordinary)
        pytorch_spreads = _pytorch_spreads(checkpoint, ordinary)

    logits = together.result()
    proof = Proof(
        len(rows), checked_error(checkpoint, logits, alone.result(), "in a batch differ from its logits row by row")
    )
    if reference.logits is None:
        _check_width(checkpoint, logits[0].shape[-1])
        return proof
    proof = replace(proof, logit_error=checked_error(checkpoint, logits, reference.logits, "differ from PyTorch's"))
    if not sites:
        return proof
    sample_error = _prove_masks(samples, checkpoint, masked, sites)
    spread, pytorch_spread = compare_spreads(checkpoint, spreads.result(), pytorch_spreads)
    return replace(proof, sample_error=sample_error, spread=spread, pytorch_spread=pytorch_spread)


def short_probes(bundle: Bundle) -> Sequences:
    """Return a few inputs on which to prove a further graph."""
    rows = [*probes.ORDINARY[:3], *probes.AWKWARD, probes.longer_than(SHORT_PROBE_TOKENS)]
    encoder = Encoder.of(bundle, min(SHORT_PROBE_TOKENS, bundle.manifest.max_length))
    return Sequences.of(list(map(encoder.encode_one, rows)))


def prove_cuda_graphs(bundle: Bundle, checkpoint: Checkpoint, proved: Engine) -> None:
    """On a CPU, the fp32 graphs for CUDA must give the logits and the samples of the graphs that were proved."""
    sequences, passes = short_probes(bundle), int(bool(bundle.manifest.dropout_rates))
    engines = Engine(bundle, batch_tokens=SHORT_BATCH_TOKENS, cuda_graphs=True, few_batches=True), proved
    outputs = (engine.score(sequences, passes) for engine in engines)
    got, expected = ([array for array in (output.logits, output.samples) if array is not None] for output in outputs)
    try:
        checked_error(checkpoint, got, expected, "differ")
    except InputError:
        raise InputError("The layout for CUDA, which it needs, gave other logits than the proved graphs.") from None


def _prove_words(bundle: Bundle, checkpoint: Checkpoint) -> None:
    """Words that come split are tokenised one by one, and each must begin where it does in transformers."""
    rows = [text.split() for text, *_ in (*probes.ORDINARY, *probes.AWKWARD)]
    words = given_words(Encoder.of(bundle), pa.array(rows))
    expected = checkpoint.tokenizer(rows, is_split_into_words=True, add_special_tokens=False)
    firsts = [expected.word_ids(n).index(word) for n, row in enumerate(rows) for word in range(len(row))]
    if (words.tokens.ids.tolist(), words.first_token.tolist()) != (list(chain(*expected["input_ids"])), firsts):
        raise failure(checkpoint, "its tokens for single words differ from transformers'")


def _reference_inputs(checkpoint: Checkpoint, row: Sequence[str], max_length: int) -> dict[str, Ints]:
    texts: list[Any] = [[text] for text in row]
    return dict(checkpoint.tokenizer(*texts, truncation=True, max_length=max_length, return_tensors="np"))


def _saved_logits(checkpoint: Checkpoint, rows: Sequence[dict[str, Ints]]) -> list[Floats32]:
    network = checkpoint.as_saved()
    try:
        with quietly():
            return [network.logits(inputs)[0] for inputs in rows]
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{checkpoint.source}: PyTorch cannot run it as it was saved ({cause_of(error)}).\n"
            "Check that its config.json and its tokenizer are those that it was trained with."
        ) from error


def _check_width(checkpoint: Checkpoint, outputs: int) -> None:
    """A wrapped graph has no PyTorch head to hold its labels against."""
    if checkpoint.labels and outputs != len(checkpoint.labels):
        raise InputError(
            f"{checkpoint.source}: its graph has {outputs} outputs, and its config.json {len(checkpoint.labels)} "
            f"classes.\n{correct_id2label(outputs)}"
        )


def _prove_masks(
    samples: Future[Floats32], checkpoint: Checkpoint, sequences: Sequence[Tokens], sites: Sequence[Site]
) -> float:
    """PyTorch in training mode, handed the graph's own masks, must give the graph's samples.

    This shows exactly that every site is there, at its rate, which a comparison of spreads is too noisy for.
    """
    keys = dropout_keys(Sequences.of(sequences), 0, 2)[:, 1]
    replayed = [_replay(checkpoint, tokens, key, sites) for tokens, key in zip(sequences, keys, strict=True)]
    claim = "under dropout differ from PyTorch's under the same masks"
    return checked_error(checkpoint, [samples.result()[:, 1]], replayed, claim)


def _replay(checkpoint: Checkpoint, tokens: Tokens, key: Ints, sites: Sequence[Site]) -> Floats32:
    with replaying(checkpoint, key, sites):
        logits: Floats32 = checkpoint.network.logits(pad([tokens], checkpoint.pad_id), training=True)[0]
    return logits


def replaying(checkpoint: Checkpoint, key: Ints, sites: Sequence[Site]) -> AbstractContextManager[object]:
    """Within this context, PyTorch's dropout takes the keyed masks of one pass over one unpadded input."""
    remaining = list(reversed(sites))

    def dropout(x: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> torch.Tensor:
        if not training or p == 0:
            return x
        if not remaining or abs(remaining[-1].rate - p) > 1e-6:
            raise failure(checkpoint, "its dropout sites are not PyTorch's")
        return x * torch.from_numpy(keyed_mask(key, remaining.pop(), tuple(x.shape)))

    return patch("torch.nn.functional.dropout", dropout)


def _spreads(engine: Engine, sequences: Sequence[Tokens]) -> Floats:
    """Return the standard deviation of each input's logits over the graph's passes."""
    flat = Sequences.of(sequences)
    by_input = flat.split(engine.samples(flat, SPREAD_PASSES, seed=0))
    return np.array([spread_of(passes.swapaxes(0, -2)) for passes in by_input])


def _pytorch_spreads(checkpoint: Checkpoint, sequences: Sequence[Tokens]) -> Floats:
    """Return the same under PyTorch's own random masks."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        batches = (pad([tokens] * SPREAD_PASSES, checkpoint.pad_id) for tokens in sequences)
        return np.array([spread_of(checkpoint.network.logits(batch, training=True)) for batch in batches])


def compare_spreads(checkpoint: Checkpoint, spreads: Floats, pytorch_spreads: Floats) -> tuple[float, float]:
    """Refuse spreads, one for each input, that differ from PyTorch's by more than chance. Return the two means."""
    if not (spreads > 0).all():
        raise failure(checkpoint, "its dropout samples are all the same")
    log_ratios = np.log(spreads / pytorch_spreads)
    noise = SPREAD_STANDARD_ERRORS * log_ratios.std(ddof=1) / np.sqrt(len(log_ratios))
    if abs(log_ratios.mean()) > SPREAD_TOLERANCE + noise:
        reason = f"its samples spread by {spreads.mean():.3g} and PyTorch's by {pytorch_spreads.mean():.3g}"
        raise failure(checkpoint, reason)
    return float(spreads.mean()), float(pytorch_spreads.mean())


def spread_of(passes: Floats32) -> float:
    return float(passes.astype(np.float64).std(axis=0, ddof=1).mean())


def checked_error(checkpoint: Checkpoint, got: Sequence[Floats32], expected: Sequence[Floats32], claim: str) -> float:
    values, reference = (np.concatenate([row.ravel() for row in rows]) for rows in (got, expected))
    if not np.isfinite(reference).all():
        remedy = "Its training may have diverged. Export an earlier checkpoint, or train with a lower learning rate."
        raise failure(checkpoint, "the model gives logits that are not finite", remedy)
    error = float(np.abs(values - reference).max())
    if not error <= TOLERANCE * max(1, np.abs(reference).max()):
        raise failure(checkpoint, f"its logits {claim} by {error:.3g}")
    return error


def failure(checkpoint: Checkpoint, reason: str, remedy: str = SCORE_IT_ELSEWHERE) -> InputError:
    return InputError(f"{checkpoint.source}: the export failed its proof and was not kept: {reason}.\n{remedy}")

"""A proved bundle's int8 and fp16 graphs, and how well each agrees with fp32."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from spscore.arrays import Floats, Floats32
from spscore.engine.batching import Tokens
from spscore.engine.engine import Engine
from spscore.errors import InputError, first_line
from spscore.store.bundle import Agreement, Bundle, LowerPrecision, Manifest
from spscore.store.hashes import file_hash
from spscore.tasks.encoder import Encoder
from spscore.tasks.probabilities import softmax
from spscore_export import probes
from spscore_export.architectures.description import BertParts
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.arithmetic import Fp16, Int8
from spscore_export.graphs.pair import GraphPair, Places
from spscore_export.graphs.tuned import tuned_graphs
from spscore_export.int8.choice import choose, products_of
from spscore_export.int8.texts import TEXTS
from spscore_export.overflow import refuse_overflow

log = logging.getLogger("spscore.export")

NOT_TUNED = "Only the tuned route, for BERT-shaped encoders, makes one."

_Maker = Callable[[Checkpoint, BertParts, Sequence[Tokens]], tuple[GraphPair, float]]
"""Gives the graphs, and the share of their products that stay in fp32."""


def with_lower_precisions(bundle: Bundle, checkpoint: Checkpoint, parts: BertParts | None, places: Places) -> Manifest:
    """Writes their files into the bundle's folder. One that cannot be made is left out, with the reason."""
    makers: dict[str, _Maker] = {"int8": _int8, "fp16": _fp16}
    if parts is None:
        return replace(bundle.manifest, missing_precisions=dict.fromkeys(makers, NOT_TUNED))
    log.info("making the int8 and fp16 graphs")
    rows = probes.questions_for_agreement() if checkpoint.head.per_token else probes.for_agreement()
    observed, compared = (_encoded(bundle, checkpoint, texts) for texts in (TEXTS, rows))
    expected, made, missing = Engine(bundle).run(compared), {}, {}
    for precision, make in makers.items():
        try:
            lower = _saved(bundle, *make(checkpoint, parts, observed), dict(places))
            trial = Bundle(bundle.path, replace(bundle.manifest, precisions={precision: lower}))
            made[precision] = replace(
                lower, agreement=_agreement(Engine(trial, precision=precision).run(compared), expected)
            )
        except Exception as error:  # Whatever torch or ONNX Runtime raises, the proved fp32 graphs are worth keeping.
            missing[precision] = (
                str(error) if isinstance(error, InputError) else f"Making it failed: {first_line(error)}"
            )
            for path in bundle.path.glob(f"{precision}-*"):
                path.unlink()
    return replace(bundle.manifest, precisions=made, missing_precisions=missing)


def _encoded(bundle: Bundle, checkpoint: Checkpoint, texts: Sequence[Sequence[str]]) -> list[Tokens]:
    """Without those that hold a token which was added to the tokenizer and not to the model."""
    inputs = (encoded.tokens for encoded in Encoder.of(bundle).encode(texts))
    return [tokens for tokens in inputs if tokens.ids.max() < checkpoint.config.vocab_size]


def _int8(checkpoint: Checkpoint, parts: BertParts, texts: Sequence[Tokens]) -> tuple[GraphPair, float]:
    quantised = choose(checkpoint.network, parts, texts, checkpoint.pad_id)
    sizes = {product.linears[0]: product.size for product in products_of(parts)}
    kept = sum(size for linear, size in sizes.items() if linear not in quantised)
    return tuned_graphs(parts, "int8", partial(Int8, quantised=quantised)), kept / (sum(sizes.values()) or 1)


def _fp16(checkpoint: Checkpoint, parts: BertParts, texts: Sequence[Tokens]) -> tuple[GraphPair, float]:
    refuse_overflow(checkpoint.network, parts, texts, checkpoint.pad_id)
    return tuned_graphs(parts, "fp16", Fp16), 0


def _saved(bundle: Bundle, pair: GraphPair, fp32_share: float, places: Places) -> LowerPrecision:
    """With its agreement still to be measured."""
    graphs = pair.save(bundle.path, places)
    files = {path.name: file_hash(path) for path in sorted(bundle.path.glob(f"{pair.precision}-*"))}
    return LowerPrecision(graphs, files, Agreement(0, 0, 1, 1), fp32_share)


def _agreement(got: Sequence[Floats32], expected: Sequence[Floats32]) -> Agreement:
    pairs = list(zip(_probabilities(got), _probabilities(expected), strict=True))
    changes = np.nan_to_num([np.abs(a - b).sum(axis=-1).max() / 2 for a, b in pairs], nan=1)
    same = sum(np.array_equal(a.argmax(axis=-1), b.argmax(axis=-1)) for a, b in pairs)
    return Agreement(len(pairs), same, float(changes.mean()), float(changes.max()))


def _probabilities(outputs: Sequence[Floats32]) -> list[Floats]:
    """Over the classes; over the tokens, for a span's start and for its end; or over some inputs' lone logits."""
    if outputs[0].shape == (1,):
        starts = range(0, len(outputs), probes.OPTIONS)
        return [softmax(np.concatenate(outputs[start : start + probes.OPTIONS])) for start in starts]
    return [softmax(logits.T) for logits in outputs]

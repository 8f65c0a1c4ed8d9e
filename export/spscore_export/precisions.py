"""A proved bundle's int8 and fp16 graphs, and how well each agrees with fp32."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from spscore.arrays import Floats, Floats32
from spscore.engine.batching import Tokens
from spscore.engine.engine import Engine
from spscore.store.bundle import Agreement, Bundle, LowerPrecision, Manifest
from spscore.store.hashes import file_hash
from spscore.tasks.encoder import Encoder
from spscore.tasks.probabilities import softmax
from spscore_export import probes
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.arithmetic import Fp16, Int8
from spscore_export.graphs.bert_parts import BertParts
from spscore_export.graphs.pair import Places
from spscore_export.graphs.tuned import tuned_graphs
from spscore_export.int8.choice import choose, products_of
from spscore_export.int8.texts import TEXTS
from spscore_export.overflow import fp16_problem

log = logging.getLogger("spscore.export")

NOT_TUNED = "Only the tuned route, for BERT-shaped encoders, makes one."


def with_lower_precisions(bundle: Bundle, checkpoint: Checkpoint, parts: BertParts | None, places: Places) -> Manifest:
    """Writes their files into the bundle's folder."""
    manifest = bundle.manifest
    if parts is None:
        return replace(manifest, missing_precisions={"int8": NOT_TUNED, "fp16": NOT_TUNED})
    log.info("making the int8 and fp16 graphs")
    encoder = Encoder.of(bundle)
    rows = probes.questions_for_agreement() if checkpoint.head.per_token else probes.for_agreement()
    observed, compared = ([encoded.tokens for encoded in encoder.encode(texts)] for texts in (TEXTS, rows))
    expected = Engine(bundle).run(compared)

    quantised = choose(checkpoint.network, parts, observed, checkpoint.pad_id)
    sizes = {product.linears[0]: product.size for product in products_of(parts)}
    fp32_share = sum(size for linear, size in sizes.items() if linear not in quantised) / (sum(sizes.values()) or 1)
    pairs = [(tuned_graphs(parts, "int8", partial(Int8, quantised=quantised)), fp32_share)]
    if problem := fp16_problem(checkpoint.network, observed, checkpoint.pad_id):
        manifest = replace(manifest, missing_precisions={"fp16": problem})
    else:
        pairs.append((tuned_graphs(parts, "fp16", Fp16), 0))
    for pair, share in pairs:
        manifest = replace(manifest, graphs=manifest.graphs + pair.save(bundle.path, places))
        files = {path.name: file_hash(path) for path in sorted(bundle.path.glob(f"{pair.precision}-*"))}
        agreement = _agreement(Engine(Bundle(bundle.path, manifest), precision=pair.precision), compared, expected)
        manifest = replace(
            manifest, precisions=manifest.precisions | {pair.precision: LowerPrecision(files, agreement, share)}
        )
    return manifest


def _agreement(engine: Engine, texts: Sequence[Tokens], expected: Sequence[Floats32]) -> Agreement:
    pairs = [(_probabilities(a), _probabilities(b)) for a, b in zip(engine.run(texts), expected, strict=True)]
    changes = np.nan_to_num([np.abs(a - b).sum(axis=-1).max() / 2 for a, b in pairs], nan=1)
    same = sum(np.array_equal(a.argmax(axis=-1), b.argmax(axis=-1)) for a, b in pairs)
    return Agreement(len(texts), same, float(changes.mean()), float(changes.max()))


def _probabilities(logits: Floats32) -> Floats:
    """Over the classes; over the tokens, for a span's start and for its end; or a lone logit against zero."""
    return softmax(np.append(logits, np.float32(0)) if logits.shape == (1,) else logits.T)

"""A proved bundle's further graphs: fp32 laid out for CUDA, int8 and fp16, and how well each agrees with fp32."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from spscore.arrays import Floats32
from spscore.engine.engine import Engine
from spscore.engine.sequences import Sequences, Tokens
from spscore.errors import InputError, first_line
from spscore.store.bundle import Agreement, Bundle, Graph, LowerPrecision, Manifest
from spscore.store.hashes import file_hash
from spscore.tasks.probabilities import sigmoid_pairs, softmax
from spscore_export.checkpoint import Checkpoint
from spscore_export.forms import Forms
from spscore_export.graphs.pair import GraphPair, Places
from spscore_export.int8.choice import choose
from spscore_export.proof import prove_cuda_graphs
from spscore_export.sample import Sample, compared_inputs, observed_inputs

log = logging.getLogger("spscore.export")

CHECKED_PASSES = 8
WRAPPED = "It wraps an optimum export, which is left as it is. Export the original checkpoint instead."


def with_further_graphs(
    bundle: Bundle, checkpoint: Checkpoint, forms: Forms | None, places: Places, sample: Sample | None
) -> Manifest:
    """Write the graphs into the bundle's folder. A precision that cannot be made is left out, with the reason."""
    if forms is None:
        return replace(bundle.manifest, missing_precisions=dict.fromkeys(("int8", "fp16"), WRAPPED))
    log.info("making the int8 and fp16 graphs")
    observed, rows = observed_inputs(bundle, checkpoint, sample), compared_inputs(bundle, checkpoint, sample)
    compared = Sequences.of([tokens for row in rows for tokens in row])

    def logits_of(engine: Engine) -> list[Floats32]:
        """Return each row's logits, with the candidates of each softmax on the last axis."""
        by_input = iter(compared.split(engine.score(compared).logits))
        by_row = (np.concatenate(list(islice(by_input, len(row)))) for row in rows)
        return [logits.T if checkpoint.head.finds_spans else logits for logits in by_row]

    exact = Engine(bundle)
    expected, manifest = logits_of(exact), bundle.manifest
    missing: dict[str, str] = {}

    def save(pair: GraphPair, name: str) -> tuple[tuple[Graph, ...], dict[str, str]]:
        graphs = pair.save(bundle.path, dict(places), f"{name}-")
        return graphs, {path.name: file_hash(path) for path in sorted(bundle.path.glob(f"{name}-*"))}

    def add_precision(pair: GraphPair, fp32_share: float = 0) -> Manifest:
        lower = LowerPrecision(*save(pair, pair.precision), Agreement(0, 0, 1, 1), fp32_share)
        trial = Bundle(bundle.path, replace(manifest, precisions={pair.precision: lower}))
        engine = Engine(trial, precision=pair.precision)
        agreement = _agreement(logits_of(engine), expected, checkpoint.head.sigmoids)
        lower = replace(lower, agreement=agreement, sample=sample.name if sample else None)
        if lower.agreement.is_poor and pair.route == "traced" and pair.precision == "int8":
            remedy = "" if sample else " With --sample FILE it is made from your own texts, and may be."
            raise InputError(
                f"It was not faithful: it moved {agreement.mean_change:.1%} of a row's probability.{remedy}"
            )
        if pair.route == "traced" and pair.dropout:
            _check_dropout(engine, exact, Sequences.of(rows[0]))
        return replace(manifest, precisions=manifest.precisions | {pair.precision: lower})

    with _optional(bundle.path, "int8", missing):
        manifest = add_precision(*_int8(checkpoint, forms, observed))
    with _optional(bundle.path, "fp16", missing):
        # A tuned model's fp16 graphs have this layout too, so they are made only once it is proved.
        if for_cuda := forms.for_cuda():
            with _removed_on_failure(bundle.path, "cuda"):
                graphs, files = save(for_cuda, "cuda")
                trial = replace(manifest, cuda_graphs=graphs, cuda_files=files)
                prove_cuda_graphs(Bundle(bundle.path, trial), checkpoint)
            manifest = trial
        # A sample may lack the texts on which the model's values are largest, such as those with punctuation.
        built_in = observed_inputs(bundle, checkpoint, None) if sample else []
        manifest = add_precision(forms.fp16([*observed, *built_in]))
    return replace(manifest, missing_precisions=missing)


@contextmanager
def _optional(folder: Path, precision: str, reasons: dict[str, str]) -> Iterator[None]:
    """Whatever torch or ONNX Runtime raises, the proved fp32 graphs are worth keeping."""
    try:
        with _removed_on_failure(folder, precision):
            yield
    except Exception as error:
        reasons[precision] = str(error) if isinstance(error, InputError) else f"Making it failed: {first_line(error)}"


@contextmanager
def _removed_on_failure(folder: Path, name: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        for path in folder.glob(f"{name}-*"):
            path.unlink()
        raise


def _int8(checkpoint: Checkpoint, forms: Forms, texts: Sequence[Tokens]) -> tuple[GraphPair, float]:
    """Return the graphs, and the share of their products that stay in fp32."""
    products = forms.products(texts)
    quantised = choose(checkpoint, products, texts)
    kept = sum(product.size for product in products if product.linears[0] not in quantised)
    return forms.int8(quantised), kept / (sum(product.size for product in products) or 1)


def _check_dropout(lower: Engine, exact: Engine, inputs: Sequences) -> None:
    """A traced dropout graph is rewritten apart from the plain one. Its passes must still vary as fp32's do."""
    got, expected = (engine.samples(inputs, CHECKED_PASSES, seed=0) for engine in (lower, exact))
    got, expected = (samples - samples.mean(axis=1, keepdims=True) for samples in (got, expected))
    if not np.abs(got - expected).mean() <= np.abs(expected).mean():
        raise InputError("Its dropout passes do not follow those of fp32.")


def _agreement(got: Sequence[Floats32], expected: Sequence[Floats32], sigmoids: bool) -> Agreement:
    probabilities = (map(sigmoid_pairs if sigmoids else softmax, side) for side in (got, expected))
    pairs = list(zip(*probabilities, strict=True))
    changes = np.nan_to_num([np.abs(a - b).sum(axis=-1).max() / 2 for a, b in pairs], nan=1)
    same = sum(np.array_equal(a.argmax(axis=-1), b.argmax(axis=-1)) for a, b in pairs)
    return Agreement(len(pairs), same, float(changes.mean()), float(changes.max()))

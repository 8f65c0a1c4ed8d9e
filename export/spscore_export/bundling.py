"""Turning a checkpoint into a proved bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import torch

from spscore.data.options import ReadOptions
from spscore.engine.engine import Engine
from spscore.errors import InputError
from spscore.store.bundle import NO_PROMPTING, TOKENIZER, Bundle, Manifest, Prompting, write_manifest
from spscore.store.conditions import OWN_TASK, Variant
from spscore.store.hashes import file_hash
from spscore.tasks.catalog import task_named
from spscore.tasks.encoder import Encoder
from spscore.tasks.extractive_qa.search import EMPTY, SpanSearch
from spscore.tasks.extractive_qa.windows import encode_windows
from spscore.tasks.protocol import Exported
from spscore.tasks.variants import prompt_to_store
from spscore.version import __version__
from spscore_export.architectures.catalog import describe
from spscore_export.checkpoint import Checkpoint, open_checkpoint
from spscore_export.graphs.pair import NO_DROPOUT, GraphPair, Places
from spscore_export.graphs.traced import traced_graphs
from spscore_export.graphs.tuned import tuned_graphs
from spscore_export.graphs.wrapped import wrapped_graph
from spscore_export.identity import checkpoint_hash, refuse_other_graphs, refuse_other_weights, with_origin
from spscore_export.language.bundling import build_language_bundle
from spscore_export.language.checkpoint import open_language_model
from spscore_export.loading import is_optimum_folder
from spscore_export.precisions import OF_WRAPPED, Forms, TracedForms, TunedForms, with_further_graphs
from spscore_export.proof import prove
from spscore_export.sample import read_sample
from spscore_export.tokenizer import length_limit, save_tokenizer
from spscore_export.wanted import Wanted

log = logging.getLogger("spscore.export")

WRAPPED = "it wraps an optimum export, which has no dropout.\nExport the original checkpoint instead."

PASSAGE = (
    "The lighthouse at the mouth of the river was built in 1874 from local granite. It is 31 metres tall, and its "
    "lamp could be seen from 20 kilometres away. The last keeper left in 1968, when the light was automated. "
    "Today the harbour trust looks after the building, and opens it to visitors in July and August."
)
UNANSWERABLE = (
    "When was the railway station built?",
    "How tall is the church spire?",
    "Who painted the town hall?",
    "What is the bridge made from?",
    "When did the last fisherman retire?",
    "How much does a ticket to the zoo cost?",
    "Which team won the rowing race?",
    "In which months is the cinema closed?",
)


@torch.inference_mode(False)
def build_bundle(
    source: str,
    folder: Path,
    task: str | None,
    labels: Sequence[str] | None,
    dropout: float | None,
    max_length: int | None,
    empty_answer: bool | None,
    prompt: str | None = None,
    prompting: Prompting = NO_PROMPTING,
    sample: tuple[Path, ReadOptions] | None = None,
    revision: str | None = None,
    calibrated: Bundle | None = None,
    precisions: tuple[str, ...] = (),
) -> Manifest:
    """Fills the empty `folder`. The manifest is written last, and only if the proof passes.

    `calibrated` is a bundle that this one is to replace, and whose model it must have. Without `precisions`,
    each one that can be made is built.
    """
    log.info("loading %s", source)
    wanted = Wanted(source, precisions)
    if sample and not ("int8" in wanted or "fp16" in wanted):
        raise InputError("--sample is for int8 and fp16, and --precision names neither.\nLeave it out.")
    if language_model := open_language_model(source, task, labels or (), dropout, revision):
        if empty_answer:
            raise InputError(f"--empty-answer is for extractive QA, and {source} is a language model.\nLeave it out.")
        if sample:
            raise InputError(f"--sample is for encoders, and {source} is a language model.\nLeave it out.")
        return build_language_bundle(language_model, folder, max_length, prompt, prompting, calibrated, wanted)
    checkpoint = open_checkpoint(source, task, labels, dropout, revision)
    exported = Exported(source, checkpoint.task, checkpoint.labels)
    task_named(checkpoint.task).runner.with_prompting(exported, OWN_TASK, Variant(**vars(prompting)))
    max_length = length_limit(checkpoint.config, checkpoint.tokenizer, max_length, checkpoint.head.usual_length)
    if empty_answer and not checkpoint.head.finds_spans:
        raise InputError(
            f"--empty-answer is for question answering, and {source} is a {checkpoint.task} model.\nLeave it out."
        )
    if prompt is not None:
        prompt = prompt_to_store(exported, prompt)
    if sample and is_optimum_folder(source):
        raise InputError(f"--sample is for int8 and fp16, which the optimum export {source} lacks.\nLeave it out.")
    if is_optimum_folder(source):
        wanted.require_none_of(OF_WRAPPED)
    rows = read_sample(*sample, checkpoint) if sample else None
    digest = None
    if not is_optimum_folder(source):
        digest = checkpoint_hash(checkpoint, checkpoint.network.model)
        refuse_other_weights(calibrated, source, digest)
    pair, forms = _graphs(checkpoint, dropout, max_length)
    places: Places = {}
    graphs = pair.save(folder, places)
    save_tokenizer(checkpoint.tokenizer, folder / TOKENIZER)
    manifest = Manifest(
        spscore_version=__version__,
        source=source,
        architecture=checkpoint.config.model_type,
        route=pair.route,
        task=checkpoint.task,
        labels=checkpoint.labels,
        prompt=prompt,
        max_length=max_length,
        truncation_side="left" if checkpoint.tokenizer.truncation_side == "left" else "right",
        pad_id=checkpoint.pad_id,
        pooled_id=checkpoint.pooled_id,
        scores_per_token_pair=checkpoint.scores_per_token_pair,
        graphs=graphs,
        dropout_rates=tuple(sorted({site.rate for site in pair.sites})),
        no_dropout_reason=None if pair.sites else WRAPPED if pair.route == "wrapped" else NO_DROPOUT,
        files={path.name: file_hash(path) for path in sorted(folder.iterdir())},
    )
    manifest = with_origin(manifest, checkpoint, digest)
    refuse_other_graphs(calibrated, manifest)
    log.info("proving the %s graph", pair.route)
    manifest = replace(manifest, proof=prove(Bundle(folder, manifest), checkpoint, pair.sites))
    if checkpoint.head.finds_spans:
        empty_answer = gives_empty_answers(Bundle(folder, manifest)) if empty_answer is None else empty_answer
        manifest = replace(manifest, empty_answer=empty_answer)
    manifest = with_further_graphs(Bundle(folder, manifest), checkpoint, forms, places, rows, wanted)
    manifest = wanted.trimmed(Bundle(folder, manifest))
    write_manifest(folder, manifest)
    return manifest


def _graphs(checkpoint: Checkpoint, dropout: float | None, max_length: int) -> tuple[GraphPair, Forms | None]:
    if is_optimum_folder(checkpoint.source):
        if dropout:
            log.warning("--dropout has no effect: %s", WRAPPED)
        return wrapped_graph(checkpoint), None
    if parts := describe(checkpoint.network.model):
        if checkpoint.withholds_types:
            parts = parts.with_one_token_type()
        if checkpoint.is_yes_or_no:
            parts = parts.with_logit_of_no()
        pair = tuned_graphs(parts)
        return pair, TunedForms(pair, parts, checkpoint, max_length)
    log.info("tracing %s", checkpoint.config.model_type)
    pair = traced_graphs(checkpoint)
    return pair, TracedForms(pair.copy(), checkpoint)


def gives_empty_answers(bundle: Bundle) -> bool:
    """Return whether a question-answering model was trained to say that there is no answer.

    No configuration records that, so the model is asked some questions that its passage does not answer. The
    empty answer must beat every span for most of them.
    """
    windows = encode_windows(Encoder.of(bundle), pa.array([(asked, PASSAGE) for asked in UNANSWERABLE]))
    best = SpanSearch(windows, empty_answer=True).best(Engine(bundle).score(windows.sequences).logits)
    return bool((best.spans[:, 0] == EMPTY).mean() > 0.5)

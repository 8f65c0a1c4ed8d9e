"""Turning a language model into a proved bundle."""

import logging
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from spscore.engine.language.sessions import DECODER, ENCODER
from spscore.errors import InputError, first_line
from spscore.store.bundle import (
    TOKENIZER,
    Agreement,
    Bundle,
    Graph,
    LanguageModel,
    LowerPrecision,
    Manifest,
    Prompting,
    write_manifest,
)
from spscore.store.conditions import Variant
from spscore.store.hashes import file_hash
from spscore.store.records import write_record
from spscore.tasks.language.runner import CHOICE, CLASSIFICATION, GENERATION
from spscore.tasks.protocol import Exported
from spscore.tasks.variants import resolve_variant
from spscore.version import __version__
from spscore_export.architectures.catalog import describe_language_model
from spscore_export.architectures.language_description import LanguageDescription
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.masks import Site
from spscore_export.graphs.pair import NO_DROPOUT, Places, save_models
from spscore_export.identity import checkpoint_hash, refuse_other_graphs, refuse_other_weights, with_origin
from spscore_export.language import int8
from spscore_export.language.checkpoint import chat_template, load_language_model, start_and_end_ids
from spscore_export.language.graph import Product, fp32_product, head_graphs
from spscore_export.language.proof import prove
from spscore_export.language.stacks import DecoderGraph, EncoderGraph
from spscore_export.loading import SCORE_IT_ELSEWHERE
from spscore_export.tokenizer import length_limit, save_tokenizer
from spscore_export.wanted import Wanted

log = logging.getLogger("spscore.export")

USUAL_LENGTH = 2048
DECODING = "decoding.json"
"""A copy of the manifest's `language_model`, so that the model hash covers the end tokens and the chat template."""
NO_FP16 = "A language model's activations can overflow in 16 bits. On CUDA, use --precision tf32."


def build_language_bundle(
    checkpoint: Checkpoint,
    folder: Path,
    max_length: int | None,
    prompt: str | None,
    prompting: Prompting,
    calibrated: Bundle | None,
    wanted: Wanted,
) -> Manifest:
    """Fills the empty `folder`. The manifest is written last, and only if the proof passes."""
    wanted.require_none_of({"fp16": NO_FP16})
    source, template = checkpoint.source, chat_template(checkpoint.tokenizer)
    exported = Exported(source, checkpoint.task, checkpoint.labels, has_chat_template=template is not None)
    # The other settings are checked even where the prompt is left to `score`.
    asked = Variant(task=checkpoint.task, labels=checkpoint.labels, prompt="{text}" if prompt is None else prompt)
    variant = resolve_variant(exported, replace(asked, **vars(prompting)))
    model = load_language_model(checkpoint)
    digest = checkpoint_hash(checkpoint, model)
    refuse_other_weights(calibrated, source, digest)
    if (parts := describe_language_model(model)) is None:
        raise InputError(
            f"{source}: its activation or its heads are not the usual ones of its family.\n{SCORE_IT_ELSEWHERE}"
        )
    start_ids, end_ids = start_and_end_ids(checkpoint, model)
    language_model = LanguageModel(
        layers=len(parts.decoder.layers),
        heads=parts.heads,
        key_heads=parts.key_heads,
        head_width=parts.head_width,
        vocabulary=min(len(parts.head.weight), len(parts.decoder.words)),
        start_ids=start_ids,
        end_ids=end_ids,
        chat_template=template,
    )
    max_length = length_limit(checkpoint.config, checkpoint.tokenizer, max_length, USUAL_LENGTH, parts.most_positions)
    places: Places = {}
    graphs, sites = save_graphs(parts, "fp32", fp32_product, folder, places)
    save_tokenizer(checkpoint.tokenizer, folder / TOKENIZER)
    write_record(folder / DECODING, language_model)
    manifest = Manifest(
        spscore_version=__version__,
        source=source,
        architecture=checkpoint.config.model_type,
        route="encoder-decoder" if parts.encoder else "decoder",
        task=checkpoint.task,
        labels=checkpoint.labels,
        prompt=prompt and variant.prompt,
        prompting=replace(prompting, stop=variant.stop),
        language_model=language_model,
        max_length=max_length,
        pad_id=0,
        graphs=graphs,
        dropout_rates=tuple(sorted({site.rate for site in sites})),
        no_dropout_reason=None if sites else NO_DROPOUT,
        files={path.name: file_hash(path) for path in sorted(folder.iterdir())},
        missing_precisions={"fp16": NO_FP16},
    )
    manifest = with_origin(manifest, checkpoint, digest)
    refuse_other_graphs(calibrated, manifest)
    log.info("proving the graphs")
    manifest = replace(manifest, proof=prove(Bundle(folder, manifest), checkpoint, model, sites))
    if "int8" in wanted:
        log.info("making the int8 graphs")
        manifest = with_int8(Bundle(folder, manifest), parts, places)
        wanted.require_none_of(manifest.missing_precisions)
        lower = manifest.precisions.get("int8")
        if lower and manifest.task in lower.unfit_for:
            wanted.require_none_of({"int8": f"It is not fit for {manifest.task}. {lower.unfit_for[manifest.task]}"})
    manifest = wanted.trimmed(Bundle(folder, manifest))
    write_manifest(folder, manifest)
    return manifest


def with_int8(bundle: Bundle, parts: LanguageDescription, places: Places) -> Manifest:
    """Add the int8 graphs for the tasks whose answers they keep. If there is none, record why."""
    manifest, folder = bundle.manifest, bundle.path
    graphs, _ = save_graphs(parts, "int8", int8.int8_product, folder, places)
    files = {path.name: file_hash(path) for path in sorted(folder.glob("int8-*"))}
    lower = LowerPrecision(graphs, files, Agreement(0, 0, 1, 1))
    try:
        chosen, generated = int8.agreements(Bundle(folder, replace(manifest, precisions={"int8": lower})))
    except InputError as error:
        reason = f"Trying it failed: {first_line(error)}"
    else:
        of_choices, of_texts = int8.shortfall(chosen, "chosen options"), int8.shortfall(generated, "generated answers")
        if not (of_choices and of_texts):
            reasons = {CHOICE: of_choices, CLASSIFICATION: of_choices, GENERATION: of_texts}
            shown = generated if of_choices or (manifest.task == GENERATION and not of_texts) else chosen
            lower = replace(lower, agreement=shown, unfit_for={task: why for task, why in reasons.items() if why})
            return replace(manifest, precisions={"int8": lower})
        reason = of_texts if manifest.task == GENERATION else of_choices
    for name in files:
        (folder / name).unlink()
    return replace(manifest, missing_precisions={"int8": reason} | manifest.missing_precisions)


def save_graphs(
    parts: LanguageDescription, precision: str, product: Product, folder: Path, places: Places
) -> tuple[tuple[Graph, ...], list[Site]]:
    """Write the graphs of one precision, and return them with their dropout sites."""
    prefix, sites = "" if precision == "fp32" else f"{precision}-", list[Site]()

    def stacks(sites: list[Site] | None) -> dict[Graph, ir.Model]:
        models, dropout = {}, sites is not None
        name = "dropout" if dropout else "model"
        if parts.encoder:
            graph = Graph(f"{prefix}encoder-{name}.onnx", precision, dropout, part=ENCODER)
            models[graph] = EncoderGraph(parts, parts.encoder, product, sites).build()
        graph = Graph(f"{prefix}{name}.onnx", precision, dropout, hidden_states=True, part=DECODER)
        return models | {graph: DecoderGraph(parts, parts.decoder, product, sites).build()}

    models, with_dropout = stacks(None), stacks(sites)
    models |= with_dropout if sites else {}
    # The heads stay in fp32, since their rounding would fall directly on the gaps between tokens.
    for part, model in head_graphs(parts).items():
        models[Graph(f"{prefix}{part}.onnx", precision, part=part)] = model
    return save_models(models, folder, places, prefix), sites

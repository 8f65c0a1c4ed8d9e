"""The bundle: a movable folder of ONNX graphs, a tokenizer and a manifest."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from spscore.errors import InputError, shell_words
from spscore.options.groups import DEFAULT_BUNDLE
from spscore.store.atomic import locked
from spscore.store.hashes import hash_in_background, model_hash
from spscore.store.records import decode_record, write_record
from spscore.store.upgrades import upgraded_manifest

FORMAT_VERSION, PLAIN_VERSION = 2, 1
"""Only a bundle that earlier releases cannot run has the newer version: an encoder-decoder, or one without fp32."""
MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.bin"
"""The fp32 weights. Every precision reads some of them, such as the embeddings."""
EXPORT_AGAIN = "Export the model again: spscore export MODEL --out DIR"
ONE_PRECISION = "Every precision reads that file. For a small bundle that has only int8, add --precision int8."
POOR_CHANGE = 0.015
"""The export's texts are harder than most: on SNLI's dev set, a third as much probability moves as on them."""
Batching = Literal["any", "one_sample", "one_row"]


@dataclass(frozen=True)
class ChatTemplate:
    """What the model's chat template puts around one message from the user, up to where the model's reply begins."""

    before: str
    after: str
    trims: bool = False
    """Whether it strips the spaces around the message."""


@dataclass(frozen=True, kw_only=True)
class LanguageModel:
    layers: int
    """The decoder's."""
    heads: int
    key_heads: int
    head_width: int
    vocabulary: int
    start_ids: tuple[int, ...]
    """The tokens that the decoder of an encoder-decoder begins with. A model without an encoder has none."""
    end_ids: tuple[int, ...]
    chat_template: ChatTemplate | None = None

    @property
    def has_encoder(self) -> bool:
        return bool(self.start_ids)

    @property
    def cache_bytes(self) -> int:
        """The size of one token's keys and values."""
        return 2 * 4 * self.layers * self.key_heads * self.head_width


@dataclass(frozen=True, kw_only=True)
class Prompting:
    """The defaults of --chat, --stop and --max-new-tokens."""

    chat: bool | None = None
    stop: tuple[str, ...] = ()
    max_new_tokens: int | None = None


NO_PROMPTING = Prompting()


@dataclass(frozen=True)
class Graph:
    """One ONNX file and what it can do."""

    file: str
    precision: str = "fp32"
    dropout: bool = False
    hidden_states: bool = False
    batching: str = "any"
    """Which passes may share a batch: any, those with one sample number, or (any other value) none."""
    padded: bool = True
    """Whether inputs of different lengths may share a batch."""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    """The names of the file's inputs and outputs. A manifest may leave both empty."""
    part: str = ""
    """Which part of a language model it is. Other models are whole in each graph."""


@dataclass(frozen=True)
class Proof:
    """What the export measured. A check that could not be made is None."""

    rows: int
    batch_error: float
    logit_error: float | None = None
    sample_error: float | None = None
    spread: float | None = None
    pytorch_spread: float | None = None
    backward_error: float | None = None
    """The largest relative difference of the backward graph's standard deviations from those of PyTorch's autograd."""


@dataclass(frozen=True)
class Agreement:
    """How far a lower precision was from fp32, on texts that had no part in making it."""

    rows: int
    same_predictions: int
    mean_change: float
    largest_change: float
    """A change is the share of a row's probability that moved: half the sum of the absolute changes."""

    @property
    def is_poor(self) -> bool:
        return self.mean_change > POOR_CHANGE


@dataclass(frozen=True)
class LowerPrecision:
    """An int8 or fp16 form of the model. Its files are listed apart, so that fp32's model hash leaves them out."""

    graphs: tuple[Graph, ...]
    files: dict[str, str]
    """The SHA-256 of each file that it needs beyond the manifest's own."""
    agreement: Agreement
    fp32_share: float = 0
    """The share that stays in fp32 of the multiplications that could have been rounded."""
    unfit_for: dict[str, str] = field(default_factory=dict)
    """The bundle's tasks that it is not offered for, each with the reason."""
    sample: str | None = None
    """The name of the file whose texts it was made from and measured on, if not on built-in ones."""
    model_hash: str | None = None
    """In a bundle without fp32, the hash that it had beside the fp32 files. Its weights and its nodes are the same."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    spscore_version: str
    source: str
    commit: str | None = None
    """The source's commit, if it came from the hub."""
    base: str | None = None
    base_commit: str | None = None
    """The model that an adapter was merged into, and its commit if it came from the hub."""
    checkpoint_hash: str | None = None
    """The hash of the weights and the vocabulary that were exported. Unlike the model hash, no flag changes it."""
    architecture: str
    route: str
    task: str
    labels: tuple[str, ...]
    empty_answer: bool = False
    """Whether a question-answering model may say that there is no answer."""
    prompt: str | None = None
    """The default of --prompt."""
    prompting: Prompting = NO_PROMPTING
    language_model: LanguageModel | None = None
    max_length: int
    truncation_side: Literal["left", "right"] = "right"
    pad_id: int
    pooled_id: int | None = None
    """A token that the head pools over, and that all rows of a batch must hold equally often."""
    scores_per_token_pair: int | None = None
    """How many scores an encoder's attention holds in one tensor for each pair of tokens. Usually, its heads."""
    graphs: tuple[Graph, ...]
    """Those in fp32. A bundle that was exported for other precisions has none."""
    dropout_rates: tuple[float, ...] = ()
    no_dropout_reason: str | None = None
    files: dict[str, str]
    """The SHA-256 of the tokenizer, and of every fp32 graph and weight file."""
    proof: Proof | None = None
    precisions: dict[str, LowerPrecision] = field(default_factory=dict)
    missing_precisions: dict[str, str] = field(default_factory=dict)
    """Why there is no graph for each."""
    cuda_graphs: tuple[Graph, ...] = ()
    """The fp32 graphs again, laid out for CUDA. They compute the same function, so no model hash covers them."""
    cuda_files: dict[str, str] = field(default_factory=dict)
    backward_graphs: dict[str, Graph] = field(default_factory=dict)
    """The backward pass of each graph without dropout, by that graph's file. It is a fixed function of that graph and
    the dropout rates, so no model hash covers it."""
    backward_layers: int = 0
    """How many layers they give a variance for."""
    backward_files: dict[str, str] = field(default_factory=dict)
    missing_backward_graphs: dict[str, str] = field(default_factory=dict)
    """For a graph whose backward pass could not be made, the reason."""

    @property
    def all_graphs(self) -> list[Graph]:
        lower = (graph for precision in self.precisions.values() for graph in precision.graphs)
        return [*self.graphs, *lower, *self.cuda_graphs]

    @property
    def held_precisions(self) -> list[str]:
        """The precisions that it has graphs for. If fp32 is among them, it comes first."""
        return list(dict.fromkeys(graph.precision for graph in self.all_graphs))

    def runs_in(self, precision: str) -> bool:
        return _stored_as(precision) in self.held_precisions

    @property
    def gives_states(self) -> bool:
        """Whether hidden states can be recorded."""
        return any(graph.hidden_states for graph in self.graphs or self.all_graphs)

    def files_for(self, precision: str | None) -> dict[str, str]:
        """Return the files that a precision's model hash covers. With None, return every file."""
        wanted = (lower for name, lower in self.precisions.items() if precision in (None, name))
        files = self.files | {name: digest for lower in wanted for name, digest in lower.files.items()}
        return files if precision else files | self.cuda_files | self.backward_files

    def hash_for(self, precision: str) -> str:
        """Hash one precision's files only, so that a new int8 graph leaves fp32 calibrators valid."""
        lower = self.precisions.get(precision)
        return lower.model_hash if lower and lower.model_hash else model_hash(self.files_for(precision))

    def without_fp32(self) -> "Manifest":
        """Leave out the fp32 graphs. Each other precision keeps its model hash, and so its calibrators."""
        graph_files = {graph.file for graph in self.graphs}
        return replace(
            self,
            graphs=(),
            files={name: digest for name, digest in self.files.items() if name not in graph_files},
            precisions={name: replace(one, model_hash=self.hash_for(name)) for name, one in self.precisions.items()},
            cuda_graphs=(),
            cuda_files={},
        ).without_backward_graphs([graph.file for graph in (*self.graphs, *self.cuda_graphs)])

    def without_backward_graphs(self, forward_files: Collection[str]) -> "Manifest":
        graphs = {name: graph for name, graph in self.backward_graphs.items() if name not in forward_files}
        kept = {name for graph in graphs.values() for name in backward_files_of(graph)}
        files = {name: digest for name, digest in self.backward_files.items() if name in kept}
        return replace(self, backward_graphs=graphs, backward_files=files)


def backward_files_of(backward: Graph) -> tuple[str, str]:
    """Return the names of a backward graph's file, and of the file of the few weights that only it reads."""
    return backward.file, backward.file.removesuffix("model.onnx") + WEIGHTS


def _stored_as(precision: str) -> str:
    """TF32 is a way for CUDA to multiply fp32 numbers, and takes the fp32 graphs."""
    return "fp32" if precision == "tf32" else precision


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @property
    def model_hash(self) -> str:
        return self.hash_for("fp32")

    def hash_for(self, precision: str) -> str:
        return self.manifest.hash_for(precision)

    def bytes_for(self, precision: str) -> int:
        """Return the size of one precision's files, which is nearly all weights."""
        return sum((self.path / name).stat().st_size for name in self.manifest.files_for(precision))

    def graph(self, precision: str, dropout: bool = False, for_cuda: bool = False, part: str = "") -> Graph:
        """Return the graph that can do what is asked, or raise an error that names what is missing."""
        stored = _stored_as(precision)
        preferred = self.manifest.cuda_graphs if for_cuda else ()
        graphs = [graph for graph in (*preferred, *self.manifest.all_graphs) if graph.precision == stored]
        if not graphs:
            held = ", ".join(sorted(self.manifest.held_precisions))
            reason = self.manifest.missing_precisions.get(stored) or f"Leave out --precision. {self.adding(stored)}"
            raise InputError(f"{self.path}: has no {precision} graph. Its precisions are: {held}.\n{reason}")
        for graph in graphs:
            if graph.dropout == dropout and part in ("", graph.part):
                return graph
        reason = self.manifest.no_dropout_reason or f"its {precision} graph has no dropout."
        raise InputError(f"{self.path}: cannot run Monte Carlo dropout: {reason}")

    def adding(self, precision: str) -> str:
        """Return the advice on how to get a precision that the bundle was not exported with."""
        wanted = ",".join([*self.manifest.held_precisions, precision])
        return f"Export the model again, with --precision {wanted}, if you need {precision}."

    def backward_graph(self, forward: Graph) -> Graph:
        """Return the backward pass of a graph without dropout, or raise an error that says how to get one."""
        manifest = self.manifest
        if backward := manifest.backward_graphs.get(forward.file):
            return backward
        problem = f"{self.path}: has no backward pass, which mcd_linear needs"
        if manifest.route != "tuned" or manifest.language_model:
            checkpoint = "a PyTorch checkpoint of " if manifest.route == "wrapped" else ""
            raise InputError(
                f"{problem}. Only {checkpoint}BERT's family, DeBERTa-v3 and ModernBERT get one, and this is a "
                f"{manifest.route} {manifest.architecture} model.\nUse another --method, such as mcd_lite or auto."
            )
        if reason := manifest.missing_backward_graphs.get(forward.file):
            raise InputError(f"{problem}, in {forward.precision}. {reason}\nUse another --precision or --method.")
        raise InputError(
            f"{problem}, because an earlier release exported it.\n"
            f"Export it again, with any --dropout or --sample that it had: {self._export_command}"
        )

    @property
    def _export_command(self) -> str:
        manifest = self.manifest
        named = {"out": self.path, "revision": manifest.commit, "task": manifest.task, "prompt": manifest.prompt}
        # A label that holds a comma cannot have come from --labels.
        named["labels"] = "" if "," in "".join(manifest.labels) else ",".join(manifest.labels)
        flags = [f"--{name}={value}" for name, value in (*named.items(), ("max-length", manifest.max_length)) if value]
        if len(manifest.all_graphs[0].outputs) == 2 or manifest.empty_answer:
            flags.append("--empty-answer" if manifest.empty_answer else "--no-empty-answer")
        return shell_words(["spscore", "export", manifest.source, *flags])


def bundle_folder(named: str | os.PathLike[str] | None) -> Path:
    return Path(named or os.environ.get("SPSCORE_MODEL") or DEFAULT_BUNDLE)


def open_bundle(folder: str | os.PathLike[str] | None) -> Bundle:
    """Open a bundle, and check each file of the precisions that it still holds against its hash."""
    path = bundle_folder(folder)
    manifest = read_manifest(path)
    files = manifest.files_for(None)
    graphs = (*manifest.all_graphs, *manifest.backward_graphs.values())
    unlisted = {TOKENIZER, *(graph.file for graph in graphs)} - files.keys()
    if unlisted or not graphs or any(Path(name).name != name for name in files):
        raise InputError(f"{path / MANIFEST}: is damaged: its list of files is wrong.\n{EXPORT_AGAIN}")
    hashes = _hashes_of_files(path, manifest)
    for name, digest in files.items():
        if name not in hashes:
            advice = f"{EXPORT_AGAIN}\n{ONE_PRECISION}" if name == WEIGHTS and manifest.precisions else EXPORT_AGAIN
            raise InputError(f"{path}: the bundle is damaged: {name} is missing.\n{advice}")
        if hashes[name]() != digest:
            raise InputError(f"{path}: the bundle is damaged: {name} has changed since the export.\n{EXPORT_AGAIN}")
    return Bundle(path, manifest)


def begin_hashing(folder: str | os.PathLike[str] | None) -> None:
    """Begin the slow part of `open_bundle`. Any fault is left for that to report."""
    with suppress(InputError, OSError):
        _hashes_of_files(path := bundle_folder(folder), read_manifest(path))


def _hashes_of_files(folder: Path, manifest: Manifest) -> dict[str, Callable[[], str]]:
    listed = manifest.files_for(None)
    return {path.name: hash_in_background(path) for path in folder.iterdir() if path.name in listed and path.is_file()}


def read_manifest(folder: Path) -> Manifest:
    """Return a bundle's manifest, less the parts whose files were deleted to save space."""
    return _without_deleted(_stored_manifest(folder), {path.name for path in folder.iterdir()})


def _without_deleted(stored: Manifest, present: Collection[str]) -> Manifest:
    """What cannot have been deleted on purpose stays listed, so that opening the bundle reports it as damage."""

    def deleted(names: Collection[str]) -> str | None:
        gone = sorted(name for name in names if name not in present)
        return f"Its file {gone[0]} is missing. Restore it, or export the model again." if gone else None

    missing = {name: why for name, lower in stored.precisions.items() if (why := deleted(lower.files))}
    manifest = replace(
        stored,
        precisions={name: lower for name, lower in stored.precisions.items() if name not in missing},
        missing_precisions=stored.missing_precisions | missing,
    )
    if deleted(stored.cuda_files):
        manifest = replace(manifest, cuda_graphs=(), cuda_files={})
    # Without fp32, runs take another precision unasked. One lost graph out of several must not bring that about.
    fp32_files = [graph.file for graph in stored.graphs]
    if manifest.precisions and (why := deleted(fp32_files)) and not any(name in present for name in fp32_files):
        manifest = replace(manifest, missing_precisions=manifest.missing_precisions | {"fp32": why}).without_fp32()
    if not manifest.all_graphs:
        return stored
    forward_files = {graph.file for graph in manifest.all_graphs}
    lost = {name: why for name, graph in stored.backward_graphs.items() if (why := deleted(backward_files_of(graph)))}
    manifest = replace(manifest, missing_backward_graphs=stored.missing_backward_graphs | lost)
    return manifest.without_backward_graphs({*lost, *(stored.backward_graphs.keys() - forward_files)})


def _stored_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        problem = f"is not a bundle: it has no {MANIFEST}" if folder.exists() else "no such bundle"
        raise InputError(f"{folder}: {problem}.\nMake one with `spscore export MODEL`, or name yours with --model DIR.")
    return decode_record(path.read_bytes(), Manifest, FORMAT_VERSION, path, EXPORT_AGAIN, upgraded_manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    is_plain = manifest.graphs and manifest.route != "encoder-decoder"
    write_record(folder / MANIFEST, replace(manifest, format_version=PLAIN_VERSION if is_plain else FORMAT_VERSION))


@contextmanager
def updating(bundle: Bundle) -> Iterator[None]:
    """Lock a bundle in order to store what was fitted for it, unless an export has replaced it since it was opened."""
    with locked(bundle.path):
        if read_manifest(bundle.path) != bundle.manifest:
            raise InputError(
                f"{bundle.path}: was exported again during this run, so nothing was stored.\n"
                "Run the same command again."
            )
        yield


def carry_over(earlier: Path, draft: Path) -> None:
    """Copies into a new export all that it did not write itself: calibrators, and the user's own files."""
    try:
        superseded = set(_stored_manifest(earlier).files_for(None))
    except InputError:
        superseded = set()
    for entry in earlier.iterdir():
        if entry.name in superseded or (draft / entry.name).exists():
            continue
        if entry.is_dir():
            shutil.copytree(entry, draft / entry.name, symlinks=True)
        else:
            shutil.copy2(entry, draft, follow_symlinks=False)

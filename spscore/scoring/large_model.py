"""A cascade's second stage as a bundle: what it is asked to do, and its answers in the small model's terms."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools
from spscore.data.dataset import Dataset
from spscore.data.labels.gold import LabelReading
from spscore.data.labels.synonyms import is_nli, meanings, whole_number
from spscore.data.list_arrays import list_lengths, lists_of
from spscore.data.options import ReadOptions
from spscore.data.spool import Spool
from spscore.data.table import Record, Table
from spscore.errors import InputError, first_line, listed
from spscore.estimators.maxprob import MaxProb
from spscore.estimators.signals import Signals
from spscore.options.forms import is_path
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import Recording
from spscore.scoring.scorer import Scorer, open_scorer
from spscore.store.bundle import MANIFEST, Bundle
from spscore.store.conditions import Conditions, Variant
from spscore.store.dump import CONFIDENCE, REFERENCE, Dump
from spscore.store.dump_stream import DumpStream, RowCursor
from spscore.store.journal import Journal
from spscore.tasks.kinds.base import OutputKind
from spscore.tasks.kinds.choice import ClassChoice
from spscore.tasks.variants import exported, resolve_variant, task_for


def is_bundle(source: object) -> bool:
    return is_path(source) and (Path(source) / MANIFEST).is_file()


def matched_labels(own: Sequence[str], other: Sequence[str], output: OutputKind) -> dict[str, str] | None:
    """Return the name in `own` of each of the `other` labels, or None if they are not the same labels.

    Only single classes are matched across letter case and synonyms.
    """
    ours, theirs = (meanings(one) if isinstance(output, ClassChoice) else list(one) for one in (own, other))
    if sorted(ours) != sorted(theirs) or len(set(ours)) < len(ours):
        return dict(zip(own, own, strict=True)) if sorted(own) == sorted(other) else None
    return {name: own[ours.index(meaning)] for name, meaning in zip(other, theirs, strict=True)}


def variant_behind(small: Scorer, large: Bundle, prompt: str | None) -> Variant:
    """Return the use of the large model that gives the small model's kind of output, with its labels.

    That is the small model's own task and prompt, or else the large one's own task, or else a choice among the labels.
    """
    own, labels, output = small.conditions.variant, small.conditions.labels, small.task.output
    # An NLI model's prompt is a hypothesis, and a language model's names columns, so neither suits the other.
    are_alike = bool(large.manifest.language_model) == bool(small.bundle.manifest.language_model)
    asked = [replace(own, prompt=prompt or own.prompt)] if own.task and are_alike else []
    own_task = len(asked)
    asked.append(Variant(prompt=prompt))
    if isinstance(output, ClassChoice) and (large.manifest.language_model or _are_topics(labels)):
        asked.append(Variant(labels=labels, prompt=prompt))
    elif large.manifest.language_model:
        asked.append(Variant(task=small.task.name, prompt=prompt))
    problems = []
    for one in asked:
        try:
            variant = resolve_variant(exported(large), one)
        except InputError as error:
            problems.append(str(error).replace("--prompt", "--then-prompt"))
            continue
        task, theirs = task_for(exported(large), variant), variant.labels or large.manifest.labels
        if task.output.family != output.family:
            problems.append(f"{large.path}: gives {task.output.family}, and {small.bundle.path} {output.family}.")
        elif labels and matched_labels(labels, theirs, output) is None:
            problems.append(
                f"{large.path}: its labels ({listed(theirs)}) are not the small model's ({listed(labels)}).\n"
                "Labels are matched by name. Give both models the same names with `spscore export --labels`."
            )
        else:
            return variant
    # The problem to report is that of the use that was most likely meant.
    raise InputError(problems[-1 if large.manifest.language_model else own_task])


def _are_topics(labels: Sequence[str]) -> bool:
    """Return whether the labels mean something in a hypothesis, as NLI's own and LABEL_0 do not."""
    return not is_nli(labels) and any(whole_number(name.lower().removeprefix("label_")) is None for name in labels)


class LargeModel:
    """The bundle that scores the rows which the small model hands on."""

    def __init__(self, small: Scorer, scorer: Scorer) -> None:
        self.scorer, self.name, self._small = scorer, str(scorer.bundle.path), small
        self.conditions: Conditions = scorer.conditions
        own, theirs = small.conditions.labels, scorer.conditions.labels
        self._names = (matched_labels(own, theirs, small.task.output) or {}) if own else {}

    @classmethod
    def opened(
        cls, small: Scorer, bundle: Bundle, settings: Mapping[str, object], ray: str | None, resources: ExitStack
    ) -> "LargeModel":
        """Load the bundle on the small model's device. `settings` are the keywords of its own run."""
        return cls(small, open_scorer(bundle, running_beside(small, settings), ray, resources))

    @property
    def has_same_outputs(self) -> bool:
        """Whether its logits and its other outputs mean what the small model's do."""
        return isinstance(self.scorer.task.output, type(self._small.task.output))

    def examples(self, table: Table, dataset: Dataset) -> Dataset:
        """Return the small model's `dataset` as this model reads it from `table`. A prompt may name other columns."""
        own, small = self.scorer.task, self._small.task
        if type(own.reader) is type(small.reader) and list(own.runner.fields) == list(small.runner.fields):
            return dataset
        limit = dataset.options.limit and dataset.options.limit + len(dataset.skipped)
        try:
            read = self.scorer.check(table, replace(dataset.options, ignore_gold=True, keep=(), limit=limit))
        except InputError as error:
            if not own.runner.takes_prompt:
                raise
            problem = f"{self.name} cannot read {first_line(error)}"
            raise InputError(f"{problem}\nName the columns in its prompt: --then-prompt '{{COLUMN}} ...'") from error
        skipped = pa.array(dataset.skipped, pa.int64())
        theirs = RowCursor(part.filter(pc.invert(pc.is_in(part["line"], skipped))) for part in read.spool)

        def with_texts(part: pa.Table) -> pa.Table:
            other = theirs.next_rows(len(part))
            if other is None or not other["line"].equals(part["line"]):
                raise InputError(
                    f"{dataset.name}: {self.name} cannot read all the rows that the small model can.\n"
                    "Mend or remove the rows that it skips."
                )
            return part.set_column(part.column_names.index("texts"), "texts", other["texts"])

        return _dataset_of(dataset, map(with_texts, dataset.spool))

    def stream(self, examples: Dataset, wanted: Iterable[Bools], journal: Journal) -> DumpStream:
        """Score the rows that the masks in `wanted` mark, one after another. They are gathered into full chunks."""
        rows, own_names = RowCursor(examples.spool), {name: own for own, name in self._names.items()}

        def chosen() -> Iterator[pa.Table]:
            for mask in wanted:
                for start in range(0, len(mask), 1024):
                    part = rows.next_rows(len(marks := mask[start : start + 1024]))
                    assert part is not None
                    part = part.filter(marks)
                    yield part.set_column(part.column_names.index("gold"), "gold", renamed(part["gold"], own_names))

        merged = dict(zip(self._small.conditions.labels, examples.labels.merged_classes, strict=False))
        labels = LabelReading(tuple(merged[self._names[name]] for name in self.conditions.labels) if merged else ())
        handed = replace(
            _dataset_of(examples, chosen()), name=f"{examples.name}, stage 2", kept=(), kept_types={}, labels=labels
        )
        return self.scorer.score(handed, Recording(), journal, is_whole=False).map(self._in_small_terms)

    def score_examples(self, records: Sequence[Record], options: ReadOptions) -> Dump:
        return self._in_small_terms(self.scorer.score_examples(records, options, Recording())[0])

    def _in_small_terms(self, dump: Dump) -> Dump:
        """Add MaxProb, and give the labels the small model's names and order."""
        dump = dump.with_column(CONFIDENCE + REFERENCE, MaxProb().confidence(Signals(dump)))
        for name in filter(dump.has, ("prediction", "label")):
            dump = dump.with_column(name, renamed(dump.column(name), self._names))
        if (names := tuple(self._names.values())) != (own := self._small.conditions.labels) and names:
            dump = dump.with_column(
                "logits", _reordered(dump.column("logits").combine_chunks(), list(map(names.index, own)))
            )
        return dump


def running_beside(small: Scorer, settings: Mapping[str, Any]) -> RunOptions:
    """Return the options of a run on the same device as the small model's, with `settings` of its own."""
    keywords: dict[str, Any] = {name: getattr(small.options, name) for name in ("device", "threads", "batch_tokens")}
    return RunOptions(**{**keywords, **settings})


def renamed(column: pa.ChunkedArray, names: Mapping[str, str]) -> pa.Array:
    """Translate a column of labels, or of lists of labels. Any other text stays as it is."""
    cells = column.combine_chunks()
    if all(old == new for old, new in names.items()):
        return cells
    if pa.types.is_list(cells.type):
        return lists_of(
            renamed(pa.chunked_array([cells.flatten()]), names), list_lengths(cells), np.asarray(cells.is_null())
        )
    return pc.coalesce(pa.array(list(names.values())).take(pc.index_in(cells, pa.array(list(names)))), cells)


def _reordered(logits: pa.ListArray, places: Sequence[int]) -> pa.Array:
    """Reorder the innermost lists, which have a logit for each label."""
    items = logits.flatten()
    if pa.types.is_floating(items.type):
        items = pa.array(items.to_numpy().reshape(-1, len(places))[:, places].ravel())
    else:
        items = _reordered(items, places)
    return lists_of(items, list_lengths(logits)).cast(logits.type)


def _dataset_of(dataset: Dataset, parts: Iterable[pa.Table]) -> Dataset:
    spool, fingerprint, rows = Spool(), hashlib.sha256(), 0
    for part in filter(len, parts):
        fingerprint.update(spool.add(part.combine_chunks()))
        rows += len(part)
    return replace(dataset, spool=spool, rows=rows, fingerprint=fingerprint.hexdigest())

"""A cascade's second stage as scores that were made elsewhere: a log, a table or a dump, joined to the first's rows."""

import logging
import string
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.reading import is_log
from spscore.adapters.roles import has_scores
from spscore.adapters.row_texts import read_identified
from spscore.adapters.rows import named_rows
from spscore.arrays import Bools, Floats, Ints
from spscore.data import score_columns as usual
from spscore.data.columns import Columns
from spscore.data.labels.gold import NOTHING
from spscore.data.labels.synonyms import meanings
from spscore.data.list_arrays import single_items
from spscore.data.options import ReadOptions
from spscore.data.table import Block, Table, column_of
from spscore.errors import InputError, counted, listed, quoted
from spscore.metrics.answering import answerable_rows
from spscore.metrics.figures import confidence_of
from spscore.options.forms import Pairs, pairs
from spscore.scoring.dumps import as_dump
from spscore.scoring.large_model import matched_labels
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, REFERENCE, UNANSWERED, Dump
from spscore.tasks.catalog import task_named
from spscore.tasks.files import open_any_table
from spscore.tasks.kinds.choice import ClassChoice, OptionChoice
from spscore.tasks.kinds.label_set import LabelSet
from spscore.tasks.kinds.spans import SpanSet

log = logging.getLogger(__name__)

UNSTATED = "unstated"
UNSTATED_CONFIDENCE = 0.5
"""Answers that come without a confidence all get this one, so they are all taken or all reviewed."""
_AROUND_A_LABEL = string.whitespace + "\"'`*.!"


def reading_of_answers(reading: ReadOptions, columns: Pairs | None) -> ReadOptions:
    """Return how the second stage's file is read. `columns` is --then-columns."""
    roles = pairs("--then-columns", columns, "id=custom_id,prediction=answer")
    return ReadOptions(columns=roles, label_map=reading.label_map, skip_bad_rows=reading.skip_bad_rows)


@dataclass(frozen=True)
class LargeScores:
    """The answers of a model that spscore does not run here."""

    dump: Dump
    method: str
    options: ReadOptions

    @classmethod
    def opened(cls, source: object, options: ReadOptions, method: str | None = None) -> "LargeScores":
        """`method` is the confidence that a threshold was set for. By default it is the leading one."""
        if (dump := as_dump(source)) is None:
            dump = _read(source, options)
        run = dump.provenance
        if run.cascade or run.conditions.unit:
            raise InputError(f"{dump.name}: is not one model's answers to whole rows, so it cannot be a second stage.")
        if not dump.has("prediction"):
            raise InputError(
                f"{dump.name}: has no predictions.\nName their column with --then-columns prediction=NAME."
            )
        if not run.scored_by and run.paired_by != "id":
            raise InputError(
                f"{dump.name}: has no ids, so its answers cannot be joined to the rows.\n"
                "Give each answer the id of its row, and name that column with --then-columns id=NAME."
            )
        method = method or (REFERENCE if REFERENCE in dump.methods else dump.leading_method())
        if method not in dump.methods:
            raise InputError(
                f"{dump.name}: its confidence is {listed(dump.methods)}, and the cascade was calibrated on {method}.\n"
                "Give answers in the same form, or calibrate again."
            )
        return cls(dump, method, options)

    @property
    def name(self) -> str:
        return self.dump.name

    @property
    def conditions(self) -> Conditions:
        return self.dump.provenance.conditions.for_method(uses_samples=False)

    @property
    def _key(self) -> str:
        return "content_hash" if self.dump.provenance.scored_by else "id"

    @cached_property
    def _keys(self) -> pa.Array:
        if self._key == "id":
            _require_own_ids(self.dump)
        return self.dump.column(self._key).combine_chunks()

    def positions_of(self, rows: Dump) -> Ints:
        """Return where each of the small model's rows is, or -1. A dump is joined by its texts, a log by id."""
        if self._key == "id":
            _require_own_ids(rows)
        found = pc.index_in(own := rows.column(self._key), self._keys.cast(own.type))
        return np.asarray(found.fill_null(-1).to_numpy(), np.int64)

    def answers(self, rows: Dump) -> Dump:
        """Return the answer to each of the small model's rows, judged by their labels. It may be `UNANSWERED`."""
        positions, output = self.positions_of(rows), task_named(rows.provenance.task).output
        found = self.dump.take(positions.clip(min=0))
        predictions = self._predictions(found, rows)
        is_given = (positions >= 0) & answerable_rows(found)
        if (unknown := is_given & np.asarray(predictions.is_null())).any():
            shown = listed(map(quoted, found.texts("prediction").filter(unknown).unique().to_pylist()), 3)
            count = counted(int(unknown.sum()), "answer")
            message = f"{self.name}: has {count} that the small model could not give: {shown}."
            if unknown.sum() > is_given.sum() / 2:
                raise InputError(f"{message}\nLabels are matched by name. Translate them with --label-map THEIRS=OURS.")
            log.warning("%s\nSuch a row goes to review.", message)
        is_given &= ~unknown
        predictions = pc.if_else(is_given, predictions, rows.column("prediction").combine_chunks())
        columns = output.judge({"prediction": predictions}, _gold_of(rows), rows.provenance) | {
            CONFIDENCE + REFERENCE: np.where(is_given, self._confidences(found, is_given), 0.0),
            UNANSWERED: ~is_given,
        }
        return Dump(self.name, pa.table(columns), replace(rows.provenance, kept=()))

    def _confidences(self, found: Dump, is_given: Bools) -> Floats:
        confidence = confidence_of(found, self.method)
        if ((confidence < 0) | (confidence > 1 + 1e-6))[is_given].any():
            raise InputError(
                f"{self.name}: its {self.method} is not from 0 to 1, and a cascade's dump shows it beside "
                "probabilities.\nPut it on that scale."
            )
        return confidence.clip(0, 1)

    def _predictions(self, found: Dump, rows: Dump) -> pa.Array:
        """Return the predictions as the small model would name them, with a null for one that it has no name for."""
        run, theirs = rows.provenance, self.dump.provenance
        output, labels = task_named(run.task).output, run.conditions.labels
        is_set = pa.types.is_list(found.column("prediction").type)
        if isinstance(output, SpanSet):
            raise InputError(f"{self.name}: a tagger's second stage must be a bundle.\nName its folder with --then.")
        if is_set != isinstance(output, LabelSet) or run.merged_classes != (
            theirs.merged_classes or run.merged_classes
        ):
            raise InputError(f"{self.name}: its predictions are not of the same kind as those of {rows.name}.")
        is_matched = not labels or matched_labels(labels, theirs.conditions.labels, output) is not None
        if theirs.scored_by and not (is_matched and task_named(theirs.task).output.family == output.family):
            raise InputError(
                f"{self.name}: its model does not give the small one's kind of output, with the same labels.\n"
                "Labels are matched by name. Give both models the same names with `spscore export --labels`."
            )
        if is_set:
            if not set(theirs.conditions.labels) <= set(labels):
                raise InputError(f"{self.name}: its labels ({listed(theirs.conditions.labels)}) are not the model's.")
            return found.column("prediction").combine_chunks().cast(rows.column("prediction").type)
        texts = found.texts("prediction").cast(pa.string())
        if isinstance(output, ClassChoice):
            names = self._class_names(texts.unique().drop_null().to_pylist(), rows)
            return pa.array(list(names.values()), pa.string()).take(
                pc.index_in(texts, pa.array(list(names), pa.string()))
            )
        if isinstance(output, OptionChoice):
            options = rows.column("option_names").to_pylist()
            return pa.array(list(map(_option_named, texts.to_pylist(), options)), pa.string())
        return texts

    def _class_names(self, answers: Sequence[str], rows: Dump) -> Mapping[str, str | None]:
        run = rows.provenance
        labels, mapped = run.conditions.labels, self.options.label_map
        judged_as = dict(zip(labels, run.merged_classes or labels, strict=True))
        own = {name: name for name in judged_as.values()} | judged_as
        known = {meaning: own[name] for name in own for meaning in (name, *meanings([name]))}

        def class_of(answer: str) -> str | None:
            bare = answer.strip(_AROUND_A_LABEL)
            name = mapped.get(answer, mapped.get(bare, answer if answer in known else bare))
            return known.get(name) or known.get(meanings([name])[0])

        return {answer: class_of(answer) for answer in answers}


def _require_own_ids(dump: Dump) -> None:
    counts = pc.value_counts(dump.column("id"))
    if repeated := counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist():
        raise InputError(
            f"{dump.name}: has several rows with one id ({named_rows(repeated)}), and the stages are joined "
            "by id.\nGive each row an id of its own."
        )


def _read(source: object, options: ReadOptions) -> Dump:
    """The answers are judged by the small model's labels, so the file's own verdicts are not looked for."""
    try:
        with ExitStack() as resources:
            table, options = _with_confidence(open_any_table(source, options, resources), options)
            return read_identified(table, replace(options, label_map={}, columns={"correct": "", **options.columns}))[0]
    except InputError as error:
        raise InputError(str(error).replace("--columns", "--then-columns")) from error


def _option_named(answer: str | None, options: Sequence[str]) -> str | None:
    bare = (answer or "").strip(_AROUND_A_LABEL + "()").casefold()
    return next((name for name in options if name.casefold() == bare), None)


def _gold_of(rows: Dump) -> pa.ListArray:
    """Return a dump's labels in the form that a kind of output judges."""
    if rows.has_recorded("gold_answers"):
        answers = rows.column("gold_answers").to_pylist()
        return pa.array([NOTHING if one == [] else one for one in answers], pa.list_(pa.string()))
    labels = rows.column("label").combine_chunks()
    return labels if pa.types.is_list(labels.type) else single_items(labels)


def _with_confidence(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Give a table of bare answers the confidence that the readers of scores need."""
    columns = Columns(table, {}, ())
    answers = columns.candidates([*usual.PREDICTION, *usual.RARER_PREDICTION, *usual.GENERATED, *usual.ANSWER])
    answer = options.columns.get("prediction", next(iter(answers), None))
    is_scored = is_log(table) or has_scores(table) or options.columns.keys() - {"id", "prediction"}
    if is_scored or answer is None:
        return table, options

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        for block in table.blocks([name for name in names if name != UNSTATED]):
            yield replace(block, columns={**block.columns, UNSTATED: column_of([UNSTATED_CONFIDENCE] * len(block))})

    roles = {**options.columns, "prediction": answer, "confidence": UNSTATED}
    return replace(table, columns=(*table.columns, UNSTATED), blocks=blocks), replace(options, columns=roles)

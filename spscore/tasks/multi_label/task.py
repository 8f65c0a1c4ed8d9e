"""Multi-label classification: one sigmoid for each label. A row is right if its whole set of labels is."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.columns import Columns, names_in
from spscore.data.dataset import Dataset
from spscore.data.example import Chunk, Example
from spscore.data.layout import Layout
from spscore.data.list_arrays import zip_columns
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError
from spscore.store.dump import CONFIDENCE, F1_COUNTS, PART, TEXTS, Dump, Totals
from spscore.store.dump_stream import DumpStream
from spscore.tasks.classification.label_fit import warn_of_better_order
from spscore.tasks.classification.layout import HEADER_ROLES
from spscore.tasks.classification.task import Classification
from spscore.tasks.model import Model, array_column, model_columns
from spscore.tasks.multi_label.label_lists import NO_LABELS
from spscore.tasks.multi_label.label_sets import NOT, applies, judged, judged_singly, membership, without_marker
from spscore.tasks.multi_label.layout import LABELS, MultiLabelLayout
from spscore.tasks.probabilities import best_probabilities, one_hot, sigmoid_pairs
from spscore.tasks.products import Factors, ProductTask

MOST_ENCODED_LABELS = 100
"""With more labels than this, `auto` is not told which one a single decision is about."""


class MultiLabel(ProductTask):
    name = "multi-label-classification"
    header_roles = (*HEADER_ROLES[:2], names_in(LABELS), *HEADER_ROLES[3:])
    losses = ("error", "f1")
    can_ensemble = True
    has_classes = True
    predicts_labels = False
    training_roles = ("text", "text2")
    reads_files_of = (Classification.name,)
    columns = (*F1_COUNTS, PART)
    unit = "label"

    def recognises(self, columns: Columns) -> bool:
        """A classifier's file may have a stray row with two labels, so only the model or --task tells the two apart."""
        return False

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        layout = MultiLabelLayout(table, options, classes)
        return layout.table, layout

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        run, texts = model.run, chunk["texts"]
        encoded = model.encoder.encode_columns([pc.list_element(texts, i) for i in range(len(texts[0]))])
        outputs = model.score(encoded.sequences, np.arange(len(chunk)))
        logits, samples, classes = outputs.logits, outputs.samples, run.conditions.labels
        if logits.shape[1] != len(classes):
            raise InputError(
                f"{model.engine.bundle.path}: is damaged: it names {len(classes)} labels for {logits.shape[1]} classes."
            )
        chosen = applies(logits, samples if run.conditions.predict == "ensemble" else None)
        sampled = None if samples is None else array_column(samples)
        return {
            **judged(chosen, without_marker(chunk["gold"]), classes),
            **model_columns(array_column(logits), sampled, encoded.text_lengths, encoded.truncated, outputs.states),
        }

    def factors(self, dump: Dump) -> Factors:
        return _factors(dump.padded("logits", 0), _chosen(dump))

    def sampled_factors(self, dump: Dump, passes: int) -> Factors:
        return _factors(dump.padded("samples", 0)[:, :passes].swapaxes(1, 2), _chosen(dump))

    def factors_like(self, member: Dump, dump: Dump) -> Factors:
        logits = member.padded("logits", 0)
        if not dump.has(PART):
            theirs, ours = ([name.casefold() for name in one.provenance.conditions.labels] for one in (member, dump))
            logits = logits[:, list(map(theirs.index, ours))]
        return _factors(logits, _chosen(dump))

    def label_probabilities(self, dump: Dump) -> list[dict[str, float]]:
        pairs = sigmoid_pairs(dump.padded("logits", 0))
        if dump.has(PART):
            rows = zip(dump.array(PART), pairs[:, 0].tolist(), strict=True)
            named = [[(name, yes), (NOT + name, no)] for name, (no, yes) in rows]
        else:
            named = [list(zip(dump.provenance.conditions.labels, row, strict=True)) for row in pairs[..., 1].tolist()]
        return [dict(sorted(row, key=itemgetter(1), reverse=True)) for row in named]

    def split(self, dump: Dump) -> tuple[Ints, dict[str, pa.Array]]:
        """Make one decision of each label of each row: "joy" or "not joy"."""
        classes, chosen = dump.provenance.conditions.labels, _chosen(dump).ravel()
        rows, places = np.divmod(np.arange(len(chosen)), len(classes))
        gold, logits = membership(_labels(dump), classes).ravel(), dump.padded("logits", 0).reshape(-1, 1)
        columns = {
            PART: pa.array(classes, pa.string()).take(places),
            **judged_singly(chosen, gold, ~dump.labelled[rows], places, classes),
            "logits": array_column(logits),
        }
        if not dump.provenance.scored_by:
            columns[CONFIDENCE + "maxprob"] = pa.array(_factors(logits, chosen).of_chosen)
        if dump.has("samples"):
            columns["samples"] = array_column(dump.padded("samples", 0).swapaxes(1, 2).reshape(len(rows), -1, 1))
        if dump.has("hidden"):
            # Each label repeats its example's states, so only the last is kept.
            columns["hidden"] = array_column(dump.padded("hidden", 0)[rows, -1:])
        if dump.has(TEXTS):
            texts = dump.column(TEXTS).combine_chunks()
            joined = pc.binary_join(texts.cast(pa.list_(pa.string())), " ").take(rows)
            columns[TEXTS] = zip_columns([columns["prediction"], joined], len(rows)).cast(texts.type)
        return rows, columns

    def features(self, dump: Dump) -> Floats:
        """Return each text's length, MaxProb's logarithm, how many labels apply, and the labels' probabilities."""
        factors, chosen = self.factors(dump), _chosen(dump)
        probabilities = factors.probabilities[:, 1].reshape(chosen.shape)
        if dump.has(PART):
            further = [_places(dump).astype(np.float64)]
        else:
            doubts = 1 - factors.of_chosen.reshape(chosen.shape)
            further = [best_probabilities(probabilities, 3), best_probabilities(doubts, 3)]
        lengths = dump.padded("text_lengths", 0)
        return np.column_stack([lengths, factors.log_product, chosen.sum(axis=1), probabilities, *further])

    def extra_features(self, dump: Dump) -> Floats:
        """Return which labels are predicted, and whether none or several are."""
        chosen, width = _chosen(dump), len(dump.provenance.conditions.labels)
        if dump.has(PART):
            which = one_hot(_places(dump), width if width <= MOST_ENCODED_LABELS else 0)
            return np.column_stack([chosen, which]).astype(np.float64)
        counts = chosen.sum(axis=1)
        return np.column_stack([chosen, 2 * (counts == 0), 2 * (counts > 1)]).astype(np.float64)

    def ensembled(self, dump: Dump, passes: int) -> Dump:
        conditions = replace(dump.provenance.conditions, predict="ensemble", samples=passes)
        run, samples = (
            replace(dump.provenance, conditions=conditions, passes=passes),
            dump.padded("samples", 0)[:, :passes],
        )
        chosen = applies(dump.padded("logits", 0), samples)
        if run.totals:
            before, chosen, labelled = _chosen(dump).ravel(), chosen.ravel(), dump.labelled
            gold = before == dump.correct
            changed = judged_singly(chosen, gold, ~labelled, _places(dump), conditions.labels)
            run = replace(run, totals=_recounted(run.totals, chosen[labelled], gold[labelled]))
        else:
            changed = judged(chosen, _labels(dump), conditions.labels)
        changed["samples"] = array_column(samples)
        columns = {name: changed.get(name, dump.table[name]) for name in dump.table.column_names}
        return Dump(dump.name, pa.table(columns), run)

    def training_row(self, example: Example) -> dict[str, object]:
        texts = dict(zip(("text", "text2"), example.texts, strict=False))
        return {"id": example.id, **texts, "labels": list(filter(None, example.gold or ()))}

    def out_of_scope(self, example: Example, classes: Sequence[str]) -> set[str]:
        return super().out_of_scope(example, classes).difference(NO_LABELS)

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        if not (by_position := dataset.labels.by_position):
            return
        classes = dump.provenance.conditions.labels
        together, total = np.zeros((len(classes), len(classes))), 0
        for block in dump.blocks():
            gold = membership(_labels(block), classes)
            together += gold.T.astype(np.float32) @ _chosen(block).astype(np.float32)
            total += int(gold.sum())
        counts: dict[tuple[str | None, str], int] = {
            (classes[label], classes[prediction]): int(together[label, prediction])
            for label, prediction in np.argwhere(together)
        }
        warn_of_better_order(dump.name, counts, classes, by_position, bool(dataset.options.label_map), total)


def _chosen(dump: Dump) -> Bools:
    """Mark what is predicted: [rows, labels]. A table made elsewhere may have had other cut-offs than one half."""
    predictions, conditions = dump.column("prediction").combine_chunks(), dump.provenance.conditions
    if dump.has(PART):
        return np.asarray(pc.equal(predictions, dump.column(PART).combine_chunks()))[:, None]
    return membership(predictions, conditions.labels)


def _recounted(totals: Totals, chosen: Bools, gold: Bools) -> Totals:
    """Count other predictions of the same labels. A gold label that is out of scope has no row, and stays missed."""
    found, gold_labels = int((chosen & gold).sum()), totals.true_positives + totals.false_negatives
    return Totals(totals.examples, found, int(chosen.sum()) - found, gold_labels - found)


def _labels(dump: Dump) -> pa.ListArray:
    return dump.table["label"].combine_chunks() if dump.has("label") else pa.nulls(len(dump), pa.list_(pa.string()))


def _places(dump: Dump) -> Ints:
    """Return the position among the classes of each single decision's label."""
    return np.asarray(pc.index_in(dump.column(PART), pa.array(dump.provenance.conditions.labels)), np.int64)


def _factors(logits: Floats32, chosen: Bools) -> Factors:
    """`logits` is [rows, labels], or [rows, labels, passes]."""
    rows, labels, *passes = logits.shape
    pairs = sigmoid_pairs(logits.reshape(rows * labels, *passes))
    return Factors(pairs, np.full(rows, labels), chosen.ravel().astype(np.int64))

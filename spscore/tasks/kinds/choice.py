"""One choice: among classes that all rows share, or among a row's own options."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Floats32, Ints
from spscore.data.list_arrays import array_column, first_items, list_lengths, lists_of, row_sums, single_items
from spscore.store.dump import Dump, Provenance
from spscore.tasks.kinds.base import Arrays, OutputKind, verdict_columns
from spscore.tasks.probabilities import best_probabilities, one_hot, predicted, softmax

OPTION_LENGTHS = "option_lengths"
"""The number of tokens in each option, where a language model scored them."""


class Choice(OutputKind):
    """A prediction is right if it is one of the row's gold labels."""

    can_ensemble = True

    def judge(self, outputs: Arrays, gold: pa.ListArray, run: Provenance) -> Arrays:
        predictions = outputs["prediction"].take(pc.list_parent_indices(gold))
        found = row_sums(self.matches(predictions, gold.flatten(), run), list_lengths(gold))
        correct = pa.array(found > 0, mask=np.asarray(gold.is_null()))
        return verdict_columns({"label": first_items(gold), "correct": correct}, outputs)

    def matches(self, predictions: pa.StringArray, labels: pa.StringArray, run: Provenance) -> Bools:
        """Return whether each prediction is the label beside it."""
        return np.asarray(pc.equal(predictions, labels).fill_null(False))


class ClassChoice(Choice):
    family = "one class"
    has_classes = True

    def judge(self, outputs: Arrays, gold: pa.ListArray, run: Provenance) -> Arrays:
        if run.merged_classes:
            labels = gold.flatten()
            merged = pa.array(run.merged_classes).take(pc.index_in(labels, pa.array(run.conditions.labels)))
            gold = lists_of(pc.coalesce(merged, labels), list_lengths(gold), np.asarray(gold.is_null()))
        return super().judge(outputs, gold, run)

    def matches(self, predictions: pa.StringArray, labels: pa.StringArray, run: Provenance) -> Bools:
        """A table may predict what is none of its classes. That is a mistake, whatever the label."""
        equal, classes = super().matches(predictions, labels, run), pa.array(_judged_classes(run), pa.string())
        return equal & np.asarray(pc.is_in(predictions, classes)) if len(classes) else equal

    def predicted(self, dump: Dump) -> Ints:
        """A table's own prediction need not be its likeliest class."""
        likeliest = super().predicted(dump)
        if not dump.has("prediction"):
            return likeliest
        classes = pa.array(_judged_classes(dump.provenance), pa.string())
        named = pc.index_in(dump.table["prediction"], classes).fill_null(-1).to_numpy()
        return np.where(named < 0, likeliest, named)

    def features(self, dump: Dump) -> Floats:
        """Return each text's length, the probabilities, the prediction, and with over three labels the best five."""
        logits = dump.padded("logits", -np.inf)
        probabilities = softmax(logits)
        label = predicted(logits, dump.ensemble)
        best = [best_probabilities(probabilities)] if probabilities.shape[1] > 3 else []
        return np.column_stack([dump.padded("text_lengths", 0), probabilities, label, *best])

    def extra_features(self, dump: Dump) -> Floats:
        """Return the predicted label, one-hot encoded."""
        logits = dump.padded("logits", -np.inf)
        return one_hot(predicted(logits, dump.ensemble), logits.shape[1]).astype(np.float64)

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [[name.casefold() for name in _judged_classes(dump.provenance)]] * len(dump)

    def shown_candidates(self, dump: Dump) -> Sequence[Sequence[str]]:
        return [_judged_classes(dump.provenance)] * len(dump)

    def classes(self, dump: Dump) -> Ints | None:
        if dump.provenance.merged_classes or not dump.has("label"):
            return None
        labels = pa.array(dump.provenance.conditions.labels, pa.string())
        return np.asarray(pc.index_in(dump.table["label"], labels).fill_null(-1).to_numpy(), np.int64)

    def ensembled(self, dump: Dump, passes: int) -> Dump:
        conditions = replace(dump.provenance.conditions, predict="ensemble", samples=passes)
        run = replace(dump.provenance, conditions=conditions, passes=passes)
        samples, labels = dump.padded("samples", 0)[:, :passes], dump.table["label"].combine_chunks()
        outputs = {"prediction": chosen_classes(dump.padded("logits", 0), samples, run)}
        changed = self.judge(outputs, single_items(labels), run) | {"samples": array_column(samples)}
        columns = {name: changed.get(name, dump.table[name]) for name in dump.table.column_names}
        return Dump(dump.name, pa.table(columns), run)


class OptionChoice(Choice):
    family = "one option"
    columns = ("option_names",)

    def features(self, dump: Dump) -> Floats:
        """Return the question's and the chosen option's lengths, the option count and the five best probabilities."""
        logits = dump.padded("logits", -np.inf)
        options = np.isfinite(logits).sum(axis=1)
        return np.column_stack([dump.padded("text_lengths", 0), options, best_probabilities(softmax(logits))])

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [list(map(str, range(len(logits)))) for logits in dump.column("logits")]

    def shown_candidates(self, dump: Dump) -> Sequence[Sequence[str]]:
        return list(dump.column("option_names").to_pylist())


class ContinuationChoice(OptionChoice):
    """The options' logits are sums over their tokens. A sum favours short options, so their lengths are features."""

    def features(self, dump: Dump) -> Floats:
        return np.column_stack([super().features(dump), self.extra_features(dump)])

    def extra_features(self, dump: Dump) -> Floats:
        """Return the prediction's length, its mean per token, and that less its rivals'."""
        lengths, rows, chosen = dump.padded(OPTION_LENGTHS, 1), np.arange(len(dump)), self.predicted(dump)
        means = dump.padded("logits", -np.inf).astype(np.float64) / lengths
        own = means[rows, chosen]
        means[rows, chosen] = -np.inf
        return np.column_stack([np.log(lengths[rows, chosen]), own / 2, (own - means.max(axis=1)).clip(-6, 6) / 2])


def chosen_classes(logits: Floats32, ensemble: Floats32 | None, run: Provenance) -> pa.StringArray:
    """Return the name of each row's likeliest class, without dropout or on average over an `ensemble`."""
    return pa.array(_judged_classes(run), pa.string()).take(predicted(logits, ensemble, run.merged_classes))


def _judged_classes(run: Provenance) -> list[str]:
    """Return the model's classes, or fewer if the file's labels merge some of them."""
    return list(dict.fromkeys(run.merged_classes or run.conditions.labels))

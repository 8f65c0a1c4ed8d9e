"""Comparing a table's predictions with its labels, when there is no model to say what the classes are."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain

import numpy as np
import pyarrow as pa

from spscore.adapters.cells import Label, is_ordered, items_of, labels_in
from spscore.adapters.rows import usable_rows
from spscore.arrays import Ints
from spscore.data.labels.gold import NOTHING, GoldPolicy, LabelReading
from spscore.data.labels.synonyms import has_nli_synonyms, has_signs, is_missing_marker, meaning, spelling
from spscore.data.options import ReadOptions, names_flag, pairs_flag
from spscore.data.table import Block, Table
from spscore.errors import InputError, counted, listed, quoted, storable
from spscore.tasks.checks import ROWS_PER_CLASS
from spscore.tasks.kinds.base import OutputKind
from spscore.tasks.kinds.choice import ClassChoice
from spscore.tasks.kinds.label_set import LabelSet
from spscore.tasks.kinds.text import TextChoice

log = logging.getLogger(__name__)

ENOUGH_ROWS = 10
CLEARLY_BETTER = 0.15

_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,18}\.?[0-9]{0,18}|\.[0-9]{1,18})(?:e[+-]?[0-9]{1,2})?", re.IGNORECASE)
_MAY_BE_CODE = re.compile(r"0[0-9]+|[0-9]+\.[0-9]*[1-9]0+|[1-9][0-9]{0,2}\.000|[0-9]+[eE][0-9]+")
"""Numbers whose form may matter: the code 007, the version 3.10, a German thousand, the colour 1e3."""
_PLACEHOLDER = re.compile(
    r"[?.]+|--+|-100|-999?|#[a-z/0]+[!?]|nat|nil|none|missing|unknown|unlabell?ed|no label|tbd|todo|undefined"
)
"""Spellings that people give a row without a label, but that could also be a class or an answer."""


class ComparedLabels:
    """Reads labels in the terms of the predictions: a label that is another spelling of its prediction takes that one.

    It is made last of an adapter's parts, because what a label means depends on all the rows that are not bad.
    """

    def __init__(self, table: Table, block: Block, prediction: str, label: str, options: ReadOptions) -> None:
        self._file, self._options = table.name, options
        names, usable = table.class_names.get(label, ()), usable_rows(block, options)
        self._policy, rows = GoldPolicy(options, names), block.take(usable) if len(usable) < len(block) else block
        self._labels, self._predictions = labels_in(rows.cells(label)), labels_in(rows.cells(prediction))
        # A predicted number stands for the name that the file gives it, unless --label-map translates the names.
        naming = GoldPolicy(ReadOptions(), () if options.label_map else table.class_names.get(prediction, names))
        self._mapped = {text: self._policy.mapped(text) for text in _texts_in(self._labels)}
        self._named = {text: naming.name(text) for text in _texts_in(self._predictions)}
        self._key = key = _Keys(set(self._mapped.values()), set(self._named.values()))
        self._gold = {text: key(name) for text, name in self._mapped.items()}
        self._predicted = {text: key(name) for text, name in self._named.items()}
        self._out_of_scope = set(filter(self._policy.is_out_of_scope, self._gold))
        self._unlabelled = self._unlabelled_texts()
        self._ordered = is_ordered(self._labels, self._predictions)
        self._any_of = not any(isinstance(one, tuple) for one in self._predictions)
        self._are_sets = not self._any_of and (not self._ordered or {*self._predicted.values()} <= {"0", "1"})
        pairs = list(zip(self._labels, self._predictions, strict=True))
        self._pairs, self._verdicts = Counter(pairs), dict[tuple[Label, Label], bool | None]()
        numbers = {pair: number for number, pair in enumerate(self._pairs)}
        # A bad row takes the entry that follows the last pair.
        self._pair_of_row = np.full(len(block), len(numbers))
        self._pair_of_row[usable] = list(map(numbers.__getitem__, pairs))

    @property
    def output(self) -> OutputKind:
        """Lists that have an entry per position are one choice, which is right only as a whole."""
        return LabelSet() if self._are_sets else TextChoice() if self._any_of else ClassChoice()

    def predictions(self) -> pa.Array:
        """Return each row's prediction, as `output` takes it."""
        if self._are_sets:
            return self._by_row([self._members(items_of(one), self._predicted) for _, one in self._pairs])
        texts = [
            self._as_text(items_of(one), self._named if self._any_of else self._predicted) for _, one in self._pairs
        ]
        return pa.array([*texts, None], pa.string()).take(self._pair_of_row)

    def read(self, block: Block) -> pa.ListArray:
        return self._by_row([self._gold_of(label, items_of(prediction)) for label, prediction in self._pairs])

    def conclude(self) -> LabelReading:
        return LabelReading()

    def _by_row(self, lists: Sequence[Sequence[str | None] | None]) -> pa.ListArray:
        return pa.array([*lists, None], pa.list_(pa.string())).take(self._pair_of_row)

    def _gold_of(self, label: Label, prediction: tuple[str, ...]) -> Sequence[str | None] | None:
        labels = items_of(label)
        if label != () and self._unlabelled.issuperset(labels):
            return None
        beyond = [None] * len(self._out_of_scope.intersection(labels))
        if self._are_sets:
            if self._ordered and (len(labels) != len(prediction) or {*map(self._gold.get, labels)} - {"0", "1"}):
                beyond = [None]
            return [*self._members(labels, self._gold, self._out_of_scope), *beyond] or NOTHING
        if beyond:
            return beyond
        if not self._any_of:
            return [self._as_text(labels, self._gold)]
        return [self._respelled(text, prediction) for text in labels] or NOTHING

    def _respelled(self, label: str, prediction: tuple[str, ...]) -> str | None:
        """Return a label as its row's prediction spells it, if the two are one class."""
        for text in prediction:
            if self._predicted[text] == self._gold[label]:
                return self._as_text(prediction, self._named)
            if self._key.is_code(self._mapped[label]) or self._key.is_code(self._named[text]):
                return None
        return storable(self._mapped[label])

    def _members(self, items: Sequence[str], keys: Mapping[str, str], without: Collection[str] = ()) -> list[str]:
        """Return the labels in a set, or the positions of the ones in a vector."""
        if self._ordered:
            return [str(place) for place, text in enumerate(items) if keys[text] == "1"]
        return sorted({storable(keys[text]) or " " for text in items if text not in without})

    @staticmethod
    def _as_text(items: Sequence[str], names: Mapping[str, str]) -> str:
        return storable("\0".join(names[text] for text in items))

    @property
    def has_classes(self) -> bool:
        """Whether labels and predictions come from one short list, as opposed to being free text."""
        gold, predicted = set(self._gold.values()), set(self._predicted.values())
        return len(gold | predicted) <= len(self._labels) / 2 and len(gold & predicted) >= len(gold) / 2

    def check(self, rows: Ints, verdicts: pa.BooleanArray) -> None:
        """Refuse labels that cannot be what is predicted, and say what the verdicts on `rows` rest on."""
        _, firsts = np.unique(self._pair_of_row[rows], return_index=True)
        self._verdicts = dict(zip(self._pairs, verdicts.take(firsts).to_pylist(), strict=True))
        self._check_vocabulary()
        classes = {text: None if text in self._unlabelled else name for text, name in self._mapped.items()}
        self._policy.warn_of_merges(self._file, classes, "")
        self._comment_on_missing()
        self._comment_on_placeholders()
        self._comment_on_lists()
        codes = [
            f"{label} = {prediction}"
            for (label, prediction), right in self._verdicts.items()
            if right and isinstance(label, str) and isinstance(prediction, str) and label.strip() != prediction.strip()
            if any(_MAY_BE_CODE.fullmatch(text.strip()) for text in (label, prediction))
            and spelling(label) not in self._policy.label_map
        ]
        if codes:
            message = "%s: these count as right, being the same number: %s.\nIf they are codes, add a correct column."
            log.warning(message, self._file, listed(codes, 4))

    def _unlabelled_texts(self) -> set[str]:
        predicted, gold = set(self._predicted.values()), set(self._gold.values())
        markers = {self._gold[text] for text, name in self._mapped.items() if is_missing_marker(name)} - predicted
        possible = predicted - {"-"}
        if has_signs(gold | predicted):
            possible.add("-")
        # -1 is a class opposite 1, and one more answer among numbers of any sign.
        is_number = any(re.fullmatch(r"-[0-9.]+", key) for key in gold - {"-1", "-100"})
        if is_number or gold - markers - {"", "-"} == {"-1", "1"}:
            possible.add("-1")
        return {text for text, key in self._gold.items() if self._policy.is_unlabelled(text, key in possible)}

    def _count(self, pairs: Iterable[tuple[Label, Label]]) -> int:
        return sum(self._pairs[pair] for pair in pairs)

    def _check_vocabulary(self) -> None:
        labels = {self._gold[text] for text in self._gold.keys() - self._unlabelled}
        predictions, better = set(self._predicted.values()), self._better_map()
        if labels and not labels & predictions and not any(self._verdicts.values()):
            problem = (
                f"{self._file}: no label ({listed(sorted(labels), 4)}) is ever a prediction "
                f"({listed(sorted(predictions), 4)}).\n"
            )
            remedy = "Map the labels with --label-map, or add a correct column."
            if better:
                remedy = f"Check this reading, which the rows suggest, and give it: {better}"
            if len(self._labels) >= ENOUGH_ROWS:
                raise InputError(problem + remedy)
            log.warning("%s", problem + remedy)
        elif better:
            problem = (
                f"{self._file}: labels and predictions may name the classes differently.\n"
                f"Far more rows are right with {better}"
            )
            if not self._options.label_map:
                label = min(text.strip() for text in self._gold.keys() - self._unlabelled - self._out_of_scope)
                as_read = pairs_flag("--label-map", {label: self._mapped.get(label, label)})
                raise InputError(f"{problem}\nIf the set is adversarial and its labels are right, use {as_read}")
            log.warning("%s", problem)

    def _better_map(self) -> str | None:
        """Return the flag that maps each label to its commonest prediction, if that fits far better."""
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for (label, prediction), count in self._pairs.items():
            is_judged = self._verdicts[label, prediction] is not None and label not in self._out_of_scope
            if is_judged and isinstance(label, str) and isinstance(prediction, str) and prediction.strip():
                seen[label.strip()][prediction.strip()] += count
        best = {label: counts.most_common(1)[0] for label, counts in sorted(seen.items())}
        rows = sum(counts.total() for counts in seen.values())
        gain = sum(count for _, count in best.values()) - self._count(p for p, right in self._verdicts.items() if right)
        is_one_to_one = len({spelling(name) for name, _ in best.values()}) == len(set(map(spelling, best))) > 1
        if not is_one_to_one or rows < ROWS_PER_CLASS * len(best) or gain <= CLEARLY_BETTER * rows:
            return None
        return pairs_flag("--label-map", {**self._options.label_map, **{k: name for k, (name, _) in best.items()}})

    def _comment_on_missing(self) -> None:
        counts = Counter(self._labels)
        for text in sorted(self._gold):
            if not counts[text] or text in self._out_of_scope or spelling(text) in self._policy.label_map:
                continue
            rows = counted(counts[text], "row")
            if text in self._unlabelled and self._gold[text] not in ("", "-"):
                message = "%s: the label %s, on %s, means unlabelled.\nTo count them as mistakes, add %s"
                log.warning(message, self._file, quoted(text), rows, names_flag("--out-of-scope", [text]))
            elif is_missing_marker(text):
                message = (
                    "%s: the label %s, on %s, is a class, as it is also predicted.\nIf it means unlabelled, add %s"
                )
                log.warning(message, self._file, quoted(text), rows, pairs_flag("--label-map", {text.strip(): "-"}))
        wrong = (pair for pair, right in self._verdicts.items() if right is False)
        if blank := self._count(pair for pair in wrong if isinstance(pair[1], str) and not pair[1].strip()):
            log.warning(
                "%s: the prediction is blank on %s, which count as mistakes.", self._file, counted(blank, "row")
            )

    def _comment_on_placeholders(self) -> None:
        """Name the labels that are never predicted and look as if they stood for no label."""
        predicted = set(self._predicted.values())
        counts = Counter(label for label in self._labels if isinstance(label, str) and label not in self._unlabelled)
        found = sorted(
            text
            for text in counts
            if _PLACEHOLDER.fullmatch(spelling(text)) and self._gold[text] not in predicted
            if not self._policy.mentions(text)
        )
        if found:
            log.warning(
                "%s: the label %s is never predicted, and counts as a mistake on %s.\nIf it means unlabelled, add %s",
                *(self._file, listed(map(quoted, found)), counted(sum(map(counts.__getitem__, found)), "row")),
                pairs_flag("--label-map", dict.fromkeys(map(spelling, found), "-")),
            )

    def _comment_on_lists(self) -> None:
        if any(len(items_of(one)) > 1 for one in (*self._labels, *self._predictions)):
            rule = "lists are compared item by item" if self._ordered else "lists are compared as sets, in any order"
            log.info(
                "%s: %s", self._file, "a prediction is right if it is in the label's list" if self._any_of else rule
            )
        wrong = (pair for pair, right in self._verdicts.items() if right is False)
        if reordered := [pair for pair in wrong if (parts := _parts(pair[0])) and parts == _parts(pair[1])]:
            log.warning(
                "%s: on %s that count as mistakes, only the order differs, as in %s and %s.\n"
                'If they are sets, write them as lists, such as ["a", "b"].',
                *(self._file, counted(self._count(reordered), "row"), *map(quoted, reordered[0])),
            )


class _Keys:
    """Gives equal labels the same key. Which synonyms hold depends on what else the two columns contain."""

    def __init__(self, labels: set[str], predictions: set[str]) -> None:
        self._nli = has_nli_synonyms(labels) or has_nli_synonyms(predictions)
        numbers = {key for key in map(spelling, labels | predictions) if _NUMBER.fullmatch(key)}
        self._has_counts = not numbers <= {"-1", "0", "1"} and len(set(map(meaning, labels)) - {"", "-", "-1"}) > 2
        forms: dict[Decimal, set[str]] = defaultdict(set)
        for text in filter(_NUMBER.fullmatch, map(str.strip, labels)):
            forms[Decimal(text)].add(text)
        # Where the labels have both 3.1 and 3.10, or both 7 and 007, those are two classes.
        self._codes = {
            text for texts in forms.values() if len(texts) > 1 for text in filter(_MAY_BE_CODE.fullmatch, texts)
        }

    def is_code(self, label: str) -> bool:
        return label.strip() in self._codes

    def __call__(self, label: str) -> str:
        if self.is_code(label):
            return label.strip()
        key = meaning(label, self._nli)
        # Among counts, the answer "no" is not the number 0.
        if self._has_counts and key in ("0", "1") and label.strip().isalpha():
            return "yes" if key == "1" else "no"
        return f"{Decimal(key).normalize():f}" if _NUMBER.fullmatch(key) and len(key) < 28 else key


def _texts_in(labels: Sequence[Label]) -> set[str]:
    return set(chain.from_iterable(map(items_of, set(labels))))


def _parts(label: Label) -> list[str]:
    """Return the sorted parts of a text such as "joy|love", or nothing if it is not of that kind."""
    parts = re.split("[,;|]", label) if isinstance(label, str) else []
    return sorted(map(spelling, parts)) if len(parts) > 1 else []

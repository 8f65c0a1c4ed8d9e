"""Comparing a table's predictions with its labels, when there is no model to say what the classes are."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain

import numpy as np

from spscore.arrays import Ints
from spscore.data.block import Block
from spscore.data.hints import names_flag, pairs_flag
from spscore.data.labels.rules import LabelRules
from spscore.data.labels.synonyms import has_nli_synonyms, has_signs, is_missing_marker, meaning, spelling
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError, counted, listed, quoted
from spscore.external.label_sets import Label, is_ordered, items_of, labels_in
from spscore.external.plausibility import ROWS_PER_CLASS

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
    def __init__(self, table: Table, block: Block, prediction: str, label: str, options: ReadOptions) -> None:
        self._file, self._options = table.name, options
        names = table.class_names.get(label, ())
        self._rules = LabelRules(options, names)
        self._labels, self._predictions = labels_in(block.cells(label)), labels_in(block.cells(prediction))
        # A predicted number stands for the name that the file gives it, unless --label-map translates the names.
        naming = LabelRules(ReadOptions(), () if options.label_map else table.class_names.get(prediction, names))
        gold = {text: self._rules.mapped(text) for text in _texts_in(self._labels)}
        predicted = {text: naming.name(text) for text in _texts_in(self._predictions)}
        key = _Keys(set(gold.values()), set(predicted.values()))
        self._mapped = gold
        self._gold = {text: key(name) for text, name in gold.items()}
        self._predicted = {text: key(name) for text, name in predicted.items()}
        scope = set(map(key, options.out_of_scope))
        self._out_of_scope = {text for text in gold if scope & {self._gold[text], key(text)}}
        self._unlabelled = self._unlabelled_texts(gold)
        self._ordered = is_ordered(self._labels, self._predictions)
        self._any_of = not any(isinstance(one, tuple) for one in self._predictions)
        self._pairs = Counter(zip(self._labels, self._predictions, strict=True))
        self._verdicts = {pair: self._judge(*pair) for pair in self._pairs}

    def verdicts(self) -> list[bool | None]:
        """Return whether each row's prediction is right, or None if the row is unlabelled."""
        return [self._verdicts[pair] for pair in zip(self._labels, self._predictions, strict=True)]

    def set_counts(self) -> Ints | None:
        """Count each row's labels that were found, wrongly predicted and missed. Return None unless they are sets."""
        if self._any_of or (self._ordered and not {*self._predicted.values()} <= {"0", "1"}):
            return None
        counts = {pair: self._set_counts(*pair) for pair in self._pairs}
        return np.array([counts[pair] for pair in zip(self._labels, self._predictions, strict=True)], np.int64)

    def _set_counts(self, label: Label, prediction: Label) -> tuple[int, int, int]:
        def members(keys: list[str]) -> set[str]:
            return {str(place) for place, key in enumerate(keys) if key == "1"} if self._ordered else set(keys)

        gold = members([self._gold[text] for text in items_of(label)])
        predicted = members([self._predicted[text] for text in items_of(prediction)])
        found = len(gold & predicted - {self._gold[text] for text in self._out_of_scope})
        return found, len(predicted) - found, len(gold) - found

    @property
    def has_classes(self) -> bool:
        """Whether labels and predictions come from one short list, as opposed to being free text."""
        gold, predicted = set(self._gold.values()), set(self._predicted.values())
        return len(gold | predicted) <= len(self._labels) / 2 and len(gold & predicted) >= len(gold) / 2

    def conclude(self) -> None:
        """Refuse labels that cannot be what is predicted, and say what the verdicts rest on."""
        self._check_vocabulary()
        classes = {text: None if text in self._unlabelled else name for text, name in self._mapped.items()}
        self._rules.warn_of_merges(self._file, classes, "")
        self._comment_on_missing()
        self._comment_on_placeholders()
        self._comment_on_lists()
        codes = [
            f"{label} = {prediction}"
            for (label, prediction), right in self._verdicts.items()
            if right and isinstance(label, str) and isinstance(prediction, str) and label.strip() != prediction.strip()
            if any(_MAY_BE_CODE.fullmatch(text.strip()) for text in (label, prediction))
            and spelling(label) not in self._rules.label_map
        ]
        if codes:
            message = "%s: these count as right, being the same number: %s.\nIf they are codes, add a correct column."
            log.warning(message, self._file, listed(codes, 4))

    def _unlabelled_texts(self, names: dict[str, str]) -> set[str]:
        predicted, gold = set(self._predicted.values()), set(self._gold.values())
        markers = {self._gold[text] for text, name in names.items() if is_missing_marker(name)} - predicted
        is_sign = "-1" in predicted or gold - markers - {"", "-"} == {"-1", "1"}
        # Among answers that are numbers of any sign, -1 is one more answer.
        is_number = any(re.fullmatch(r"-[0-9.]+", key) and key != "-1" for key in gold - {"-100"})
        keys = {"", "-", *markers, *([] if is_sign or is_number else ["-1"])}
        unlabelled = {text for text, key in self._gold.items() if key in keys} - self._out_of_scope
        if has_signs(gold | predicted):
            unlabelled -= {text for text in names if spelling(text) == "-" and not self._rules.is_mapped(text)}
        return unlabelled

    def _judge(self, label: Label, prediction: Label) -> bool | None:
        if not self._out_of_scope.isdisjoint(items_of(label)):
            return False
        if label != () and self._unlabelled.issuperset(items_of(label)):
            return None
        gold = [self._gold[text] for text in items_of(label)]
        predicted = [self._predicted[text] for text in items_of(prediction)]
        if self._any_of:
            return predicted[0] in gold if predicted else not gold
        return gold == predicted if self._ordered else set(gold) == set(predicted)

    def _count(self, pairs: Iterable[tuple[Label, Label]]) -> int:
        return sum(self._pairs[pair] for pair in pairs)

    def _check_vocabulary(self) -> None:
        labels = {self._gold[text] for text in self._gold.keys() - self._unlabelled}
        predictions, better = set(self._predicted.values()), self._better_map()
        if labels and not labels & predictions:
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
            message = "%s: labels and predictions may name the classes differently.\nFar more rows are right with %s"
            log.warning(message, self._file, better)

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
            if not counts[text] or text in self._out_of_scope or spelling(text) in self._rules.label_map:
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
            if not self._rules.mentions(text)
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

    def __call__(self, label: str) -> str:
        if label.strip() in self._codes:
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

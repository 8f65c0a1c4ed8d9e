"""A file's tags and entity types, matched to a model's."""

import logging
from collections import Counter
from collections.abc import Sequence

from spscore.data.cells import RowError
from spscore.data.hints import names_flag, pairs_flag
from spscore.data.labels.matching import LabelReading
from spscore.data.labels.rules import LabelRules
from spscore.data.labels.synonyms import spelling
from spscore.data.options import ReadOptions
from spscore.errors import InputError, listed, quoted
from spscore.tasks.token_classification.entities import Span
from spscore.tasks.token_classification.tags import OUTSIDE, Tag, TagSet, parse_tag

log = logging.getLogger(__name__)

_SHORT_NAMES = {"person": "per", "location": "loc", "organization": "org", "organisation": "org"}
_SHORT_NAMES |= {"miscellaneous": "misc"}
NAME_THE_NUMBERS = "Give each number its tag, as in --label-map 0=O,1=B-PER,2=I-PER"


class GoldTypes:
    """Without `classes`, the file is one to train on, and its own types make the classes."""

    def __init__(
        self, classes: Sequence[str], options: ReadOptions, class_names: Sequence[str], word_by_word: bool
    ) -> None:
        self._classes, self._word_by_word = classes, word_by_word
        self._rules, self._types = LabelRules(options, class_names), TagSet.of(classes).types
        self._matched: dict[str, str | None] = {}
        self._first_line: dict[str, int] = {}
        self._counts, self._numbers = Counter[str](), Counter[int]()

    def tag(self, cell: str, count: int = 1) -> Tag:
        """Parse a tag that occurs `count` times. Its type is still the file's."""
        name, key = self._rules.name(cell), spelling(cell)
        is_type = parse_tag(name, self._word_by_word).type == name and not key.isdecimal()
        if self._rules.is_mapped(cell) and not is_type:
            return parse_tag(self._rules.mapped(cell), self._word_by_word)
        if self._word_by_word and name not in self._classes and name.removeprefix("B-") in self._classes:
            return Tag("S", name.removeprefix("B-"))
        if not name.strip():
            raise RowError("a word has no tag.")
        if name != cell or name in self._classes or not key.removeprefix("-").isdecimal():
            return parse_tag(name, self._word_by_word)
        if not self._classes:
            raise RowError(f"the tag {key} is a number that the file gives no name.\n{NAME_THE_NUMBERS}")
        if len(key) > 9 or not 0 <= int(key) < len(self._classes):
            raise RowError(f"the tag {quoted(key)} is not among the model's {len(self._classes)}.\n{NAME_THE_NUMBERS}")
        self._numbers[int(key)] += count
        return parse_tag(self._classes[int(key)], self._word_by_word)

    def matched(self, spans: Sequence[Span], line: int) -> list[Span]:
        """Return a row's entities with the types that they are judged as, less those that --label-map makes O."""
        for *_, kind in spans:
            if kind not in self._matched:
                self._matched[kind], self._first_line[kind] = self._match(kind), line
            self._counts[kind] += 1
        return [(start, end, name) for start, end, kind in spans if (name := self._matched[kind])]

    def is_known(self, kind: str) -> bool:
        return self._rules.mentions(kind) or self._match(kind) in self._types

    def _match(self, kind: str) -> str | None:
        name = self._rules.label_map.get(spelling(kind), kind).strip()
        if name == OUTSIDE and not self._word_by_word:
            return None
        known = self._types or [one for one in self._matched.values() if one]
        if name in known or spelling(kind) in self._rules.out_of_scope:
            return name
        return next((one for one in known if _meaning(one) == _meaning(name)), name)

    def conclude(self, file: str, unit: str) -> LabelReading:
        judged = {kind: name for kind, name in self._matched.items() if name is not None}
        out_of_scope = [kind for kind in judged if spelling(kind) in self._rules.out_of_scope]
        if not self._classes:
            types = sorted({name for kind, name in judged.items() if kind not in out_of_scope})
            spanning = (OUTSIDE, *(f"{position}-{name}" for name in types for position in "BI"))
            return LabelReading(classes=tuple(types) if self._word_by_word else spanning)
        if unknown := [kind for kind, name in judged.items() if name not in self._types and kind not in out_of_scope]:
            raise InputError(f"{file}, {unit} {self._first_line[unknown[0]]}: {self._unknown(unknown)}")
        if renamed := [f"{kind}={name}" for kind, name in judged.items() if kind != name]:
            log.info("%s: types %s", file, listed(renamed))
        if beyond := [kind for kind in out_of_scope if judged[kind] not in self._types]:
            log.info(
                "%s: %s gold entities are out of scope, so they count as missed. To ignore them instead, use %s",
                *(file, f"{sum(map(self._counts.__getitem__, beyond)):,}", self._mapping(beyond, OUTSIDE)),
            )
        return LabelReading(by_position=self._by_position(file))

    def _mapping(self, kinds: Sequence[str], target: str) -> str:
        return pairs_flag("--label-map", dict.fromkeys(kinds[:30], target))

    def _unknown(self, kinds: Sequence[str]) -> str:
        if mapped := [kind for kind in kinds if spelling(kind) in self._rules.label_map]:
            targets = listed(quoted(self._matched[kind]) for kind in mapped)
            return f"--label-map gives {targets}, and the model's types are: {listed(self._types)}.\nName one, or O."
        return (
            f"the model has no type {listed(map(quoted, kinds))}. Its types are: {listed(self._types)}.\n"
            f"Map each with {self._mapping(kinds[:1], 'TYPE')}, or ignore such entities with "
            f"{self._mapping(kinds, OUTSIDE)}\nTo count them as missed, use {names_flag('--out-of-scope', kinds[:30])}"
        )

    def _by_position(self, file: str) -> dict[str, str]:
        if not self._numbers:
            return {}
        ((commonest, count),) = self._numbers.most_common(1)
        is_entity = parse_tag(self._classes[commonest]).type is not None
        if is_entity and not self._word_by_word and count > max(50, self._numbers.total() / 2):
            raise InputError(
                f"{file}: most of its tags are {commonest}, which in the model's order is "
                f"{quoted(self._classes[commonest])} and not O.\n{NAME_THE_NUMBERS}"
            )
        read = {self._classes[number]: str(number) for number in sorted(self._numbers)}
        log.info("%s: tag numbers are read in the model's order: %s", file, listed(f"{n}={t}" for t, n in read.items()))
        return read


def _meaning(kind: str) -> str:
    return _SHORT_NAMES.get(spelling(kind), spelling(kind))

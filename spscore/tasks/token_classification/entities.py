"""Entities as columns: how they are stored, shown and compared with the gold ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spscore.arrays import Bools, Ints
from spscore.data.list_arrays import list_lengths, lists_of, offsets_of

Span = tuple[int, int, str]
"""An entity's start, end and type."""

NO_ENTITIES = ("",)
"""The gold of a labelled example that has no entities. Any other holds one "START END TYPE" per entity."""


def gold_of(found: Iterable[Span]) -> tuple[str, ...]:
    return tuple(f"{start} {end} {kind}" for start, end, kind in sorted(set(found))) or NO_ENTITIES


def spans_in(gold: Sequence[str]) -> list[Span]:
    return [(int(start), int(end), kind) for start, end, kind in (one.split(" ", 2) for one in gold if one)]


@dataclass(frozen=True)
class Entities:
    """The entities of some rows, one row's after another's."""

    row: Ints
    start: Ints
    end: Ints
    type: pa.StringArray

    def __len__(self) -> int:
        return len(self.row)

    @classmethod
    def of_column(cls, column: pa.ListArray) -> "Entities":
        items, row = column.flatten(), pc.list_parent_indices(column).to_numpy()
        return cls(row, _numbers(items.field("start")), _numbers(items.field("end")), items.field("type"))

    @classmethod
    def of_gold(cls, gold: pa.ListArray) -> "Entities":
        is_entity = pc.not_equal(gold.flatten(), NO_ENTITIES[0])
        parts = pc.split_pattern(gold.flatten().filter(is_entity), " ", max_splits=2)
        start, end, kind = (pc.list_element(parts, number) for number in range(3))
        return cls(pc.list_parent_indices(gold).filter(is_entity).to_numpy(), _numbers(start), _numbers(end), kind)

    def column(self, texts: Sequence[str], null: Bools | None = None, **more: NDArray[Any] | pa.Array) -> pa.ListArray:
        """Return a list of entities for each of `texts`, with `more` fields. The rows in `null` get no list."""
        places = zip(self.row.tolist(), self.start.tolist(), self.end.tolist(), strict=True)
        fields = {
            "text": pa.array([texts[row][start:end] for row, start, end in places], pa.string()),
            "start": pa.array(self.start, pa.int32()),
            "end": pa.array(self.end, pa.int32()),
            "type": self.type,
            **more,
        }
        items = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return lists_of(items, np.bincount(self.row, minlength=len(texts)), null)

    def positions_in(self, others: "Entities", with_type: bool = True) -> pa.Array:
        """Return the position of each entity among `others`, or null if it is not one of them."""
        return pc.index_in(self._keys(with_type), others._keys(with_type))

    def _keys(self, with_type: bool) -> pa.Array:
        places = np.column_stack([self.row, self.start, self.end]).astype("<i8")
        keys = pa.array(places.view("V24").ravel(), pa.binary(24)).cast(pa.binary())
        return pc.binary_join_element_wise(keys, self.type.cast(pa.binary()), b"") if with_type else keys


def judged(entities: pa.ListArray, gold_entities: pa.ListArray) -> dict[str, pa.Array]:
    """Return the dump's columns that show the rows' entities, and say how many of them are right."""
    predicted, unlabelled = Entities.of_column(entities), np.asarray(gold_entities.is_null())
    is_right = np.asarray(predicted.positions_in(Entities.of_column(gold_entities)).is_valid())
    right = np.bincount(predicted.row[is_right], minlength=len(entities))
    wrong, missed = list_lengths(entities) - right, list_lengths(gold_entities) - right
    mistakes = wrong + missed
    return {
        "prediction": _shown(entities),
        "label": _shown(gold_entities),
        "correct": pa.array(mistakes == 0, mask=unlabelled),
        "entities": entities,
        "gold_entities": gold_entities,
        "f1": pa.array(1 - mistakes / np.maximum(2 * right + mistakes, 1), mask=unlabelled),
        "true_positives": pa.array(right, pa.int32(), mask=unlabelled),
        "false_positives": pa.array(wrong, pa.int32(), mask=unlabelled),
        "false_negatives": pa.array(missed, pa.int32(), mask=unlabelled),
    }


def _shown(column: pa.ListArray) -> pa.StringArray:
    """Write each row's entities as "[PER Ada Lovelace] [LOC London]"."""
    items = column.flatten()
    each = pc.binary_join_element_wise("[", items.field("type"), " ", items.field("text"), "]", "")
    return pc.binary_join(pa.ListArray.from_arrays(offsets_of(list_lengths(column)), each, mask=column.is_null()), " ")


def _numbers(values: pa.Array) -> Ints:
    return np.asarray(values.cast(pa.int64()).to_numpy())

"""An example, and the protocol for making examples of records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from spscore.data.labels import LabelReading
from spscore.data.table import Record


@dataclass(frozen=True, slots=True)
class Content:
    """What a layout finds in a record."""

    texts: tuple[str, ...]
    group: tuple[str, ...]
    """The texts that related examples share, such as the premise."""
    gold: tuple[str, ...] | None
    """The predictions that count as correct; None where unlabelled."""
    id: str | None


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    line: int
    texts: tuple[str, ...]
    gold: tuple[str, ...] | None
    content_hash: int
    group_hash: int
    kept: tuple[str | None, ...]


class Layout(Protocol):
    @property
    def roles(self) -> dict[str, str | None]:
        """The column that was chosen for each role."""

    def contents(self, record: Record) -> Iterator[Content]:
        """Raises `RowError` where the record is faulty."""

    def conclude(self) -> LabelReading:
        """Called once every record has been seen."""

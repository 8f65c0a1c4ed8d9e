"""An example, and the protocol for making one of a record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from spscore.data.labels.matching import LabelReading
from spscore.store.hashes import text_hash


@dataclass(frozen=True, slots=True)
class Content:
    """What a layout finds in a record."""

    texts: tuple[str, ...]
    """One text or two; or a question, then its passages or its options."""
    group: tuple[str, ...]
    """The texts that related examples share, such as the premise."""
    gold: tuple[str, ...] | None
    """The predictions that count as correct; None where unlabelled."""
    options: tuple[str, ...] = ()
    """What each of a question's options is called."""
    answer_starts: tuple[int, ...] = ()
    """Where the file says that gold answers begin in the passage. Only training looks at it."""


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    line: int
    texts: tuple[str, ...]
    gold: tuple[str, ...] | None
    options: tuple[str, ...]
    content_hash: int
    group_hash: int
    kept: tuple[str | None, ...]
    answer_starts: tuple[int, ...] = ()

    @property
    def row_hash(self) -> int:
        """Of its texts and its label."""
        return text_hash([str(self.content_hash), *(self.gold or ())])


class Layout(Protocol):
    @property
    def roles(self) -> Mapping[str, str | None]:
        """The column that was chosen for each role, "id" among them."""

    def content(self, cells: Mapping[str, object]) -> Content:
        """Raises `RowError` where the record is faulty."""

    def conclude(self) -> LabelReading:
        """Called once every record has been seen."""

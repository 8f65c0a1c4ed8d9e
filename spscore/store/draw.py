"""How a sheet's rows were drawn, as one line of text.

Every row of the sheet holds the line, so it survives sorting, filtering and saving in another format. With the pool,
it gives each row's chance of being drawn, and which rows were.
"""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from spscore.store.hashes import record_hash

FORMAT_VERSION = 1
DRAW_COLUMN = "spscore_draw"
SAMPLE, AUDIT = "sample", "audit"
"""A sample sets a threshold. An audit is a review queue, with some of the answered rows."""

_LINE = re.compile(
    r"v1 (?P<kind>sample|audit) seed=(?P<seed>\d+) by=(?P<method>\S+) rows=(?P<rows>\w+) scores=(?P<scores>\w+) "
    r"favoured=(?P<favoured>\w+) rounds=(?P<rounds>\S+) check=(?P<check>\w+)"
)


@dataclass(frozen=True)
class Round:
    """A row is drawn if its random key, from 0 to 1, is below its rate."""

    share: float
    """In a sample, this share of the rows is favoured: the most confident. An audit favours the rows to review."""
    favoured_rate: float
    other_rate: float


@dataclass(frozen=True, kw_only=True)
class Draw:
    kind: str
    seed: int
    method: str
    rows: str
    """A hash of the pool's ids and texts."""
    scores: str
    """A hash of the ids in the more confident half of the pool, which tells pools without texts apart."""
    favoured: str
    """A hash of the ids that the first round favoured."""
    rounds: tuple[Round, ...]

    @property
    def text(self) -> str:
        rounds = "+".join(f"{one.share!r}:{one.favoured_rate!r}:{one.other_rate!r}" for one in self.rounds)
        line = (
            f"v{FORMAT_VERSION} {self.kind} seed={self.seed} by={quote(self.method, safe='')} rows={self.rows} "
            f"scores={self.scores} favoured={self.favoured} rounds={rounds}"
        )
        return f"{line} check={_check_of(line)}"

    def up_to(self, rounds: int) -> "Draw":
        """Return the draw as it was after this many rounds."""
        return replace(self, rounds=self.rounds[:rounds])


def _check_of(line: str) -> str:
    """The last character is no digit, since a spreadsheet counts those up when a cell is dragged down."""
    return f"{record_hash(line.casefold())[:6]}x"


def draw_in(text: str) -> Draw:
    """Read a line that `Draw.text` gave. Raise `ValueError`, with the cause, for any other."""
    line = " ".join(text.split())
    if (version := re.match(r"v(\d+) ", line)) and int(version[1]) > FORMAT_VERSION:
        raise ValueError(f"has format version {version[1]}, which only a newer spscore reads")
    found = _LINE.fullmatch(line)
    if not found or found["check"] != _check_of(line.rpartition(" ")[0]):
        raise ValueError("was changed since spscore wrote it")
    return Draw(
        kind=found["kind"],
        seed=int(found["seed"]),
        method=unquote(found["method"]),
        rows=found["rows"],
        scores=found["scores"],
        favoured=found["favoured"],
        rounds=tuple(Round(*map(float, one.split(":"))) for one in found["rounds"].split("+")),
    )

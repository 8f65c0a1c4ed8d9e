"""Finding columns by their usual names, in any case and with any punctuation, and computing further ones."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from spscore.data.cells import MISSING, RowError, structured
from spscore.data.options import column_names
from spscore.data.table import Block, Table, column_of
from spscore.errors import InputError, listed, quoted

log = logging.getLogger(__name__)


HeaderScore = Callable[[Sequence[str]], int]
"""Counts how many of the wanted column names a row holds."""
Ranks = Sequence[Collection[str]]
"""Usual names, best rank first. Names of one rank are equally good."""

ID: Ranks = (
    ("id",),
    ("uid", "uuid", "guid", "pairid", "exampleid", "rowid", "ticketid", "questionid", "qid"),
    ("idx", "index", "sampleindex"),
)
PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("1string", "2string"),
    ("s1", "s2"),
    ("q1", "q2"),
    ("text", "textpair"),
    ("text", "text2"),
    ("text", "hypothesis"),
    ("sentence", "sentence2"),
    ("question", "sentence"),
)
TEXT: Ranks = (
    ("text", "sentence"),
    ("review", "reviewtext", "utterance", "tweet", "message", "content", "body", "comment", "document", "input"),
    ("query", "question", "description"),
)
LABEL: Ranks = (
    ("goldlabel",),
    ("label", "labels"),
    ("class", "category", "sentiment", "intent", "target", "gold", "polarity", "isduplicate", "quality"),
    ("labeltext", "labelname"),
)
QUESTION: Ranks = (("question",), ("query", "questiontext"))
CONTEXT: Ranks = (
    ("context", "contexts", "ctxs", "passage", "passages"),
    ("paragraph", "paragraphs", "document", "documents", "docs", "article", "story"),
)


def names_in(ranks: Ranks) -> list[str]:
    return [name for rank in ranks for name in rank]


def plain(name: str) -> str:
    """Return a name in lower case with only its letters and digits: "Gold Label" becomes "goldlabel"."""
    return "".join(filter(str.isalnum, name.casefold()))


_plain_key = lru_cache(maxsize=1024)(plain)
"""The same few keys come in every row of a log."""


def header_score(layouts: Iterable[Iterable[Iterable[str]]], given: Mapping[str, str]) -> HeaderScore | None:
    """Return a function that counts how many roles a row has a column name for, in the layout that fits it best.

    Return None if the columns were given by number, which means that the file has no header.
    """
    asked = list(filter(None, column_names(given)))
    if asked and all(name.isdigit() and len(name) < 3 for name in asked):
        return None
    usual = [[set(names) for names in roles] for roles in layouts]
    # A name may be a path into a column, as in data.text.
    named = {plain(part) or part for name in [*asked, *given.values()] for part in (name, re.split(r"[.\[]", name)[0])}
    named.discard("")

    def score(cells: Sequence[str]) -> int:
        names = {plain(cell) or cell.strip() for cell in cells if len(cell) < 200}
        return 10 * len(names & named) + max(sum(not names.isdisjoint(role) for role in roles) for roles in usual)

    return score


class Columns:
    """Chooses a column for each role: the one that --columns names, or else the one with the best usual name."""

    def __init__(self, table: Table, given: Mapping[str, str], roles: Sequence[str]) -> None:
        self.table = table
        if unknown := sorted(given.keys() - set(roles)):
            raise InputError(f"--columns: {quoted(unknown[0])} is not one of the roles here: {listed(roles)}.")
        found = iter(find_columns(table, list(filter(None, given.values())), "--columns"))
        self.given = {role: next(found) if name else None for role, name in given.items()}
        self.free = [name for name in table.columns if name not in self.given.values()]
        self._plain = list(map(plain, self.free))

    def choose(self, role: str, ranks: Ranks) -> str | None:
        if role in self.given:
            return self.given[role]
        found = self.candidates(ranks)
        if len(found) > 1:
            raise self.ambiguous(role, found)
        return found[0] if found else None

    def choose_gold(self, role: str, ranks: Ranks, inputs: Iterable[str | None], ignore: bool) -> str | None:
        """Like `choose`, but if there is no such column, name those that may hold it under an unusual name."""
        if ignore:
            return None
        column = self.choose(role, ranks)
        used = {*inputs, self.choose_id()}
        unused = [name for name in self.free if name and name not in used]
        if column is None and role not in self.given and unused:
            log.info(
                "%s: no %s column was found, so there will be no AUC.\n"
                "If it is one of %s, name it with --columns %s=NAME.",
                *(self.table.name, role, listed(unused), role),
            )
        return column

    def choose_id(self) -> str | None:
        """Take the first of equally good id columns, because an id changes no number."""
        return self.given.get("id", next(iter(self.candidates(ID)), None))

    def require(self, role: str, ranks: Ranks) -> str:
        column = self.choose(role, ranks)
        if column is None:
            raise self.missing(role, f"{role}=NAME")
        return column

    def candidates(self, ranks: Ranks) -> list[str]:
        return next(filter(None, map(self.called, ranks)), [])

    def called(self, names: Collection[str]) -> list[str]:
        """Return the free columns that have one of the plain `names`."""
        return [column for column, name in zip(self.free, self._plain, strict=True) if name in names]

    def has(self, ranks: Ranks) -> bool:
        return bool(self.candidates(ranks))

    def ambiguous(self, role: str, found: Sequence[str], flag: str = "") -> InputError:
        remedy = f"Choose with --columns {flag or f'{role}=NAME'}." if len(set(found)) > 1 else "Rename one."
        return InputError(
            f"{self.table.name}: the {role} could equally be {' or '.join(map(quoted, found[:6]))}.\n{remedy}"
        )

    def missing(self, what: str, flag: str, numbers: str = "") -> InputError:
        """`numbers` is a flag that would read the file if it has no header."""
        return InputError(
            f"{self.table.name}: no column for the {what} among: {listed(filter(None, self.table.columns), 20)}.\n"
            + (
                f"If the file has no header, use {numbers}\nOtherwise name the columns with --columns {flag}."
                if numbers
                else f"Name it with --columns {flag}, or by number if the file has no header."
            )
        )


def find_columns(table: Table, names: Sequence[str], flag: str) -> list[str]:
    """Return the column that each name stands for: the one spelt just so, or else the one spelt alike."""
    exact, alike = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for column in table.columns if names else ():
        exact[column].append(column)
        alike[plain(column)].append(column)
    alike.pop("", None)
    found = [exact[name] or alike[plain(name)] for name in names]
    for name, columns in zip(names, found, strict=True):
        if len(columns) != 1:
            problem = "has more than one column" if columns else "has no column"
            remedy = f"\nRename one, or name other columns with {flag}." if columns else ""
            raise InputError(
                f"{table.name}: {problem} {quoted(name)} ({flag}). It has: {listed(table.columns, 20)}.{remedy}"
            )
    return [columns[0] for columns in found]


@dataclass(frozen=True)
class Derived:
    sources: tuple[str, ...]
    compute: Callable[..., object]
    """Takes a row's cell of each source, and returns the new cell."""


def with_derived(table: Table, derived: Mapping[str, Derived]) -> Table:
    """Return `table` with more columns, each computed only when it is read."""

    def blocks(names: Sequence[str]) -> Iterator[Block]:
        sources = (source for name in names for source in (derived[name].sources if name in derived else [name]))
        for block in table.blocks(tuple(dict.fromkeys(sources))):
            computed = {
                name: column_of(list(map(derived[name].compute, *map(block.cells, derived[name].sources))))
                for name in names
                if name in derived
            }
            yield replace(block, columns={**block.columns, **computed})

    return replace(table, columns=(*table.columns, *derived), blocks=blocks) if derived else table


def field(column: str, *steps: str) -> Derived:
    """Return the column of what lies at `steps` inside each cell of `column`."""
    return Derived((column,), partial(value_at, steps=steps))


def value_at(cell: object, steps: Sequence[str]) -> object:
    """Follow keys and list positions into a cell. Return `MISSING` if they lead nowhere."""
    if not steps:
        return cell
    if type(cell) is dict and len(steps) == 1 and steps[0] in cell:
        return cell[steps[0]]
    cell = parsed(cell)
    if isinstance(cell, list) and re.fullmatch("[0-9]{1,9}", steps[0]) and int(steps[0]) < len(cell):
        return value_at(cell[int(steps[0])], steps[1:])
    if isinstance(cell, Mapping):
        # A key may itself hold dots.
        for end in range(len(steps), 0, -1):
            if (key := ".".join(steps[:end])) in cell:
                return value_at(cell[key], steps[end:])
        wanted = _plain_key(steps[0])
        alike = [key for key in cell if _plain_key(str(key)) == wanted]
        if len(alike) == 1:
            return value_at(cell[alike[0]], steps[1:])
    return MISSING


def parsed(cell: object) -> object:
    """Return the list or object that a cell holds or spells out, and any other cell as it is."""
    try:
        return structured(cell, "")
    except RowError:
        return cell


def with_nested_fields(table: Table, names: Iterable[str]) -> Table:
    """Add a column for each of `names` that is a path into a column, as in `data.text` or `turns[0].text`."""
    present = set(table.columns)
    paths = [name for name in names if ("." in name or "[" in name) and name not in present]
    alike = {plain(column): column for column in table.columns} if paths else {}
    derived = {}
    for path in paths:
        steps = re.sub(r"\[([0-9]+)\]", r".\1", path).split(".")
        for end in range(len(steps) - 1, 0, -1):
            root = ".".join(steps[:end])
            if column := root if root in present else alike.get(plain(root)):
                derived[path] = field(column, *steps[end:])
                break
    trial = with_derived(table, derived)
    for path in list(derived):
        if not any(path in cells for cells in trial.rows([path])):
            if plain(path) not in alike:
                raise InputError(f"{table.name}: no row has the field {quoted(path)}.")
            del derived[path]
    return with_derived(table, derived)

"""Finding the column behind each of a prompt's fields."""

from collections.abc import Iterable, Mapping, Sequence

from spscore.data.cells import MISSING, required_text
from spscore.data.columns import CONTEXT, Columns, Ranks, find_columns, plain
from spscore.data.lists import structured
from spscore.data.table import Table
from spscore.data.unused_columns import warn_of_column
from spscore.errors import InputError, listed, quoted
from spscore.tasks.extractive_qa.layout import passages_of


def field_columns(
    table: Table, given: Mapping[str, str], fields: Sequence[str], roles: Mapping[str, Ranks]
) -> dict[str, str]:
    """A field is the column that --columns gives it, or the column of its name, or else a role's usual column."""
    named, found = set(map(plain, table.columns)), {}
    for field in fields:
        if field in roles and not given.get(field) and plain(field) not in named:
            found[field] = Columns(table, {}, ()).require(field, roles[field])
        else:
            flag = "--columns" if given.get(field) else "--prompt"
            (found[field],) = find_columns(table, [given.get(field) or field], flag)
    return found


def field_text(cells: Mapping[str, object], column: str) -> str:
    """Return a cell as it goes into a prompt. A column of several passages gives them as paragraphs."""
    cell = cells.get(column, MISSING)
    if any(plain(column) in names for names in CONTEXT):
        return "\n\n".join(passages_of(structured(cell, column), column))
    return required_text(cell, column)


def refuse_gold_in_prompt(gold: Iterable[str | None], columns: Iterable[str]) -> None:
    names = list(filter(None, gold))
    # A path such as answers.text[0] leads into the gold column.
    paths = tuple(name + separator for name in names for separator in ".[")
    if shown := [column for column in columns if column in names or column.startswith(paths)]:
        raise InputError(
            f"--prompt names {quoted(shown[0])}, which would show the model each row's gold answer.\n"
            "End the prompt where the answer would begin. If that column is not the gold answer, name the one that "
            "is with --columns label=NAME."
        )


def warn_of_texts_left_out(
    table: Table, given: Mapping[str, str], used: Iterable[str], roles: Mapping[str, Ranks]
) -> None:
    """Warn if the file has a column for one of `roles`, and the model is not given it."""
    columns, used = Columns(table, {}, ()), set(used)
    for role, ranks in roles.items():
        found = find_columns(table, [given[role]], "--columns") if given.get(role) else columns.candidates(ranks)
        if found and used.isdisjoint(found) and given.get(role) != "":
            warn_of_column(
                table,
                f"the model is not given the text in {listed(map(quoted, found))}.\n"
                f"To use it, put {{{found[0]}}} in --prompt. If it is not needed, say so with --columns {role}=",
            )

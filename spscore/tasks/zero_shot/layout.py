"""A classifier's file with one text, and the further columns that the prompt names."""

from collections.abc import Sequence
from dataclasses import replace

from spscore.data.block import Block
from spscore.data.columns import TEXT, Columns, find_columns
from spscore.data.fields import with_nested_fields
from spscore.data.labels.matching import LabelReading
from spscore.data.layout import Contents
from spscore.data.list_arrays import zip_columns
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.data.unused_columns import TEXTS, unused_texts, warn_of_column
from spscore.errors import InputError, listed, quoted
from spscore.tasks.classification.layout import ClassificationLayout


class ZeroShotLayout:
    """A row's texts are its own text, followed by its cell for each of the prompt's `fields`."""

    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]) -> None:
        if options.columns.get("text2"):
            raise InputError(
                "--columns: a zero-shot classifier reads one text, since its second is the prompt.\n"
                f"To use that column, put {{{options.columns['text2']}}} in --prompt."
            )
        table = with_nested_fields(table, fields)
        further = [field for field in fields if field != "text"]
        named = dict(zip(further, find_columns(table, further, "--prompt"), strict=True))
        given = Columns(table, options.columns, ("text", "text2", "label", "verdict", "id"))
        if (label := given.given.get("label")) in named.values():
            raise InputError(f"--prompt names {quoted(label)}, which would show the model each row's gold label.")
        # A column such as "category" or "target" is not the gold label if the prompt is about it.
        hidden = set(named.values()) - {*given.given.values(), *given.candidates(TEXT)}
        others = replace(table, columns=tuple(name for name in table.columns if name not in hidden))
        self._layout = ClassificationLayout(others, replace(options, columns={**options.columns, "text2": ""}), classes)
        self.table = replace(self._layout.table, columns=(*self._layout.table.columns, *hidden))
        text = self._layout.roles["text"] or ""
        self._texts = [text, *(named.get(field, text) for field in fields)]
        self.roles = self._layout.roles | {f"{{{field}}}": column for field, column in named.items()}
        used = {*self.roles.values(), *options.keep}
        if "text2" not in options.columns and (unused := unused_texts(given, [text], used, TEXTS, any_long=True)):
            warn_of_column(
                table,
                f"the model is given {quoted(text)}, and not the text in {listed(map(quoted, unused))}.\n"
                f"To use it, put {{{unused[0]}}} in --prompt. If it is not needed, say so with --columns text2=",
            )

    def read(self, block: Block) -> Contents:
        return {**self._layout.read(block), "texts": zip_columns(list(map(block.texts, self._texts)), len(block))}

    def conclude(self) -> LabelReading:
        return self._layout.conclude()

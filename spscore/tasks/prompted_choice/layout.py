"""A multiple-choice file or a classifier's file, read as the fields of a prompt."""

import string
from collections.abc import Mapping, Sequence
from dataclasses import replace

from spscore.data.block import Block
from spscore.data.cells import RowError
from spscore.data.columns import LABEL, TEXT, Columns
from spscore.data.fields import parsed, with_nested_fields
from spscore.data.labels.matching import LabelReading
from spscore.data.layout import Content, Contents
from spscore.data.list_arrays import zip_columns
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.data.unused_columns import TEXTS, unused_texts, warn_of_column
from spscore.errors import InputError, listed, quoted
from spscore.tasks.classification.exports import unpack_export
from spscore.tasks.classification.layout import ClassificationLayout, text_columns
from spscore.tasks.multiple_choice.layout import CONTEXT, QUESTION, MultipleChoiceLayout
from spscore.tasks.prompted.fields import field_columns, field_text, refuse_gold_in_prompt, warn_of_texts_left_out


class PromptedChoiceLayout(MultipleChoiceLayout):
    """A row's texts are its value for each of the prompt's `fields`, followed by its options."""

    def __init__(self, table: Table, options: ReadOptions, fields: Sequence[str]) -> None:
        self.table, self._fields, given = with_nested_fields(table, fields), fields, options.columns
        further = [field for field in fields if field not in ("question", "choices")]
        self._named = field_columns(self.table, given, further, {"context": CONTEXT, "text": TEXT})
        roles = {role: name for role, name in given.items() if role not in further} | {"context": ""}
        if "question" not in (*fields, *roles) and further and not Columns(self.table, {}, ()).has(QUESTION):
            roles["question"] = self._named[further[-1]]
        super().__init__(self.table, replace(options, columns=roles))
        stems = map(parsed, self.table.sample([self._question])[self._question])
        if not (self._choices or self._options or any(isinstance(stem, Mapping) for stem in stems)):
            raise InputError(
                f"{table.name}: has no column of options.\nIf all rows choose from the same ones, give them with "
                "--labels. Otherwise name their column with --columns choices=NAME, or several with choices=NAME+NAME."
            )
        refuse_gold_in_prompt([self._label], self._named.values())
        self.roles |= {f"{{{field}}}": column for field, column in self._named.items()}
        used = [*self._named.values(), *([self._question] if "question" in fields else [])]
        warn_of_texts_left_out(self.table, given, used, {"context": CONTEXT, "question": QUESTION})

    def _content(self, cells: Mapping[str, object]) -> Content:
        content = super()._content(cells)
        stem, *options = content.texts
        values = {
            field: stem if column == self._question else field_text(cells, column)
            for field, column in self._named.items()
        }
        values |= {"question": stem, "choices": "\n".join(map("{}. {}".format, self._marks(len(options)), options))}
        texts = (*(values[field] for field in self._fields), *options)
        return content._replace(texts=texts, group=(values.get("context") or stem,))

    def _marks(self, count: int) -> Sequence[str]:
        """Return what `{choices}` writes before each of `count` options."""
        return string.ascii_uppercase if count <= 26 else [str(number) for number in range(1, count + 1)]


class LetteredChoiceLayout(PromptedChoiceLayout):
    """A multiple-choice file for a classifier. Each label, such as B, stands for the option at its place."""

    def __init__(self, table: Table, options: ReadOptions, fields: Sequence[str], labels: tuple[str, ...]) -> None:
        super().__init__(table, options, fields)
        self._letters = labels

    def _marks(self, count: int) -> Sequence[str]:
        if count > len(self._letters):
            raise RowError(f"the question has {count} options, and --labels has only {len(self._letters)} labels.")
        return self._letters

    def _content(self, cells: Mapping[str, object]) -> Content:
        content = super()._content(cells)
        letters = dict(zip(content.options, self._letters, strict=False))
        if content.gold and len(content.gold) > 1:
            raise RowError("several options are right, and a classifier has one gold label.\nLeave out --labels.")
        if content.gold and content.gold[0] not in letters and content.gold[0] in self._letters:
            raise RowError(f"{quoted(content.gold[0])} is both in --out-of-scope and in --labels.")
        gold = content.gold and tuple(letters.get(name, name) for name in content.gold)
        return Content(content.texts[: len(self._fields)], content.group, gold)


class PromptedClassesLayout:
    """A row's texts are its cell for each of the prompt's `fields`."""

    def __init__(self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]) -> None:
        table, given = with_nested_fields(table, fields), options.columns
        further = [field for field in fields if field not in ("text", "text2")]
        named, roles = field_columns(table, given, further, {}), {r: n for r, n in given.items() if r not in further}
        columns = Columns(unpack_export(table)[0], roles, ("text", "text2", "label", "verdict", "id"))
        if len(further) < len(fields):
            named |= zip(("text", "text2"), text_columns(columns, needs_pair="text2" in fields), strict=False)
        self._texts = [named[field] for field in fields]
        # A column such as "category" is not the gold label if the prompt is about it. One called "label" always is.
        gold = [columns.given["label"]] if "label" in roles else columns.candidates(LABEL[:2])
        refuse_gold_in_prompt([] if options.ignore_gold else gold, self._texts)
        hidden = [name for name in dict.fromkeys(self._texts) if name in table.columns and name != self._texts[0]]
        others = replace(table, columns=tuple(name for name in table.columns if name not in hidden))
        one_text = replace(options, columns={**roles, "text": self._texts[0], "text2": ""})
        self._layout = ClassificationLayout(others, one_text, classes)
        self.table = replace(self._layout.table, columns=(*self._layout.table.columns, *hidden))
        self.roles = self._layout.roles | {f"{{{field}}}": named[field] for field in fields if field != "text"}
        used = {*self.roles.values(), *options.keep}
        if given.get("text2") != "" and (unused := unused_texts(columns, self._texts, used, TEXTS, any_long=True)):
            warn_of_column(
                table,
                f"the model is not given the text in {listed(map(quoted, unused))}.\n"
                f"To use it, put {{{unused[0]}}} in --prompt. If it is not needed, say so with --columns text2=",
            )

    def read(self, block: Block) -> Contents:
        return {**self._layout.read(block), "texts": zip_columns(list(map(block.texts, self._texts)), len(block))}

    def conclude(self) -> LabelReading:
        return self._layout.conclude()

"""Files read as the fields of a prompt: a multiple-choice file, a classifier's, or questions with their answers."""

import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from spscore.data.cells import MISSING, RowError, cell_text, required_text, structured
from spscore.data.columns import (
    CONTEXT,
    LABEL,
    QUESTION,
    TEXT,
    Columns,
    Ranks,
    find_columns,
    parsed,
    plain,
    with_nested_fields,
)
from spscore.data.dataset import Content, Contents
from spscore.data.labels.gold import GoldPolicy, LabelReading
from spscore.data.list_arrays import zip_columns
from spscore.data.options import ReadOptions
from spscore.data.score_columns import ALIASES
from spscore.data.table import Block, Table
from spscore.data.unused_columns import TEXTS, unused_texts, warn_of_column
from spscore.errors import InputError, listed, quoted
from spscore.tasks.classification.annotations import unpack_export
from spscore.tasks.classification.layout import ClassificationLayout, text_columns
from spscore.tasks.extractive_qa.layout import ANSWERS, IMPOSSIBLE, ExtractiveLayout, passages_of
from spscore.tasks.multiple_choice import layout as choice
from spscore.tasks.multiple_choice.layout import MultipleChoiceLayout

TARGETS: Ranks = (
    ("target", "targets", "reference", "references", "groundtruth", "gold", "expected", "expectedoutput"),
    ("output", "completion", "response"),
)
LABELS: Ranks = (("goldlabel",), ("label", "labels"))
ROLES = {"question": QUESTION, "context": CONTEXT, "text": TEXT}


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


class PromptedChoiceLayout(MultipleChoiceLayout):
    """A row's texts are its value for each of the prompt's `fields`, followed by its options."""

    def __init__(self, table: Table, options: ReadOptions, fields: Sequence[str]) -> None:
        self.table, self._fields, given = with_nested_fields(table, fields), fields, options.columns
        further = [field for field in fields if field not in ("question", "choices")]
        self._named = field_columns(self.table, given, further, {"context": choice.CONTEXT, "text": TEXT})
        roles = {role: name for role, name in given.items() if role not in further} | {"context": ""}
        if "question" not in (*fields, *roles) and further and not Columns(self.table, {}, ()).has(choice.QUESTION):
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
        warn_of_texts_left_out(self.table, given, used, {"context": choice.CONTEXT, "question": choice.QUESTION})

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


class GenerationLayout(ExtractiveLayout):
    """A row's texts are its value for each of the prompt's `fields`. Its answers are read as for extractive QA."""

    def __init__(self, table: Table, options: ReadOptions, fields: Sequence[str]) -> None:
        if options.out_of_scope:
            raise InputError("--out-of-scope is for labels, and this model generates its answers.")
        self.table = table = with_nested_fields(table, fields)
        given = {"answers" if role == "label" else role: name for role, name in options.columns.items()}
        Columns(table, given, tuple(dict.fromkeys([*fields, *ROLES, "answers", "label", "id"])))
        self._named, self._file = field_columns(table, given, fields, ROLES), table.name
        # A column such as "response" is not the gold answer if the prompt is about it. One called "answer" always is.
        inputs, usual = list(self._named.values()), Columns(table, {}, ()).candidates(ANSWERS)
        if "answers" not in given and not options.ignore_gold:
            refuse_gold_in_prompt(usual, inputs)
        roles = {role: name for role, name in given.items() if role in ("answers", "id")}
        others = tuple(name for name in table.columns if name not in inputs or name in roles.values())
        columns = Columns(replace(table, columns=others), roles, ("answers", "id"))
        self._answers = columns.choose_gold("answers", (*ANSWERS, *TARGETS, *LABELS), inputs, options.ignore_gold)
        refuse_gold_in_prompt([self._answers], inputs)
        self._impossible, self._aliases = (
            next(iter(columns.candidates(ranks)), None) if self._answers else None for ranks in (IMPOSSIBLE, ALIASES)
        )
        self._policy = GoldPolicy(options, table.class_names.get(self._answers or "", ()))
        self._is_label = self._answers in Columns(table, {}, ()).candidates(LABELS)
        self.roles = {f"{{{field}}}": column for field, column in self._named.items()}
        self.roles |= {"answers": self._answers, "aliases": self._aliases, "unanswerable": self._impossible}
        self.roles["id"] = columns.choose_id()
        warn_of_texts_left_out(table, given, inputs, {"question": QUESTION, "context": CONTEXT})
        self._passages = [name for name in Columns(table, {}, ()).candidates(CONTEXT) if name in inputs]

    def _content(self, cells: Mapping[str, object]) -> Content:
        texts = {column: field_text(cells, column) for column in self._named.values()}
        values = tuple(texts[column] for column in self._named.values())
        return Content(
            values, tuple(map(texts.__getitem__, self._passages)) or values, self._all_answers(cells, values)
        )

    def _all_answers(self, cells: Mapping[str, object], texts: tuple[str, ...]) -> tuple[str, ...] | None:
        if self._answers is None:
            return None
        cell, aliases = cells.get(self._answers), parsed(cells.get(self._aliases or ""))
        if isinstance(answer := parsed(cell), Mapping) and "value" in answer:
            cell, aliases = answer["value"], parsed(answer.get("aliases"))
        # A column that is called a label has a classifier's marks, such as -1.
        text = cell_text(cell) or ""
        if self._is_label and not self._policy.is_mapped(text) and self._policy.is_unlabelled(text):
            return None
        if (gold := self._gold({**cells, self._answers: cell}, texts)) is None:
            return None
        others = map(cell_text, aliases if isinstance(aliases, list) else [aliases])
        return tuple(dict.fromkeys([*gold, *filter(None, others)]))

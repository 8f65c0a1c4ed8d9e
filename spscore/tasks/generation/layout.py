"""The fields of a prompt, and the answers that count as right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from spscore.data.cells import cell_text
from spscore.data.columns import CONTEXT, QUESTION, TEXT, Columns, Ranks
from spscore.data.fields import parsed, with_nested_fields
from spscore.data.labels.rules import LabelRules, means_unlabelled
from spscore.data.layout import Content
from spscore.data.options import ReadOptions
from spscore.data.score_columns import ALIASES
from spscore.data.table import Table
from spscore.errors import InputError
from spscore.tasks.extractive_qa.layout import ANSWERS, IMPOSSIBLE, ExtractiveLayout
from spscore.tasks.prompted.fields import field_columns, field_text, refuse_gold_in_prompt, warn_of_texts_left_out

TARGETS: Ranks = (
    ("target", "targets", "reference", "references", "groundtruth", "gold", "expected", "expectedoutput"),
    ("output", "completion", "response"),
)
LABELS: Ranks = (("goldlabel",), ("label", "labels"))
ROLES = {"question": QUESTION, "context": CONTEXT, "text": TEXT}


class GenerationLayout(ExtractiveLayout):
    """A row's texts are its value for each of the prompt's `fields`. Its answers are read as for extractive QA."""

    def __init__(self, table: Table, options: ReadOptions, fields: Sequence[str]) -> None:
        if options.out_of_scope:
            raise InputError("--out-of-scope is for labels, and this model generates its answers.")
        self.table = table = with_nested_fields(table, fields)
        given = {"answers" if role == "label" else role: name for role, name in options.columns.items()}
        Columns(table, given, tuple(dict.fromkeys([*fields, *ROLES, "answers", "label", "id"])))
        self._named, self._file, self._markers = field_columns(table, given, fields, ROLES), table.name, set()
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
        self._rules = LabelRules(options, table.class_names.get(self._answers or "", ()))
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
        text = cell_text(cell) or ""
        if self._rules.is_mapped(text):
            gold: tuple[str, ...] | None = (text,)
        elif self._is_label and means_unlabelled(name := self._rules.name(text)):
            self._markers.update(filter(None, [name.strip()]))
            return None
        else:
            gold = self._gold({**cells, self._answers: cell}, texts)
        if not (gold := self._mapped(gold or ())):
            return None
        others = map(cell_text, aliases if isinstance(aliases, list) else [aliases])
        return tuple(dict.fromkeys([*gold, *filter(None, others)]))

    def _mapped(self, answers: tuple[str, ...]) -> tuple[str, ...]:
        """Apply --label-map and the file's class names. An answer that is mapped to nothing or to "-" is dropped."""
        rules = self._rules
        return tuple(
            rules.mapped(one) for one in answers if not rules.is_mapped(one) or rules.mapped(one) not in ("", "-")
        )

"""A question, its passages and its gold answers: Hugging Face's rows, HotpotQA, and retrieval output."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from spscore.data.block import Block
from spscore.data.cells import MISSING, cell_text, is_blank, required_text
from spscore.data.columns import CONTEXT, ID, QUESTION, Columns, Ranks, names_in
from spscore.data.labels.matching import LabelReading
from spscore.data.labels.synonyms import meaning
from spscore.data.layout import Content, Contents, read_by_row
from spscore.data.lists import structured, text_of
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import InputError

ANSWERS: Ranks = (("answers",), ("answer", "goldanswers", "goldanswer", "goldenanswers", "answertext"))
IMPOSSIBLE: Ranks = (("isimpossible", "unanswerable"),)
MARKS: Ranks = (("detectedanswers", "answerstart"),)
HEADER_ROLES = tuple(map(names_in, (QUESTION, CONTEXT, ANSWERS, ID)))
UNANSWERABLE = ("",)
_POSITION = re.compile(r"([0-9]{1,9})(\.0)?")
_SCORE = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")


class ExtractiveLayout:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        if options.label_map or options.out_of_scope:
            raise InputError("--label-map and --out-of-scope are for labels, and this model answers questions.")
        columns = Columns(table, options.columns, ("question", "context", "answers", "id"))
        self._question = columns.require("question", QUESTION)
        if not columns.choose("context", CONTEXT):
            raise columns.missing("passage, which an extractive model cuts its answer from,", "context=NAME")
        self._context = columns.require("context", CONTEXT)
        self._answers = columns.choose_gold("answers", ANSWERS, [self._question, self._context], options.ignore_gold)
        self._impossible = next(iter(columns.candidates(IMPOSSIBLE)), None) if self._answers else None
        self._marks = next(iter(columns.candidates(MARKS)), None) if self._answers else None
        self.roles = {
            "question": self._question,
            "context": self._context,
            "answers": self._answers,
            "unanswerable": self._impossible,
            "positions": self._marks,
            "id": columns.choose_id(),
        }

    def read(self, block: Block) -> Contents:
        return read_by_row(block, self._content)

    def _content(self, cells: Mapping[str, object]) -> Content:
        question = required_text(cells.get(self._question, MISSING), self._question)
        passages = _passages(structured(cells.get(self._context, MISSING), self._context), self._context) or ("",)
        return Content((question, *passages), tuple(sorted(passages)), self._gold(cells), (), self._starts(cells))

    def conclude(self) -> LabelReading:
        return LabelReading()

    def _starts(self, cells: Mapping[str, object]) -> tuple[int, ...]:
        if self._answers is None:
            return ()
        if self._marks:
            return tuple(_marked_starts(cells.get(self._marks)))
        answers = structured(cells.get(self._answers), self._answers)
        marked = (item for item in (answers if isinstance(answers, list) else [answers]) if isinstance(item, Mapping))
        return tuple(_marked_starts(list(marked)))

    def _gold(self, cells: Mapping[str, object]) -> tuple[str, ...] | None:
        if self._answers is None:
            return None
        impossible = meaning(cell_text(cells.get(self._impossible or "")) or "") if self._impossible else ""
        if impossible == "1":
            return UNANSWERABLE
        answers = structured(text_of(structured(cells.get(self._answers), self._answers), "text"), self._answers)
        if is_blank(answers):
            return None
        listed = answers if isinstance(answers, list) else [answers]
        texts = tuple(filter(str.strip, (required_text(text_of(answer, "text"), self._answers) for answer in listed)))
        # An answerable question with no answers is one whose answers are withheld.
        return tuple(dict.fromkeys(texts)) or (None if impossible == "0" else UNANSWERABLE)


def _marked_starts(marked: object) -> Iterator[int]:
    """Yield SQuAD's `answer_start` (an object of lists, a list of objects or a column) or MRQA's `char_spans`."""
    if isinstance(marked, Mapping):
        yield from _marked_starts(marked.get("answer_start", marked.get("char_spans")))
    elif isinstance(marked, list | tuple | np.ndarray):
        for item in marked:
            yield from _marked_starts(item[0] if isinstance(item, list) and item else item)
    elif number := _POSITION.fullmatch(cell_text(marked) or ""):
        yield int(number[1])


def _passages(context: object, column: str) -> tuple[str, ...]:
    if isinstance(context, Mapping):
        context = structured(text_of(context, "sentences", "text", "passage_text"), column)
    return tuple(_passage(item, column) for item in (context if isinstance(context, list) else [context]))


def _passage(item: object, column: str) -> str:
    item = text_of(item, "text", "content", "contents", "page_content", "passage", "passage_text", "sentences")
    parts = item if isinstance(item, str) else structured(item, column)
    if not isinstance(parts, list):
        return required_text(parts, column)
    # HotpotQA's own files pair each title with its sentences.
    if len(parts) == 2 and isinstance(structured(parts[1], column), list):
        return _passage(parts[1], column)
    # Retrievers pair each passage with its score.
    if len(parts) == 2 and _SCORE.fullmatch(cell_text(parts[1]) or ""):
        return required_text(parts[0], column)
    sentences = [required_text(part, column) for part in parts]
    # HotpotQA's sentences begin with the space that separates them.
    return "".join(s if i == 0 or s[:1].isspace() else f" {s}" for i, s in enumerate(sentences))

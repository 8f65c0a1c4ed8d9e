"""A question, its passages and its gold answers: Hugging Face's rows, SQuAD, MRQA, HotpotQA and retrieval output."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from spscore.data.cells import MISSING, cell_text, is_blank, listed_cell, required_text, structured, text_of
from spscore.data.columns import CONTEXT, ID, QUESTION, Columns, Ranks, names_in, plain
from spscore.data.dataset import Content, Contents, read_by_row
from spscore.data.labels.gold import NOTHING, GoldPolicy, LabelReading
from spscore.data.labels.synonyms import meaning
from spscore.data.offsets import CountedText, start_of
from spscore.data.options import ReadOptions
from spscore.data.table import BadRow, Block, Record, Records, Table, table_of, text_characters
from spscore.errors import InputError

ANSWERS: Ranks = (("answers",), ("answer", "goldanswers", "goldanswer", "goldenanswers", "answertext"))
IMPOSSIBLE: Ranks = (("isimpossible", "unanswerable"),)
MARKS: Ranks = (("detectedanswers", "answerstart"),)
HEADER_ROLES = tuple(map(names_in, (QUESTION, CONTEXT, ANSWERS, ID)))
_POSITION = re.compile(r"([0-9]{1,9})(\.0)?")
_SCORE = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")
NESTS = ("paragraphs", "qas")


class ExtractiveLayout:
    def __init__(self, table: Table, options: ReadOptions) -> None:
        if options.label_map or options.out_of_scope:
            raise InputError("--label-map and --out-of-scope are for labels, and this model answers questions.")
        columns = Columns(table, options.columns, ("question", "context", "answers", "id"))
        self._file, self._policy = table.name, GoldPolicy(options)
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
        passages = passages_of(structured(cells.get(self._context, MISSING), self._context), self._context) or ("",)
        gold, starts = self._gold(cells, passages), self._starts(cells)
        if gold and starts and not all(map(str.isascii, passages)):
            texts = list(map(CountedText, passages))
            starts = tuple(start_of(gold, start, texts) for start in starts)
        return Content((question, *passages), tuple(sorted(passages)), gold, (), starts)

    def conclude(self) -> LabelReading:
        self._policy.warn_of_marks(self._file, lambda _: "If those rows are unanswerable, write [] instead.", True)
        return LabelReading()

    def _starts(self, cells: Mapping[str, object]) -> tuple[int, ...]:
        if self._answers is None:
            return ()
        if self._marks:
            return tuple(_marked_starts(cells.get(self._marks)))
        answers = structured(cells.get(self._answers), self._answers)
        marked = (item for item in (answers if isinstance(answers, list) else [answers]) if isinstance(item, Mapping))
        return tuple(_marked_starts(list(marked)))

    def _gold(self, cells: Mapping[str, object], passages: tuple[str, ...]) -> tuple[str, ...] | None:
        if self._answers is None:
            return None
        impossible = meaning(cell_text(cells.get(self._impossible or "")) or "") if self._impossible else ""
        if impossible == "1":
            return NOTHING
        answers = structured(text_of(structured(cells.get(self._answers), self._answers), "text"), self._answers)
        if is_blank(answers):
            return None
        # A true answer such as "[sic]" is in the passage.
        if (
            isinstance(answers, str)
            and "[" in answers
            and "," in answers
            and not _occurs(answers.strip("[] "), passages)
        ):
            answers = listed_cell(answers, self._answers)
        items = answers if isinstance(answers, list) else [answers]
        texts = tuple(filter(str.strip, (required_text(text_of(answer, "text"), self._answers) for answer in items)))
        # An answerable question with no answers is one whose answers are withheld.
        if not texts:
            return None if impossible == "0" else NOTHING
        # An answer in a list, or one that is in the passage, is a true one even if it is "NaN".
        return self._policy.answers(texts, lambda answer: isinstance(answers, list) or _occurs(answer, passages))


def _occurs(answer: str, passages: tuple[str, ...]) -> bool:
    # A combining accent continues a word.
    pattern = re.compile(rf"(?<![\w\u0300-\u036f]){re.escape(answer.strip())}(?![\w\u0300-\u036f])", re.IGNORECASE)
    return any(map(pattern.search, passages))


def _marked_starts(marked: object) -> Iterator[int]:
    """Yield SQuAD's `answer_start` (an object of lists, a list of objects or a column) or MRQA's `char_spans`."""
    if isinstance(marked, Mapping):
        yield from _marked_starts(marked.get("answer_start", marked.get("char_spans")))
    elif isinstance(marked, list | tuple | np.ndarray):
        for item in marked:
            yield from _marked_starts(item[0] if isinstance(item, list) and item else item)
    elif number := _POSITION.fullmatch(cell_text(marked) or ""):
        yield int(number[1])


def passages_of(context: object, column: str) -> tuple[str, ...]:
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


def is_nested(table: Table) -> bool:
    if "paragraphs" not in table.columns:
        return "qas" in table.columns
    return not any(plain(name) == "question" for name in table.columns)


def flatten_questions(table: Table, limit: int | None) -> Table:
    def records() -> Records:
        for record in table.records(table.columns):
            if isinstance(record, BadRow):
                yield record
            elif record.cells.keys() != {"header"}:
                yield from _questions(record.line, record.cells, NESTS["paragraphs" not in record.cells :])

    return replace(table_of(table.name, records, table.unit, limit), class_names=table.class_names)


def _questions(line: int, cells: Mapping[str, object], nests: Sequence[str]) -> Records:
    if not nests:
        # MRQA's qid is the one that all its sets have, and that its scorer uses.
        yield Record(line, {**cells, "id": cells["qid"]} if "qid" in cells else cells, text_characters(cells))
        return
    items = cells.get(nests[0])
    if not isinstance(items, str):
        items = structured(items, nests[0])
    if not isinstance(items, list):
        yield BadRow(line, f'it has no list of "{nests[0]}".')
        return
    inherited = {name: value for name, value in cells.items() if name not in (nests[0], "id")}
    for item in items:
        if isinstance(item, Mapping):
            yield from _questions(line, {**inherited, **item}, nests[1:])
        else:
            yield BadRow(line, f'one of its "{nests[0]}" is not an object.')

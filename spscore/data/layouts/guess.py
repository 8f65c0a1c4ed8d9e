"""Which task a file looks made for, so that a model of another is not run on it."""

from itertools import islice

from spscore.data.columns import Columns
from spscore.data.layouts import classification, extractive_qa, multiple_choice
from spscore.data.layouts.nested_questions import is_nested
from spscore.data.table import Record, Table


def likely_task(table: Table) -> str | None:
    columns = Columns(table, {}, ())
    questions = columns.candidates(multiple_choice.QUESTION)
    if questions and (
        columns.candidates(multiple_choice.CHOICES)
        or multiple_choice.option_columns(columns.free)
        or _holds_choices(table, questions[0])
    ):
        return "multiple-choice"
    asks = columns.candidates(extractive_qa.QUESTION)
    answered = columns.candidates(extractive_qa.ANSWERS)
    labelled = columns.candidates(classification.LABEL)
    passages = columns.candidates(extractive_qa.CONTEXT)
    if is_nested(table) or (asks and passages and (answered or not labelled)) or (asks and answered and not labelled):
        return "question-answering"
    texts = [name for pair in classification.PAIRS for name in pair if name != "question"]
    if not passages and (labelled or not asks) and columns.candidates([texts, *classification.TEXT]):
        return "text-classification"
    return None


def _holds_choices(table: Table, column: str) -> bool:
    records = (record for record in table.records([column]) if isinstance(record, Record))
    return any(isinstance(cell := r.cells.get(column), dict) and "choices" in cell for r in islice(records, 1))

"""Opening a file whose layout is not yet known, and telling which task it looks made for."""

from contextlib import ExitStack
from itertools import islice

from spscore.data.columns import Columns, header_score
from spscore.data.formats.detect import open_table
from spscore.data.options import ReadOptions
from spscore.data.table import Record, Table
from spscore.errors import InputError
from spscore.external import layout as scores
from spscore.tasks.classification import layout as classification
from spscore.tasks.extractive_qa import layout as extractive_qa
from spscore.tasks.extractive_qa.nested_questions import is_nested
from spscore.tasks.multiple_choice import layout as multiple_choice


def open_any_table(data: object, options: ReadOptions, resources: ExitStack) -> Table:
    """Finds the header of whichever layout the file has."""
    layouts = [layout.HEADER_ROLES for layout in (classification, extractive_qa, multiple_choice, scores)]
    table = open_table(data, options, header_score(layouts, options.columns), resources)
    if not table.columns:
        raise InputError(f"{table.name}: has no rows.")
    return table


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

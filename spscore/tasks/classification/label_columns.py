"""Choosing among several columns that could hold the gold label, and warning where they disagree."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from spscore.data.cells import RowError, cell_text
from spscore.data.columns import LABEL, Columns, names_in, plain
from spscore.data.labels.advice import whole_number
from spscore.data.labels.label_cells import Votes, marks_of
from spscore.data.labels.matching import LabelMatcher
from spscore.data.labels.rules import means_unlabelled
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.data.unused_columns import warn_of_second_gold

MOST_PAIRS = 100_000

# Label Studio's flat exports name the label's column after the project's question.
_LABEL_STUDIO_COLUMNS = {"annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement", "id"}


def label_column(
    columns: Columns, texts: Sequence[str], questions: Sequence[str], options: ReadOptions, classes: tuple[str, ...]
) -> str | None:
    """`questions` are the columns of an annotation tool's answers."""
    if options.ignore_gold or "label" in columns.given:
        return None if options.ignore_gold else columns.given["label"]
    # Prodigy's choices stand in for its label column.
    if "accept.label" in questions:
        return "accept.label"
    usual = [name for name in questions if plain(name) in names_in(LABEL)]
    if not questions or len(usual) == 1:
        label = usual[0] if usual else _usual_column(columns, texts, options, classes)
        return label or columns.choose_gold("label", LABEL, texts, ignore=False)
    if own := [name for name in columns.candidates(LABEL) if any(q.endswith(f".{name}") for q in questions)]:
        return own[0]
    if len(questions) > 1:
        raise columns.ambiguous("label", questions)
    return questions[0]


def _usual_column(columns: Columns, texts: Sequence[str], options: ReadOptions, classes: tuple[str, ...]) -> str | None:
    if label := columns.choose("label", LABEL):
        return (_names_column(columns, options, classes) if classes else None) or label
    for name, cells in columns.table.sample(columns.called({"cats"})).items():
        if any((cell_text(cell) or "").startswith("{") for cell in cells):
            return name
    rest = [name for name in columns.free if name not in texts and plain(name) not in _LABEL_STUDIO_COLUMNS]
    if len(rest) == 1 and len(columns.called({"annotationid", "leadtime"})) == 2:
        knows = LabelMatcher(classes, options).is_named
        if not classes or any(knows(label) for label in every_label(columns.table, rest[0])):
            return rest[0]
    return None


def _names_column(columns: Columns, options: ReadOptions, classes: tuple[str, ...]) -> str | None:
    """Return a column that spells out a numbered label in the model's names, so that the numbers need no guess."""
    if any(whole_number(label) is not None for label in options.label_map):
        return None
    knows = LabelMatcher(classes, options).is_named
    for names, numbers in zip(columns.candidates(LABEL[-1:]), columns.candidates(LABEL[:-1]), strict=False):
        pairs = _label_pairs(columns.table, numbers, names)
        if all(whole_number(number) is not None for number, _ in pairs) and any(knows(name) for _, name in pairs):
            return names
    return None


def warn_of_disagreement(
    columns: Columns, label: str, others: Collection[str], class_of: Callable[[str], str | None]
) -> None:
    """Name each unused column that holds classes too, and gives some row another one than `label` does."""
    for other in others:
        pairs = _label_pairs(columns.table, label, other)
        classes = {pair: (class_of(pair[0]), class_of(pair[1])) for pair in pairs}
        comparable = Counter({pair: pairs[pair] for pair, (_, second) in classes.items() if second})
        # Numbers that stand for the names one to one are the same labels, whatever their order.
        is_numbering = all(whole_number(b) is not None and whole_number(a) is None for a, b in pairs) and (
            len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
        )
        differing = sum(count for pair, count in comparable.items() if len(set(classes[pair])) > 1)
        if differing and 2 * comparable.total() > pairs.total() and not is_numbering:
            warn_of_second_gold(columns.table, label, other, differing)


def every_label(table: Table, column: str) -> list[str]:
    """Return the different labels in a column, however its cells hold them."""
    return list(dict.fromkeys(label for (cell,) in _cells(table, [column]) for label in _labels_in(cell)))


def _label_pairs(table: Table, first: str, second: str) -> Counter[tuple[str, str]]:
    """Count the pairs of labels in the rows where each column has one."""
    pairs = Counter[tuple[str, str]]()
    for cells in _cells(table, [first, second]):
        a, b = (set(_labels_in(cell)) for cell in cells)
        if len(a) == len(b) == 1:
            pairs[a.pop(), b.pop()] += 1
        if len(pairs) > MOST_PAIRS:
            break
    return Counter({pair: count for pair, count in pairs.items() if not any(map(means_unlabelled, pair))})


def _labels_in(cell: object) -> Sequence[str]:
    text = cell_text(cell) or ""
    if not text.startswith(("[", "{")):
        return [text]
    try:
        return [label for vote in (cell if isinstance(cell, Votes) else [cell]) for label in marks_of(vote).chosen]
    except RowError:
        return []


def _cells(table: Table, columns: Sequence[str]) -> Iterator[tuple[object, ...]]:
    for block in table.survey(columns):
        yield from zip(*map(block.cells, columns), strict=True)

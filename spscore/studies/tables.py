"""A study's tables, as text, Markdown, LaTeX and CSV."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby

from spscore.estimators.catalog import TITLES
from spscore.render import formatting
from spscore.render.document import Document, Note, Table
from spscore.render.latex import to_latex
from spscore.render.markdown import to_markdown
from spscore.render.spreadsheet import to_csv
from spscore.studies.figures import Figure

SCOPES = {"all": "", "dropout": ", on the rows with dropout passes"}
LEGEND = (
    "AUC in points; lower is better. Brackets hold 95% intervals over the rows, and ± the standard deviation over "
    "seeds. ↓ is better than MaxProb beyond noise, and ↑ worse. A doubled arrow survives Holm's correction for its "
    "table."
)


def study_document(figures: Sequence[Figure]) -> Document:
    """Return each model's table of the settings' means."""
    return [*_tables(figures, by_set=False), Note(LEGEND)]


def study_markdown(figures: Sequence[Figure]) -> str:
    """The tables by set are too wide for a terminal or a paper, so only this file has them."""
    return to_markdown([Note(LEGEND), *_tables(figures, by_set=False), *_tables(figures, by_set=True)])


def study_latex(figures: Sequence[Figure]) -> str:
    return to_latex(study_document(figures))


def study_csv(figures: Sequence[Figure]) -> str:
    return to_csv([dict(_columns(figure)) for figure in figures])


def _columns(figure: Figure) -> Iterator[tuple[str, object]]:
    for name, value in asdict(figure).items():
        if name.endswith("_interval"):
            ends = (name.replace("interval", end) for end in ("low", "high"))
            yield from zip(ends, value or (None, None), strict=True)
        else:
            yield name, value


def _tables(figures: Sequence[Figure], by_set: bool) -> Iterator[Table]:
    for (model, scope), members in groupby(figures, lambda figure: (figure.model, figure.scope)):
        block = list(members)
        lines: dict[str, list[Figure]] = {}
        for figure in block:
            if (figure.set is not None) == by_set:
                lines.setdefault(figure.method, []).append(figure)
        title = model + SCOPES[scope] + (": by set, as the change from MaxProb's AUC" if by_set else "")
        yield _table(title, list(lines.values()), block, _change if by_set else _auc, with_cost=not by_set)


def _table(
    title: str,
    lines: Sequence[Sequence[Figure]],
    block: Sequence[Figure],
    cell: Callable[[Figure], str],
    with_cost: bool,
) -> Table:
    def row(name: str, cells: Iterator[str], cost: str = "") -> list[str]:
        return [name, *cells, cost] if with_cost else [name, *cells]

    def heading(figure: Figure) -> str:
        sets = {other.set for other in block if other.setting == figure.setting and other.set}
        mean = f"{figure.setting} mean" if len(sets) > 1 else figure.setting
        return f"{figure.set} ({figure.setting})" if figure.set else mean

    def name(line: Sequence[Figure]) -> str:
        return TITLES.get(line[0].method, line[0].method)

    first = lines[0]
    others = [line for line in lines if [f.accuracy for f in line] != [f.accuracy for f in first]]
    accuracies = {"Accuracy": first} | {f"Accuracy: {name(line)}": line for line in others}
    return Table(
        row("Method", map(heading, first), "Cost"),
        [row(name(line), map(cell, line), line[0].cost) for line in lines],
        footer=[
            *(row(label, (formatting.percent(f.accuracy) for f in line)) for label, line in accuracies.items()),
            row("Rows", (f"{figure.rows:,}" for figure in first)),
        ],
        caption=[title],
    )


def _auc(figure: Figure) -> str:
    if figure.seed_sd is None:
        return formatting.figure(figure.auc, figure.auc_interval) + _mark(figure)
    return f"{figure.auc:.2f} ± {figure.seed_sd:.2f}{_mark(figure)}"


def _change(figure: Figure) -> str:
    if figure.difference is None:
        return _auc(figure)
    return formatting.figure(figure.difference, figure.difference_interval, "+.2f").replace("-", "−") + _mark(figure)


def _mark(figure: Figure) -> str:
    arrow = "↓" if (figure.difference or 0) < 0 else "↑"
    return f" {arrow * 2 if figure.survives_holm else arrow}" if figure.beyond_noise else ""

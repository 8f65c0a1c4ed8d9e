"""A study's tables, as text, Markdown, LaTeX and CSV."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby

from spscore.escapes import for_latex, for_markdown, for_spreadsheet
from spscore.estimators.catalog import TITLES
from spscore.metrics import formatting
from spscore.studies.figures import Figure

SCOPES = {"all": "", "dropout": ", on the rows with dropout passes"}
LEGEND = (
    "AUC in points; lower is better. Brackets hold 95% intervals over the rows, and ± the standard deviation over "
    "seeds. ↓ is better than MaxProb beyond noise, and ↑ worse. A doubled arrow survives Holm's correction for its "
    "table."
)
_LATEX_SIGNS = str.maketrans({"↓": r"$\downarrow$", "↑": r"$\uparrow$", "±": r"$\pm$", "−": "$-$"})


@dataclass(frozen=True)
class _Grid:
    title: str
    head: Sequence[str]
    methods: Sequence[Sequence[str]]
    foot: Sequence[Sequence[str]]

    @property
    def rows(self) -> list[Sequence[str]]:
        return [self.head, *self.methods, *self.foot]


def study_text(figures: Sequence[Figure]) -> str:
    tables = []
    for grid in _grids(figures, by_set=False):
        widths = [max(map(len, column)) for column in zip(*grid.rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in grid.rows)
        tables.append("\n".join([grid.title, *lines]))
    return "\n\n".join([*tables, LEGEND])


def study_markdown(figures: Sequence[Figure]) -> str:
    # Names were checked to hold no brackets, and an interval's brackets do not make a link.
    def line(row: Sequence[str]) -> str:
        cells = (for_markdown(cell).replace("&#91;", "[").replace("&#93;", "]") for cell in row)
        return "| " + " | ".join(cells) + " |\n"

    tables = [
        f"## {for_markdown(grid.title)}\n\n"
        + "".join(map(line, [grid.head, ["---"] * len(grid.head), *grid.methods, *grid.foot]))
        for by_set in (False, True)
        for grid in _grids(figures, by_set)
    ]
    return "\n".join([LEGEND + "\n", *tables])


def study_latex(figures: Sequence[Figure]) -> str:
    def text(words: str) -> str:
        return for_latex(words).translate(_LATEX_SIGNS)

    def lines(rows: Sequence[Sequence[str]]) -> str:
        return "".join(" & ".join(map(text, row)) + " \\\\\n" for row in rows)

    tables = [
        f"\\begin{{table*}}\n\\centering\\small\n\\begin{{tabular}}{{{'l' * len(grid.head)}}}\n\\toprule\n"
        + "\\midrule\n".join(map(lines, ([grid.head], grid.methods, grid.foot)))
        + f"\\bottomrule\n\\end{{tabular}}\n\\caption{{{text(grid.title)}. {text(LEGEND)}}}\n\\end{{table*}}\n"
        for grid in _grids(figures, by_set=False)
    ]
    return "\n".join(["% Needs \\usepackage{booktabs}.", *tables])


def study_csv(figures: Sequence[Figure]) -> str:
    rows = [dict(_flat(figure)) for figure in figures]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _flat(figure: Figure) -> Iterator[tuple[str, object]]:
    for name, value in asdict(figure).items():
        cells = {name: value}
        if name.endswith("_interval"):
            ends = (name.replace("interval", end) for end in ("low", "high"))
            cells = dict(zip(ends, value or (None, None), strict=True))
        for column, cell in cells.items():
            yield column, f"{cell:.6g}" if isinstance(cell, float) else cell and for_spreadsheet(str(cell))


def _grids(figures: Sequence[Figure], by_set: bool) -> Iterator[_Grid]:
    for (model, scope), members in groupby(figures, lambda figure: (figure.model, figure.scope)):
        block = list(members)
        lines: dict[str, list[Figure]] = {}
        for figure in block:
            if (figure.set is not None) == by_set:
                lines.setdefault(figure.method, []).append(figure)
        title = model + SCOPES[scope] + (": by set, as the change from MaxProb's AUC" if by_set else "")
        yield _grid(title, list(lines.values()), block, _change if by_set else _auc, with_cost=not by_set)


def _grid(
    title: str,
    lines: Sequence[Sequence[Figure]],
    block: Sequence[Figure],
    cell: Callable[[Figure], str],
    with_cost: bool,
) -> _Grid:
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
    return _Grid(
        title,
        row("Method", map(heading, first), "Cost"),
        [row(name(line), map(cell, line), line[0].cost) for line in lines],
        [
            *(row(label, (formatting.percent(f.accuracy) for f in line)) for label, line in accuracies.items()),
            row("Rows", (f"{figure.rows:,}" for figure in first)),
        ],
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

"""`report`: one self-contained page, and its figures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from spscore.arguments import Names, PathLike, each, names
from spscore.calibration.dumps import Dumps, require_labelled, set_names
from spscore.data.columns import plain
from spscore.errors import InputError, listed, quoted, require_choice
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.cost import cost_of
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS, MeasureOptions
from spscore.metrics.result import Result, dump_of
from spscore.metrics.summary import summarise
from spscore.reporting import verdict
from spscore.reporting.breakdown import Breakdown
from spscore.reporting.page import render_page
from spscore.reporting.sets import ReportedSet
from spscore.scoring.options import TableOptions, table_options
from spscore.scoring.outputs import check_writable, refuse_overwriting
from spscore.store.atomic import write_bytes
from spscore.store.dump import Dump
from spscore.workflows.eval import estimated, measure_options


@dataclass(frozen=True)
class Report:
    verdict: tuple[str, ...]
    """The headline, then a sentence for each method."""
    out: str
    figures: tuple[str, ...]


def report(
    dump: Dumps | None = None,
    *,
    out: PathLike = "artifacts/report.html",
    ood: Dumps | None = None,
    adv: Dumps | None = None,
    by: Names | None = None,
    figures: PathLike | None = None,
    figure_format: str = "png",
    method: MethodArgument = None,
    heldout: Dumps | None = None,
    model: PathLike | None = None,
    loss: str | None = None,
    auc_rule: str | None = None,
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
    **options: Unpack[TableOptions],
) -> Report:
    """Writes the page to `out`, and each plot to the folder `figures` if that is given.

    Where `ood` or `adv` name sets, those in `dump` are the IID ones. Methods are chosen as in `eval`.
    """
    require_choice("--figure-format", figure_format, ("png", "svg"))
    if Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: name a file ending in .html.")
    tagged = {"" if ood is None and adv is None else "IID": dump, "OOD": ood, "ADV": adv}
    sources = [(setting, one) for setting, given in tagged.items() if given is not None for one in each(given, Result)]
    if not sources:
        raise InputError("name at least one dump.")
    inputs = [source for _, source in sources]
    refuse_overwriting([out], [*inputs, *each(heldout, Result)])
    dumps = list(
        map(require_labelled, estimated(inputs, methods_given(method), heldout, model, table_options(options)))
    )
    columns = _slicing_columns(dumps, names(by))
    check_writable(Path(out))

    sets = [
        _reported(name, setting, one, measure_options(one, loss, auc_rule, at_risk, at_coverage), own)
        for name, (setting, _), one, own in zip(set_names(dumps), sources, dumps, columns, strict=True)
    ]
    page, plots = render_page(sets)
    files = {} if figures is None else dict(zip(_file_names([plot.name for plot in plots]), plots, strict=True))
    paths = {Path(figures or "") / f"{name}.{figure_format}": plot for name, plot in files.items()}
    refuse_overwriting(list(paths), inputs)
    for path, plot in paths.items():
        write_bytes(path, plot.image(figure_format))
    write_bytes(Path(out), page.encode(errors="replace"))
    return Report((verdict.headline(sets), *verdict.findings(sets)), str(out), tuple(map(str, paths)))


def _reported(name: str, setting: str, dump: Dump, options: MeasureOptions, by: Sequence[str]) -> ReportedSet:
    result = summarise(dump, options)
    breakdown = Breakdown(dump_of(result))
    # An extracted answer is no label: nearly every one differs.
    has_labels = dump.has("prediction") and not dump.has("best_answers")
    return ReportedSet(
        name,
        setting,
        result,
        breakdown,
        _costs(dump),
        breakdown.slices("prediction", with_auc=False) if has_labels else None,
        {column: breakdown.slices(column, with_auc=True) for column in by},
    )


def _costs(dump: Dump) -> dict[str, str]:
    known = [] if dump.provenance.made_elsewhere else [name for name in dump.methods if name in ESTIMATORS]
    return {name: cost_of(ESTIMATORS[name], dump.provenance.conditions.samples or 0).in_words for name in known}


def _slicing_columns(dumps: Sequence[Dump], wanted: Sequence[str]) -> list[list[str]]:
    """For each dump, those of `wanted` that it has. Each must be in one dump at least."""
    offered = [[*dump.provenance.kept, *filter(dump.has, ("label", "prediction"))] for dump in dumps]
    everywhere = list(dict.fromkeys(column for columns in offered for column in columns))
    for name in wanted:
        if plain(name) not in map(plain, everywhere):
            raise InputError(
                f"--by: no dump has the column {quoted(name)}, only: {listed(everywhere)}.\n"
                "Score with --keep to carry it through."
            )
    return [[column for column in columns if plain(column) in map(plain, wanted)] for columns in offered]


def _file_names(plot_names: Sequence[str]) -> list[str]:
    """Safe on any file system, and distinct."""
    safe = [re.sub(r"[^\w.-]+", "_", name).lstrip(".")[:120] for name in plot_names]
    folded = [name.casefold() for name in safe]
    return [name if folded.count(name.casefold()) == 1 else f"{name}-{n}" for n, name in enumerate(safe, 1)]

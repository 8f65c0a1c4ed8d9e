"""`report`: one self-contained page, and its figures."""

from dataclasses import dataclass
from pathlib import Path

from spscore.calibration.decisions import threshold_given
from spscore.calibration.from_dumps import deploy_on
from spscore.data.options import ReadOptions
from spscore.errors import InputError
from spscore.estimators.methods import methods_given
from spscore.options.declaration import takes
from spscore.options.forms import each, each_given, names
from spscore.options.verbs import ReportOptions
from spscore.outputs.paths import check_writable
from spscore.outputs.replacing import protect_files
from spscore.render.result import Result
from spscore.reporting import verdict
from spscore.reporting.page import render_page
from spscore.reporting.plots import figure_paths
from spscore.reporting.sets import SetFigures, labelled_sets, reported_set, slicing_columns
from spscore.reporting.shift import HELD_OUT
from spscore.scoring.dumps import join_dumps, measure_options, open_sets, set_names, with_shown_columns
from spscore.store.atomic import write_bytes
from spscore.tasks.units import in_unit


@dataclass(frozen=True)
class Report:
    verdict: tuple[str, ...]
    """The headline, then a sentence for each method."""
    decision: tuple[str, ...]
    """The model, the target and the threshold, then a sentence for each set that has a threshold or has no labels."""
    out: str
    figures: tuple[str, ...]
    sets: tuple[SetFigures, ...]
    """Each set's coverage, and its expected and measured figures, in the order given."""


@takes(ReportOptions)
def report(options: ReportOptions) -> Report:
    """Write one self-contained HTML page that says whether the target holds on each set, and compares the methods.

    Methods get their confidences as they do in `eval`. A set without labels is shown beside the held-out rows.

    Returns:
        An object with the page's `verdict` and `decision` as sentences, its path as `out`, the paths of the
        `figures`, and the main numbers of its `sets`.

    Example:
        >>> spscore.report("artifacts/test.parquet", ood="artifacts/other.parquet").verdict
    """
    if Path(options.out).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {options.out}: name a file ending in .html.")
    tagged = {
        "" if options.ood is None and options.adv is None else "IID": options.dump,
        "OOD": options.ood,
        "ADV": options.adv,
    }
    sources = [(setting, one) for setting, given in tagged.items() if given is not None for one in each(given, Result)]
    if not sources:
        raise InputError("name at least one dump.")
    inputs = [source for _, source in sources]
    protect_files([options.out], options, options.force)
    reading = ReadOptions.of(options)
    methods, rule = methods_given(options.method), threshold_given(options.threshold)
    every_set = open_sets([*inputs, *each_given(options.heldout, Result)], reading)
    opened, parts = every_set[: len(inputs)], every_set[len(inputs) :]
    dumps = deploy_on(opened, methods, heldout=parts, model=options.model, threshold=rule, unit=options.unit)
    columns, titles = slicing_columns(dumps, names(options.by)), set_names(dumps)
    dumps = with_shown_columns(dumps, names(options.keep), also=[name for sliced_by in columns for name in sliced_by])
    check_writable(Path(options.out))

    references = [(name, one) for name, one in zip(titles, dumps, strict=True) if one.labelled.any()]
    if parts and len(references) < len(dumps):
        unit = dumps[0].provenance.conditions.unit
        references.insert(0, (HELD_OUT, join_dumps([in_unit(part, unit) for part in parts])))
    sets = [
        reported_set(
            name,
            setting,
            one,
            measure_options(one, options.loss, options.auc_rule, options.at_risk, options.at_coverage),
            sliced_by,
            references,
        )
        for name, (setting, _), one, sliced_by in zip(titles, sources, dumps, columns, strict=True)
    ]
    page, plots = render_page(sets, plots_slices=options.figures is not None)
    paths = {} if options.figures is None else figure_paths(plots, options.figures, options.figure_format)
    protect_files([options.out, *paths], options, options.force)
    for path, plot in paths.items():
        write_bytes(path, plot.image(options.figure_format))
    write_bytes(Path(options.out), page.encode(errors="replace"))
    sentences = (verdict.headline(sets), *verdict.findings(labelled_sets(sets)))
    return Report(
        sentences,
        tuple(verdict.decisions(sets)),
        str(options.out),
        tuple(map(str, paths)),
        tuple(one.figures for one in sets),
    )

"""`report`: one self-contained page, and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from spscore.arguments import Gold, Names, PathLike, each, names
from spscore.calibration.deciding import Threshold
from spscore.calibration.dumps import Dumps, open_dump, set_names
from spscore.calibration.from_dumps import measure_options, with_methods
from spscore.calibration.heldout import join_dumps
from spscore.errors import InputError, require_choice
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS
from spscore.outputs.paths import check_writable, refuse_overwriting
from spscore.render.result import Result
from spscore.reporting import verdict
from spscore.reporting.page import render_page
from spscore.reporting.plots import figure_paths
from spscore.reporting.sets import labelled_sets, reported_set, slicing_columns
from spscore.reporting.shift import HELD_OUT
from spscore.scoring.options import TableOptions, table_options, with_shared_options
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


@with_shared_options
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
    threshold: Threshold | None = None,
    unit: str | None = None,
    loss: str | None = None,
    auc_rule: str | None = None,
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
    gold: Gold | None = None,
    **options: Unpack[TableOptions],
) -> Report:
    """Write one self-contained HTML page that says whether the target holds on each set, and compares the methods.

    Methods get their confidences as they do in `eval`. A set without labels is shown beside the held-out rows.

    Args:
        dump: A dump's path, a result of `score`, or a table of scores made elsewhere (a path or rows). It may be a
            list. If `ood` or `adv` is given, these are the in-domain sets.
        out: The .html file to write.
        ood: Dumps of out-of-domain sets.
        adv: Dumps of adversarial sets.
        by: Columns to slice the sets by: kept columns, "label" or "prediction".
        figures: A folder to write each plot to as a file.
        figure_format: The format of those files: "png" or "svg".
        method: The methods to measure, as a list or as "a,b". One may be your own class, an instance of it, or
            "file.py:Class". The default is the methods that the dump has.
        heldout: Labelled dumps to fit the methods on, and to compare a set without labels with.
        model: A bundle whose calibrators are to be used. A dump that lacks `abstain` gets the bundle's threshold.
        threshold: Answer the rows whose confidence is at least this number, as in `eval`.
        unit: "entity" or "label" gives each part of a prediction a row of its own. The default is the dump's unit.
        loss: "error", or "f1" to count 1 − F1 as the risk of an extracted answer. The default is the dump's.
        auc_rule: "mean" or "trapezoid". The default is the dump's.
        at_risk: The risks at which to report the coverage.
        at_coverage: The coverages at which to report the risk.
        gold: Gold answers or verdicts, to join by id to a log or a table of scores: files, rows, or a dict by id.
        columns: The column for each role, such as `{"text": "Body", "label": "Tag"}`. By default they are detected.
        encoding: The encoding of a text file. The default is "utf-8".
        quoting: Whether double quotes enclose a delimited file's cells: "csv", "none" or the default, "auto".
        sheet: The name of the sheet to read from a workbook.
        skip_bad_rows: Count and list the rows that cannot be read, and carry on without them.
        label_map: The model's label for each of the file's labels, such as `{0: "entailment"}`.
        out_of_scope: Labels in the file that the model has no class for.

    Returns:
        An object with the page's `verdict` and `decision` as sentences, its path as `out`, and the paths of the
        `figures`.

    Example:
        >>> spscore.report("artifacts/test.parquet", ood="artifacts/other.parquet").verdict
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
    reading = table_options(options, gold)
    dumps = with_methods(inputs, methods_given(method), heldout, model, reading, threshold, unit)
    columns, titles = slicing_columns(dumps, names(by)), set_names(dumps)
    check_writable(Path(out))

    references = [(name, one) for name, one in zip(titles, dumps, strict=True) if one.labelled.any()]
    if heldout is not None and len(references) < len(dumps):
        parts = [
            in_unit(open_dump(part, reading), dumps[0].provenance.conditions.unit) for part in each(heldout, Result)
        ]
        references.insert(0, (HELD_OUT, join_dumps(parts)))
    sets = [
        reported_set(
            name, setting, one, measure_options(one, loss, auc_rule, at_risk, at_coverage), sliced_by, references
        )
        for name, (setting, _), one, sliced_by in zip(titles, sources, dumps, columns, strict=True)
    ]
    page, plots = render_page(sets)
    paths = {} if figures is None else figure_paths(plots, figures, figure_format)
    refuse_overwriting(list(paths), inputs)
    for path, plot in paths.items():
        write_bytes(path, plot.image(figure_format))
    write_bytes(Path(out), page.encode(errors="replace"))
    sentences = (verdict.headline(sets), *verdict.findings(labelled_sets(sets)))
    return Report(sentences, tuple(verdict.decisions(sets)), str(out), tuple(map(str, paths)))

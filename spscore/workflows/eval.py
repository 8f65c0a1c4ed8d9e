"""`eval`: estimators and measures from dumps alone."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from spscore.arguments import Gold, Names, PathLike, each, is_path, is_several, names
from spscore.calibration.deciding import Threshold
from spscore.calibration.dumps import Dumps, open_with_table
from spscore.calibration.from_dumps import measure_options, wanted_methods, with_methods
from spscore.errors import InputError, listed
from spscore.estimators.catalog import probability_methods
from spscore.estimators.methods import MethodArgument, methods_given
from spscore.metrics.measures import DEFAULT_COVERAGES, DEFAULT_RISKS
from spscore.metrics.slices import slice_column
from spscore.outputs.paths import SUFFIXES, check_writable, refuse_overwriting
from spscore.outputs.write_output import Presentation, write_measured
from spscore.render.result import Result, summarise
from spscore.scoring.options import TableOptions, table_options, with_shared_options
from spscore.store.dump import Dump
from spscore.store.dump_file import DumpFile, is_dump


@with_shared_options
def eval(
    dump: Dumps,
    *,
    method: MethodArgument = None,
    heldout: Dumps | None = None,
    model: PathLike | None = None,
    threshold: Threshold | None = None,
    by: Names | None = None,
    unit: str | None = None,
    out: PathLike | None = None,
    sort: str | None = None,
    top: int | None = None,
    loss: str | None = None,
    auc_rule: str | None = None,
    at_risk: float | Sequence[float] = DEFAULT_RISKS,
    at_coverage: float | Sequence[float] = DEFAULT_COVERAGES,
    gold: Gold | None = None,
    **options: Unpack[TableOptions],
) -> Result | list[Result]:
    """Measure dumps, or tables of scores made elsewhere, without running a model.

    A fitted method takes the first of these that there is: a calibrator fitted on `heldout`, that of the bundle
    `model`, the confidences that the dump already has, the default bundle's calibrator, or cross-fitting.

    Args:
        dump: A dump's path, a result of `score`, or a table of scores made elsewhere (a path or rows). A list of paths
            or results is measured one by one.
        method: The methods to measure, as a list or as "a,b". One may be your own class, an instance of it, or
            "file.py:Class". The default is the methods that the dump has.
        heldout: Labelled dumps to fit the methods on. If no method needs fitting, they are used to fit `p_correct`.
        model: A bundle whose calibrators are to be used. A dump that lacks `abstain` or `p_correct` gets the bundle's.
        threshold: Answer the rows whose confidence is at least this number, in place of the dump's own decisions. It
            may also be what `calibrate` returned, or a file that holds its JSON.
        by: Columns to slice the rows by: kept columns, "label" or "prediction".
        unit: "entity" or "label" gives each part of a prediction a row of its own. The default is the dump's unit.
        out: A file to write the rows to, with their confidences and decisions: .parquet, .csv, .jsonl, or .xlsx for
            a review queue.
        sort: "confidence" puts the least confident rows first in that file.
        top: Give each row in that file its `top` best candidates: the prediction and its runners-up.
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
        A `Result`, or a list of them for a list.

    Example:
        >>> result = spscore.eval("artifacts/test.parquet", method="margin,calib_c", heldout="artifacts/dev.parquet")
        >>> result.methods["calib_c"].vs_maxprob
    """
    reading, sources, methods = table_options(options, gold), each(dump, Result), methods_given(method)
    shape = Presentation(sort=sort, top=top)
    path = _output(out, shape, sources, [*each(heldout, Result), *reading.gold, threshold])
    settings = heldout, model, gold, threshold, by, unit, out
    computes = any(given is not None for given in settings) or methods.is_computed_anew
    files = [None if computes else _complete_file(source, methods.names) for source in sources]
    results, table = [], None
    with ExitStack() as resources:
        if path:
            sources[0], table = open_with_table(sources[0], reading, resources)
        others = [source for source, file in zip(sources, files, strict=True) if file is None]
        estimated = iter(with_methods(others, methods, heldout, model, reading, threshold, unit))
        for file in files:
            one, whole = (next(estimated), None) if file is None else _measurable(file, methods.names)
            one.column("correct")
            measuring = measure_options(one, loss, auc_rule, at_risk, at_coverage)
            columns = dict.fromkeys(slice_column(one, name, "--by") for name in names(by))
            results.append(summarise(one, measuring, probability_methods(one), whole, list(columns)))
        if path:
            write_measured(one, table, path, shape, methods.names)
            results = [replace(results[0], out=str(path))]
    return results if is_several(dump, Result) else results[0]


def _output(
    out: PathLike | None, shape: Presentation, sources: Sequence[object], others: Sequence[object]
) -> Path | None:
    """Check `--out` before anything is read. `others` are the further inputs, which must not be overwritten either."""
    if out is None:
        if shape.sort or shape.top:
            raise InputError("--sort and --top arrange the rows of a file, so they need --out FILE.")
        return None
    if (path := Path(out)).suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {path}: name a file ending in {listed(SUFFIXES)}.")
    if len(sources) > 1:
        raise InputError("--out writes the rows of one dump or table.\nRun `eval` once for each.")
    refuse_overwriting([path], [*sources, *others])
    check_writable(path)
    return path


def _complete_file(source: object, typed: Sequence[str]) -> DumpFile | None:
    """Return a dump's file if it has every method that is asked for, since it then need not be read whole."""
    if not is_path(source) or not is_dump(Path(source)):
        return None
    file = DumpFile.of(Path(source))
    return file if set(wanted_methods(file.methods, typed)) <= set(file.methods) else None


def _measurable(file: DumpFile, typed: Sequence[str]) -> tuple[Dump, Callable[[], Dump]]:
    """Return the columns to measure, and a function that reads all the columns."""
    file.verify()
    methods = wanted_methods(file.methods, typed)
    return file.to_measure(methods).only_methods(methods), lambda: file.read().only_methods(methods)

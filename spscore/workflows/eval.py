"""`eval`: estimators and measures from dumps alone."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from spscore.calibration.decisions import threshold_given
from spscore.calibration.from_dumps import deploy_on, wanted_methods
from spscore.calibration.stages import waiting_cascade, with_answers
from spscore.data.options import ReadOptions
from spscore.errors import InputError, listed
from spscore.estimators.catalog import probability_methods
from spscore.estimators.methods import methods_given
from spscore.metrics.slices import slice_column
from spscore.options.declaration import takes
from spscore.options.forms import each, each_given, is_path, is_several, names
from spscore.options.verbs import EvalOptions
from spscore.outputs.paths import SUFFIXES, check_writable
from spscore.outputs.replacing import note_replaced_dump, protect_files
from spscore.outputs.write_output import Presentation, write_measured
from spscore.render.result import Result, for_showing, summarise
from spscore.scoring.dumps import measure_options, open_with_tables
from spscore.scoring.large_model import is_bundle
from spscore.scoring.large_scores import LargeScores, reading_of_answers
from spscore.store.dump import Dump
from spscore.store.dump_file import DumpFile, is_dump
from spscore.store.dump_stream import DumpStream


@takes(EvalOptions)
def eval(options: EvalOptions) -> Result | list[Result]:
    """Measure dumps, or tables of scores made elsewhere, without running a model.

    A fitted method takes the first of these that there is: a calibrator fitted on `heldout`, that of the bundle
    `model`, the confidences that the dump already has, the default bundle's calibrator, or cross-fitting.
    `then` joins a large model's answers to the rows that a cascade's first stage handed on.

    Returns:
        A `Result`, or a list of them for a list.

    Example:
        >>> result = spscore.eval("artifacts/test.parquet", method="margin,calib_c", heldout="artifacts/dev.parquet")
        >>> result.methods["calib_c"].vs_maxprob
    """
    reading, sources, methods = ReadOptions.of(options), each(options.dump, Result), methods_given(options.method)
    shape = Presentation(sort=options.sort, top=options.top, audit=options.audit, seed=options.seed)
    heldout, path = each_given(options.heldout, Result), _output(options, sources)
    shape.require_sheet([path])
    _check_then(options)
    settings = (
        options.heldout,
        options.model,
        options.gold,
        options.threshold,
        options.by,
        options.unit,
        options.out,
        options.then,
    )
    computes = any(given is not None for given in settings) or methods.is_computed_anew or reading.classes
    files = [None if computes else _complete_file(source, methods.names) for source in sources]
    results, unread = [], [source for source, file in zip(sources, files, strict=True) if file is None]
    with ExitStack() as resources:
        rule = threshold_given(options.threshold)
        opened, tables = open_with_tables([*unread, *heldout], reading, resources)
        dumps, parts = opened[: len(unread)], opened[len(unread) :]
        estimated = iter(
            deploy_on(dumps, methods, heldout=parts, model=options.model, threshold=rule, unit=options.unit)
        )
        for file in files:
            one, whole = (next(estimated), None) if file is None else _measurable(file, methods.names)
            if options.then is not None:
                answers = reading_of_answers(reading, options.then_columns)
                one = with_answers(one, LargeScores.opened(options.then, answers, waiting_cascade(one).method))
            one.column("correct")
            measuring = measure_options(one, options.loss, options.auc_rule, options.at_risk, options.at_coverage)
            columns = dict.fromkeys(slice_column(one, name, "--by") for name in names(options.by))
            result = summarise(one, measuring, probability_methods(one), whole, list(columns))
            results.append(for_showing(result, options.given, file.stream() if file else DumpStream.of(one)))
        if path:
            note_replaced_dump(path, one.provenance.source)
            write_measured(one, tables[0], path, shape, methods.names)
            results = [replace(results[0], out=str(path))]
    return results if is_several(options.dump, Result) else results[0]


def _check_then(options: EvalOptions) -> None:
    if options.then is None and options.then_columns is not None:
        raise InputError("--then-columns names the columns of the large model's answers, so it needs --then LOG.")
    if options.then is None:
        return
    if is_bundle(options.then):
        raise InputError(f"--then {options.then}: is a bundle, and `eval` runs no model.\nGive it to `score --then`.")
    for name in ("method", "threshold", "heldout", "unit", "gold"):
        if getattr(options, name) is not None:
            raise InputError(f"--{name} does not go with --then.\nJoin the answers with --out, and measure that dump.")


def _output(options: EvalOptions, sources: Sequence[object]) -> Path | None:
    """Check `--out` before anything is read."""
    if options.out is None:
        if options.sort or options.top:
            raise InputError("--sort and --top arrange the rows of a file, so they need --out FILE.")
        return None
    if (path := Path(options.out)).suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {path}: name a file ending in {listed(SUFFIXES)}.")
    if len(sources) > 1:
        raise InputError("--out writes the rows of one dump or table.\nRun `eval` once for each.")
    protect_files([path], options, options.force)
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

"""The command to run next, spelled so that it works when it is pasted.

Each public function returns the lines to print: what to do, and the command that does it.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spscore.data.formats.shards import is_sharded
from spscore.data.source import stem
from spscore.errors import InputError, shell_words
from spscore.estimators.catalog import ESTIMATORS
from spscore.metrics.answering import DECIDING_COLUMNS
from spscore.metrics.drawn_thresholds import fewest_labels
from spscore.metrics.labelling import Drawn, with_drawn_labels
from spscore.metrics.operating_point import Calibrated, first_guaranteed_risk
from spscore.options.declaration import Options, flag_of
from spscore.options.forms import names
from spscore.options.groups import ScoreTableOptions, TableOptions, TaskOptions
from spscore.options.verbs import CalibrateOptions, EvalOptions, ReportOptions, SampleOptions, ScoreOptions
from spscore.outputs.paths import DEFAULT_FOLDER, SHEET
from spscore.outputs.write_output import is_sheet
from spscore.render.formatting import share
from spscore.render.opening import MOST_OF_ERROR, RISKS
from spscore.render.result import Result, has_kept_texts, measured_rows
from spscore.store.bundle import MANIFEST, Bundle, bundle_folder, read_manifest
from spscore.store.conditions import THRESHOLD
from spscore.store.dump import BUILTIN, CONFIDENCE, REFERENCE, Dump
from spscore.store.dump_file import DumpFile, is_dump

if TYPE_CHECKING:
    from spscore.workflows.sample import Sample

Given = Mapping[str, Any]
"""The options that the user typed, by their keywords."""
Command = Sequence[str]

TRIED_ROWS = 20_000
"""A target that so many evenly spaced rows meet is met by all the rows too."""
RULE = "rule.json"
SAVE_THE_ROWS = "Piped rows cannot be read again. To get a threshold, save them in a file and run this on it."
_READING = [one.name for group in (TableOptions, ScoreTableOptions) for one in group.declared()]
_OF_OUTPUT = ("data", "dump", "out", "store", "sort", "top", "audit", "force")


def after_export(folder: Path) -> list[str]:
    purpose = "Next, score a FILE of your examples. With labels, it shows how often the model is wrong:"
    return _lines(purpose, ["score", "FILE", *_model_flag(folder)])


def after_calibration(done: Calibrated, given: Given) -> list[str]:
    if not done.met:
        return []
    if done.model is None:
        return _saving_the_threshold(given)
    variant = _flags(given, [one.name for one in TaskOptions.declared()], ScoreOptions)
    if not variant and is_dump(heldout := Path(given["heldout"][0])):
        variant = DumpFile.of(heldout).provenance.conditions.variant.flags
    command = ["score", "FILE", *_model_flag(Path(done.model)), *variant]
    if not done.thresholds:
        return _lines("Next, score a FILE of new rows:", [*command, *_flags(given, ["method"], ScoreOptions)])
    if done.cascade and (Path(given["then"]) / MANIFEST).is_file():
        command += _flags(given, ["then"], ScoreOptions)
    marks = "stage column will say which were handed on" if done.cascade else "abstain column will say which to review"
    return _lines(f"Next, score a FILE of new rows. The {marks}:", command)


def _saving_the_threshold(given: Given) -> list[str]:
    """A table has no bundle, so its threshold is kept as a file."""
    same = _flags(given, [keyword for keyword in given if keyword != "heldout"], CalibrateOptions)
    saving = _lines("Next, save this threshold:", ["calibrate", *map(_as_argument, given["heldout"]), *same, "--json"])
    if saving and all(map(_can_be_read_again, given["heldout"])):
        saving[-1] += f" > {RULE}"
    else:
        saving = [f"Next, save this threshold: run the same command with --json > {RULE}"]
    reading = _flags(given, [keyword for keyword in (*_READING, "unit") if keyword != "gold"], EvalOptions)
    return saving + _lines("Then apply it to a FILE of new scores:", ["eval", "FILE", *reading, "--threshold", RULE])


def after_sampling(drawn: "Sample", given: Given) -> list[str]:
    if not _can_be_read_again(drawn.source):
        return []
    given = {**given, "gold": [*given.get("gold", ()), drawn.out]}
    path, file = _as_argument(drawn.source), DumpFile.of(Path(drawn.source)) if is_dump(Path(drawn.source)) else None
    if drawn.target_risk is None:
        return _lines("Then measure the model:", ["eval", path, *_flags(given, _READING, EvalOptions)])
    run = file and file.provenance.scored_by
    flags = [*(_model_flag(Path(run.model)) if run else ()), *_flags(given, _READING, CalibrateOptions)]
    method = [] if run and drawn.method == REFERENCE else ["--method", drawn.method]
    return _lines(
        "Then get the threshold:", ["calibrate", path, *method, *flags, "--target-risk", f"{drawn.target_risk:g}"]
    )


def after_measuring(results: Sequence[Result], given: Given) -> list[str]:
    result, was_scored = results[0], "data" in given
    if not all(one.rows for one in results) or is_sheet(Path(result.out or "")):
        return []
    if not any(one.labelled for one in results) and all(one.answered for one in results):
        return _review(result, given) if len(results) == 1 else []
    # A dump holds all that the flags of `score` and `eval --then` did.
    is_written = was_scored or "then" in given
    sources, flags = [(one.out if is_written else one.source) or "" for one in results], {} if is_written else given
    if is_written and not all(_is_whole(one, given) for one in results):
        return _dump_first(results, given)
    if not all(map(_can_be_read_again, sources)):
        return [SAVE_THE_ROWS]
    paths, dump = list(map(_as_argument, sources)), measured_rows(result)
    if not any(one.labelled for one in results):
        # The labellers need the texts, which a dump holds only if they were kept.
        needs_texts = was_scored and not has_kept_texts(result)
        again = _repeated([result], given, "--keep", "all", "--out", sources[0]) if needs_texts else []
        return [SAVE_THE_ROWS] if needs_texts and not again else _labelling(dump, again, paths[0], flags)
    lines = []
    if len(results) == 1 and not result.answered and _can_calibrate(dump, sources[0]):
        if risk := _reachable_risk(dump, sources[0], 1 - (result.accuracy or 0)):
            return _calibrating(result, risk, paths[0], flags)
        lines = ["These rows cannot prove a low risk for any threshold. That needs more labels, or a better model."]
    purpose = f"Next, see the {'decisions' if result.answered else 'curves'} and the mistakes on one page:"
    shared = [name for name in flags if name not in _OF_OUTPUT]
    return lines + _lines(purpose, ["report", *paths, *_flags(flags, shared, ReportOptions)])


def _calibrating(result: Result, risk: float, path: str, given: Given) -> list[str]:
    dump = measured_rows(result)
    command = [*_calibrate(dump, path, given), "--target-risk", f"{risk:g}"]
    promised = "a mean of 1 - grade" if dump.is_graded else "an error rate"
    lines = _lines(f"Next, get a threshold that promises {promised} of at most {share(risk)}:", command)
    if lines and dump.provenance.scored_by and (better := _better_methods(result)):
        best = min(better, key=better.__getitem__)
        # A dump lacks the hidden states and the texts that some methods learn from.
        advice = f"To try it, give calibrate the dataset file in place of the dump, and --method {best}."
        lines += [f"That command uses maxprob. {best} did better here, and may answer more rows.", advice]
    return lines


def _better_methods(result: Result) -> dict[str, float]:
    """Return the AUC of each method that beat MaxProb, and that a bundle can deploy."""
    origins = measured_rows(result).provenance.origins
    return {
        name: one.auc
        for name, one in result.methods.items()
        if one.auc is not None and one.vs_maxprob and one.vs_maxprob.verdict == "better"
        if origins.get(name) == BUILTIN and name in ESTIMATORS and not ESTIMATORS[name].needs_other_dumps
    }


def _review(result: Result, given: Given) -> list[str]:
    """Rows that wait for a large model are not for people to review, and a note has said what to do with them."""
    answered = result.answered
    assert answered is not None
    if answered.rows == result.rows or (answered.handed_on and not answered.handed_on.answered_by):
        return []
    command = _repeated([result], given, "--sort", "confidence", "--out", _sheet_for(result.source, "review"))
    return _lines("Next, write a sheet for the people who review the other rows:", command) if command else []


def _dump_first(results: Sequence[Result], given: Given) -> list[str]:
    joined = Path(DEFAULT_FOLDER, f"{stem(results[0].source)}_joined.parquet")
    command = _repeated(results, given, *([] if "data" in given else ["--out", str(joined)]))
    return (
        _lines("The other commands read a full dump in Parquet. Next, write one:", command)
        if command
        else [SAVE_THE_ROWS]
    )


def _repeated(results: Sequence[Result], given: Given, *output: str) -> Command:
    """Return the user's command with other flags for its output. It is empty if the rows cannot be read again."""
    if not all(_can_be_read_again(one.source) for one in results):
        return []
    name, options = ("score", ScoreOptions) if "data" in given else ("eval", EvalOptions)
    same = _flags(
        given, [keyword for keyword in given if keyword not in _OF_OUTPUT and flag_of(keyword) not in output], options
    )
    return [name, *(_as_argument(one.source) for one in results), *same, *output]


def _sheet_for(source: str, purpose: str) -> str:
    return str(Path(DEFAULT_FOLDER, f"{stem(source)}_{purpose}{SHEET}"))


def _is_whole(result: Result, given: Given) -> bool:
    return (result.out or "").lower().endswith(".parquet") and "minimal" not in names(given.get("store"))


def _can_be_read_again(source: str) -> bool:
    return not source.startswith(("/dev/", "/proc/")) and (Path(source).is_file() or is_sharded(source))


def _as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _labelling(dump: Dump, first: Command, path: str, given: Given) -> list[str]:
    risk = RISKS[0]
    if len(dump) < (fewest := fewest_labels(risk)):
        return [f"A threshold that promises an error rate of {share(risk)} needs at least {fewest} labelled rows."]
    if dump.provenance.has_two_models:
        return []
    sheet, target = _sheet_for(path, "to_label"), ["--target-risk", f"{risk:g}"]
    reading = {name: value for name, value in given.items() if name != "gold"}
    sample = ["sample", path, *_method_flag(dump), *_flags(reading, _READING, SampleOptions), *target, "--out", sheet]
    purpose = "To get a threshold, label a sample and give it to `spscore calibrate`. Next, draw that sample:"
    return _lines(purpose, *filter(None, [first, sample]))


def _can_calibrate(dump: Dump, source: str) -> bool:
    """A table is calibrated as it is. A dump needs the bundle that made it, and labels that the model can predict.

    A bundle's threshold may be in use, so no command is offered that would replace it.
    """
    run = dump.provenance
    if run.scored_by is None:
        return not is_dump(Path(source))
    with suppress(InputError, OSError):
        folder = Path(run.scored_by.model)
        is_refused = run.merged_classes or run.label_order or run.has_two_models
        is_deployed = (run.conditions.variant.folder(folder) / THRESHOLD).exists()
        return not (is_refused or is_deployed) and run.conditions.holds_for(Bundle(folder, read_manifest(folder)))
    return False


def _plain_method(dump: Dump) -> str:
    """Return a method that needs no fitting, so that `calibrate` will see these very confidences."""
    return REFERENCE if REFERENCE in dump.methods else dump.leading_method(["confidence"])


def _method_flag(dump: Dump) -> list[str]:
    """A table's methods would otherwise share the chance that the promise fails."""
    return [] if dump.provenance.scored_by else ["--method", _plain_method(dump)]


def _reachable_risk(dump: Dump, source: str, error: float) -> float | None:
    """Return the most usual target that is well below the model's error, and that `calibrate` will meet."""
    method = _plain_method(dump)
    if not dump.has("content_hash"):
        file = DumpFile.of(Path(source))
        needed = [CONFIDENCE + method, *DECIDING_COLUMNS, "correct", "content_hash", "group_hash"]
        dump = file.read([name for name in needed if name in file.columns])
    if Drawn.of(dump):
        dump = with_drawn_labels(dump)
    else:
        dump = dump.take(np.flatnonzero(dump.labelled)[:: math.ceil(dump.labelled.sum() / TRIED_ROWS)])
    # A model that is seldom wrong may still get the usual promise, for most of its rows.
    risks = dict.fromkeys([*(risk for risk in RISKS if risk <= MOST_OF_ERROR * error), RISKS[0]])
    with suppress(InputError):
        return first_guaranteed_risk(dump, method, risks, CalibrateOptions.delta)
    return None


def _calibrate(dump: Dump, path: str, given: Given) -> list[str]:
    model = _model_flag(Path(run.model)) if (run := dump.provenance.scored_by) else []
    return ["calibrate", path, *_method_flag(dump), *model, *_flags(given, [*_READING, "unit"], CalibrateOptions)]


def _model_flag(folder: Path) -> list[str]:
    return [] if folder == bundle_folder(None) else ["--model", _as_argument(str(folder))]


def _flags(given: Given, keywords: Sequence[str], command: type[Options]) -> list[str]:
    """Spell those of the keywords that were given, and that the next command takes."""
    words = []
    for one in command.declared():
        if one.name not in keywords or (value := given.get(one.name)) is None:
            continue
        if isinstance(value, bool):
            is_negated = not value and one.field.default is not False
            words += [one.flag] if value else [flag_of(f"no_{one.name}")] * is_negated
            continue
        for text in one.form.to_typed(value):
            words += [f"{one.flag}={text}"] if text.startswith("-") else [one.flag, text]
    return words


def _lines(purpose: str, *commands: Command) -> list[str]:
    """A command with a character that has to be escaped for the terminal would not work, and is left out."""
    spelled = [f"  {shell_words(['spscore', *command])}" for command in commands]
    return [purpose, *spelled] if all(map(str.isprintable, spelled)) else []

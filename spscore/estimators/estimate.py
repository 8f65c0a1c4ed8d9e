"""The one place that applies an estimator, and the check that a dump has what the estimator declared."""

from spscore.arrays import Floats
from spscore.data.formats import memory
from spscore.data.source import STDIN_NAME
from spscore.errors import InputError, listed, shell_words
from spscore.estimators.catalog import builtin_behind
from spscore.estimators.mcd_linear import McdLinear
from spscore.estimators.protocol import Estimator, FittedEstimator
from spscore.estimators.signals import MissingSignal, Signals
from spscore.store.calibrators import Calibrator
from spscore.store.dump import NEARNESS, SPREAD, TEXTS, Dump


def estimate(estimator: Estimator, signals: Signals, calibrator: Calibrator | None) -> Floats:
    """Return the estimator's confidences. The caller checks that the calibrator holds for these rows."""
    dump, name, second_model = signals.dump, estimator.name, estimator.second_model
    require_signals(dump, estimator)
    if second_model and not dump.has(second_model.column):
        raise _needs_texts(dump, estimator)
    try:
        if not isinstance(estimator, FittedEstimator):
            return estimator.confidence(signals)
        assert calibrator is not None
        assert isinstance(calibrator.model, bytes)
        return estimator.confidence(signals.in_label_order(calibrator.label_order), calibrator.model)
    except MissingSignal as missing:
        if str(missing) == NEARNESS:
            problem = f"{name} was fitted with {NEARNESS}, and it has none."
            raise _lacking(dump, problem, NEARNESS) from None
        signal = "each row's spread" if str(missing) == SPREAD else "hidden states"
        problem = f"{name} was fitted with {signal}, and it has none."
        raise _lacking(dump, problem, str(missing), calibrator_reads_spread(estimator, calibrator)) from None


def calibrator_reads_spread(estimator: Estimator, calibrator: Calibrator | None) -> bool:
    model = calibrator.model if calibrator else None
    return isinstance(estimator, FittedEstimator) and isinstance(model, bytes) and estimator.reads_spread(model)


def require_whole_rows(method: str, unit: str | None) -> None:
    """Refuse a method that reads the spread, if the rows are parts of predictions."""
    if unit:
        raise InputError(
            f"{method} ranks whole rows, since each {unit} would take a backward pass of its own.\n"
            "Leave out --unit, or use another --method, such as mcd_lite or auto."
        )


def require_signals(dump: Dump, estimator: Estimator) -> None:
    """Raise an error, with the command that would mend it, if the dump lacks a signal that the estimator needs."""
    require_passes(dump, estimator.passes(Signals(dump).samples), estimator.name)
    if estimator.needs_states and not dump.has("hidden"):
        raise _lacking(dump, f"{estimator.name} needs hidden states, and it has none.", "hidden")
    if estimator.needs_spread and not dump.has_recorded(SPREAD):
        require_whole_rows(estimator.name, dump.provenance.conditions.unit)
        raise _lacking(dump, f"{estimator.name} needs each row's spread, and it has none.", SPREAD)
    if estimator.max_sampled_answers and Signals(dump).lacks_sampled_answers:
        raise InputError(
            f"{dump.name}: {estimator.name} needs answers sampled from the model, and it has none.\n"
            f"Score the file with it: spscore score FILE --method {estimator.name}"
        )
    if estimator.needs_texts and not dump.has(TEXTS):
        raise _needs_texts(dump, estimator)


def require_passes(dump: Dump, passes: int, purpose: str) -> None:
    recorded = dump.provenance.passes if dump.has("samples") else 0
    if recorded < passes:
        raise _lacking(dump, f"{purpose} needs {passes} dropout samples per row, and it has {recorded}.", "samples")


def _needs_texts(dump: Dump, estimator: Estimator) -> InputError:
    heldout = " --heldout HELDOUT" if estimator.needs_heldout else ""
    return InputError(
        f"{dump.name}: {estimator.name} reads the texts, which a dump does not hold.\n"
        f"Score the file with it: spscore score FILE --method {estimator.name}{heldout}"
    )


def _lacking(dump: Dump, problem: str, signal: str, with_spread: bool = False) -> InputError:
    run = dump.provenance
    if run.scored_by is None or run.source in (memory.NAME, STDIN_NAME):
        flag = f"--method {McdLinear.name}" if signal == SPREAD else f"--store {signal}"
        remedy = "Score its rows again." if signal == NEARNESS else f"Record them with `spscore score {flag}`."
        return InputError(f"{dump.name}: {problem}\n{remedy}")
    present = {"hidden": dump.has("hidden"), "samples": run.passes == run.conditions.samples}
    stored = ",".join(name for name in present if present[name] or name == signal)
    builtins = [name for name in dump.methods if builtin_behind(dump, name)]
    methods = dict.fromkeys([*builtins, McdLinear.name] if with_spread or signal == SPREAD else builtins)
    command = ["spscore", "score", run.source, f"--model={run.scored_by.model}", *run.scored_by.flags]
    command += [f"--store={stored}"] if stored else []
    command += [f"--method={','.join(methods)}", f"--loss={run.loss}", f"--auc-rule={run.auc_rule}"]
    if "heldout" in run.fits.values():
        command.append("--heldout=HELDOUT")
    if dump.name != run.source:
        command.append(f"--out={dump.name}")
    if custom := [name for name in dump.methods if name not in builtins]:
        problem += f"\nTo keep {listed(custom)}, add your own classes to the --method below."
    return InputError(f"{dump.name}: {problem}\nRecord them with: {shell_words(command)}")

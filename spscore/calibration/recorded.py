"""Whether a dump holds the signals that a method reads, and the command that would record them."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from spscore.data.formats import memory
from spscore.data.source import STDIN_NAME
from spscore.errors import InputError, listed
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.protocol import Estimator, state_readers
from spscore.estimators.signals import MissingSignal
from spscore.store.dump import Dump


def require_passes(dump: Dump, passes: int, purpose: str) -> None:
    recorded = dump.provenance.passes if dump.has("samples") else 0
    if recorded < passes:
        raise _lacking(dump, f"{purpose} needs {passes} dropout samples a row, and it has {recorded}.", "samples")


def require_states(dump: Dump, estimators: Iterable[Estimator]) -> None:
    for reader in state_readers(estimators):
        if reader.needs_states and not dump.has("hidden"):
            raise _lacking(dump, f"{reader.name} needs hidden states, and it has none.", "hidden")


@contextmanager
def reading_signals(dump: Dump, method: str) -> Iterator[None]:
    """For what a method needs only under some calibrators."""
    try:
        yield
    except MissingSignal as missing:
        raise _lacking(dump, f"{method} was fitted with hidden states, and it has none.", str(missing)) from None


def _lacking(dump: Dump, problem: str, signal: str) -> InputError:
    run = dump.provenance
    if run.made_elsewhere or run.source in (memory.NAME, STDIN_NAME):
        return InputError(f"{dump.name}: {problem}\nRecord them with `spscore score --store {signal}`.")
    held = {"hidden": dump.has("hidden"), "samples": run.passes == run.conditions.samples}
    stored = ",".join(name for name in held if held[name] or name == signal)
    methods = ",".join(name for name in dump.methods if name in ESTIMATORS)
    command = ["spscore", "score", run.source, f"--model={run.model}", *run.flags, f"--store={stored}"]
    command += [f"--method={methods}", f"--loss={run.loss}", f"--auc-rule={run.auc_rule}"]
    if "heldout" in run.fits.values():
        command.append("--heldout=HELDOUT")
    if dump.name != run.source:
        command.append(f"--out={dump.name}")
    if own := [name for name in dump.methods if name not in ESTIMATORS]:
        problem += f"\nTo keep {listed(own)}, add your own classes to the --method below."
    return InputError(f"{dump.name}: {problem}\nRecord them with: {shlex.join(command)}")

"""The commands that messages advise. Each has the flags without which it would do something else."""

from contextlib import suppress
from pathlib import Path

from spscore.arguments import PathLike
from spscore.errors import InputError, shell_words
from spscore.store.bundle import bundle_folder, read_manifest
from spscore.store.conditions import Conditions
from spscore.store.threshold import StoredThreshold


def calibrate_command(model: PathLike, conditions: Conditions, method: str | None = None, target: str = "") -> str:
    """Return the command that calibrates `model` for runs under `conditions`."""
    flags = [] if Path(model) == bundle_folder(None) else [f"--model={model}"]
    flags += conditions.flags
    with suppress(InputError, ValueError):
        flags.remove(f"--max-length={read_manifest(Path(model)).max_length}")
    parts = ["spscore calibrate HELDOUT", method and f"--method {method}", target, shell_words(flags)]
    return " ".join(filter(None, parts))


def set_threshold_again(model: PathLike, stored: StoredThreshold, conditions: Conditions) -> str:
    """Advise the stored threshold's method and target, for runs under `conditions`."""
    return f"Set it again: {calibrate_command(model, conditions, stored.method, shell_words(stored.target_flags))}"

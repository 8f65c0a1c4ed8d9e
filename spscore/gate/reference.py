"""What `--baseline` names: a stored baseline, or an earlier dump that stands for one."""

import logging
from pathlib import Path

import numpy as np

from spscore.errors import InputError, listed
from spscore.gate.matching import match_rows
from spscore.gate.own_rows import have_own_rows
from spscore.gate.pairing import Pairing, baseline_set, pair
from spscore.options.forms import is_path
from spscore.scoring.dumps import set_names
from spscore.store.baseline import BaselineSet, read_baseline, update_hint
from spscore.store.dump import Dump, require_labelled
from spscore.store.dump_file import is_dump

log = logging.getLogger(__name__)


def stored_path(baseline: object) -> Path | None:
    """Return the path of a stored baseline, even a missing or damaged one. Return None for a dump or a table."""
    if not is_path(baseline) or is_dump(path := Path(baseline)):
        return None
    if not path.is_file():
        return path
    with path.open("rb") as file:
        start = file.read(1024).strip()
    is_json_object = path.suffix.lower() == ".json" and not start.startswith(b"[") and b"}\n{" not in start
    return path if not start or is_json_object or b'"format_version"' in start else None


def pair_with_stored(sets: dict[str, Dump], path: Path) -> tuple[dict[str, Pairing], list[BaselineSet]]:
    """Return each set's pairing, and all the sets that the baseline holds."""
    stored = read_baseline(path)
    if not stored:
        raise InputError(f"{path}: holds no sets.\n{update_hint(path)}")
    pairings = {name: pair(name, _labelled(dump), stored, sets) for name, dump in sets.items()}
    for name, dump in sets.items():
        if pairings[name].baseline.paired_by == "position":
            log.warning("%s: has no id column, so rows are paired by their position.", dump.name)
    return pairings, stored


def pair_with_dump(sets: dict[str, Dump], earlier: Dump) -> tuple[dict[str, Pairing], list[BaselineSet]]:
    """Pair every set with the one earlier dump."""
    labelled = require_labelled(earlier).labelled
    stored = baseline_set(set_names([earlier])[0], earlier, np.arange(labelled.sum()))
    pairings = {}
    for name, dump in sets.items():
        if not set(dump.methods) & set(earlier.methods):
            raise InputError(
                f"{dump.name}: has {listed(dump.methods)}, and the baseline has {listed(earlier.methods)}.\n"
                "Use `spscore compare`, or give them a method in common: a table's column conf_NAME is the method NAME."
            )
        if have_own_rows(earlier, _labelled(dump)):
            pairings[name] = Pairing.of_own_rows(stored, dump)
            continue
        match = match_rows(earlier, dump)
        judged = labelled[match.first]
        # A pairing counts only the labelled rows.
        before, after = labelled.cumsum()[match.first] - 1, dump.labelled.cumsum()[match.second] - 1
        pairings[name] = Pairing(stored, before[judged], after[judged])
    return pairings, [stored]


def _labelled(dump: Dump) -> Dump:
    if len(dump) and dump.has("correct") and not dump.labelled.any():
        raise InputError(
            f"{dump.name}: has no labelled rows, so its AUC cannot be compared with a baseline's.\n"
            "To test it for drift, give --fail-on-drift and no --baseline. --heldout names the rows to test against."
        )
    return require_labelled(dump)

"""What `--baseline` names: finding the set that each dump is paired with, and writing a baseline."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spscore.adapters.identity import identified_by
from spscore.data.source import is_glob
from spscore.errors import InputError, listed, quoted
from spscore.gate.pairing import (
    Pairing,
    matching_rows,
    on_common_terms,
    pair,
    scored_set,
    weaker_identity,
    why_not_paired,
    with_lost_requests_paired,
)
from spscore.gate.verdict import SetFigures, SetUpdate, fitted_on
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.figures import is_flattered
from spscore.options.forms import is_path
from spscore.outputs.paths import longer_names_of
from spscore.scoring.dumps import set_names
from spscore.store.atomic import locked
from spscore.store.baseline import AUC_DIGITS, ScoredSet, read_baseline, update_hint, write_baseline
from spscore.store.dump import Dump, require_labelled
from spscore.store.dump_file import is_dump

log = logging.getLogger(__name__)

_NUMBERED = re.compile(r"\D*(\d{1,15})(?:\.0)?")


def stored_path(baseline: object) -> Path | None:
    """Return the path of a stored baseline, even a missing or damaged one. Return None for a dump or a table."""
    if not is_path(baseline) or is_dump(path := Path(baseline)):
        return None
    if is_glob(str(path)) or path.is_dir():
        return None
    if not path.is_file():
        return path
    with path.open("rb") as file:
        start = file.read(1024).strip()
    is_json_object = path.suffix.lower() == ".json" and not start.startswith(b"[") and b"}\n{" not in start
    return path if not start or is_json_object or b'"format_version"' in start else None


def baseline_set(name: str, dump: Dump) -> ScoredSet:
    """Return what a baseline holds of a dump: its labelled rows, in an order that does not depend on the dump's."""
    scored = scored_set(name, require_labelled(dump))
    labelled = np.flatnonzero(scored.labelled)
    return scored.take(labelled[scored.keys[labelled].argsort()])


def pair_with_baseline(sets: Mapping[str, Dump], baseline: Path | Dump) -> tuple[dict[str, Pairing], list[str]]:
    """Return each set's pairing, and the names of the baseline's sets that no dump was given for."""
    for dump in sets.values():
        _require_labels(dump)
    if isinstance(baseline, Dump):
        return {name: _pair_with_dump(name, dump, baseline) for name, dump in sets.items()}, []
    stored = read_baseline(baseline)
    if not stored:
        raise InputError(f"{baseline}: holds no sets.\n{update_hint(baseline)}")
    pairings = {name: _pair_with_stored(name, dump, stored, sets) for name, dump in sets.items()}
    used = [pairing.before for pairing in pairings.values()]
    return pairings, [one.name for one in stored if not any(_is_same_set(one, other) for other in used)]


def _require_labels(dump: Dump) -> None:
    if len(dump) and dump.has("correct") and not dump.labelled.any():
        raise InputError(
            f"{dump.name}: has no labelled rows, so its AUC cannot be compared with a baseline's.\n"
            "To test it for drift, give --fail-on-drift and no --baseline. --heldout names the rows to test against."
        )
    require_labelled(dump)


def _is_same_set(one: ScoredSet, other: ScoredSet) -> bool:
    """Two sets hold the same rows after an update from a renamed dump."""
    return one.name == other.name or (one.paired_by == "content" and np.array_equal(one.keys, other.keys))


def _pair_with_dump(name: str, dump: Dump, earlier: Dump) -> Pairing:
    earlier, dump = on_common_terms(earlier, dump)
    before = baseline_set(set_names([earlier])[0], earlier)
    return pair(before, scored_set(name, dump, before.loss))


def _pair_with_stored(name: str, dump: Dump, stored: Sequence[ScoredSet], given: Collection[str]) -> Pairing:
    after = scored_set(name, dump)
    stored = [_with_true_identity(one, after) for one in stored]
    if dump.provenance.texts and not any(one.paired_by == "content" for one in stored):
        dump = identified_by(dump, dump.provenance.paired_by)
        after = scored_set(name, dump)
    before = _set_for(dump, after, stored, given)
    if (before.paired_by, before.loss) != (after.paired_by, after.loss) and before.unit == after.unit:
        after = _in_terms_of(before, name, dump, before.loss)
    after = with_lost_requests_paired(before, after, dump)
    return pair(before, after, remedy=" If the set has changed for good, use --update.")


def _in_terms_of(stored: ScoredSet, name: str, dump: Dump, loss: str | None = None) -> ScoredSet:
    """Return the dump with its rows identified as the stored set's are, as far as it can be."""
    return scored_set(name, identified_by(dump, weaker_identity(stored.paired_by, dump.provenance.identity)), loss)


def _with_true_identity(stored: ScoredSet, after: ScoredSet) -> ScoredSet:
    """A version 1 baseline of a harness's log says "id" and hashes the questions, which only a shared key can show."""
    if (stored.paired_by, after.paired_by) == ("id", "content") and np.isin(stored.keys, after.keys).any():
        return replace(stored, paired_by="content", identities=None)
    return stored


def _set_for(dump: Dump, after: ScoredSet, stored: Sequence[ScoredSet], given: Collection[str]) -> ScoredSet:
    """Return the set of the dump's name, or else the one that has its rows. `given` names all the command's dumps.

    If no set has its rows, return the nearest, so that pairing them can say why not.
    """
    names = [after.name, *(longer for longer in longer_names_of(dump.name) if longer not in given)]
    named = [one for name in names for one in stored if one.name == name][:1]
    shows_content = dump.provenance.identifies_content
    # Ids and positions are alike in many sets, so a table is never paired with a set that is known to be another.
    if named and (not shows_content or len(stored) == 1):
        return named[0]
    pairings = [matching_rows(one, with_lost_requests_paired(one, after, dump)) for one in stored]
    fitting = [pairing.before for pairing in pairings if not why_not_paired(pairing)]
    if named and (not fitting or any(one is named[0] for one in fitting)):
        return named[0]
    free = [one for one in fitting if one.name not in given]
    if not fitting:
        nearest = max(pairings, key=lambda pairing: pairing.labelled_rows).before
        if weaker_identity(nearest.paired_by, after.paired_by) == after.paired_by:
            return nearest
        # The dump could pair with a table's set by its ids, and those do not show which set it is.
        raise _unknown_set(after, [nearest])
    if not shows_content and (len(free) != 1 or _is_numbered(dump)):
        raise _unknown_set(after, free or fitting)
    chosen = (free or fitting)[0]
    if not shows_content or len(free) != 1:
        log.warning(
            "%s: the baseline has no set %s, so it is compared with %s.\nIf it is a new set, add it with --update.",
            *(dump.name, quoted(after.name), quoted(chosen.name)),
        )
    return chosen


def _is_numbered(dump: Dump) -> bool:
    """Return whether the rows have no ids, or ids that only count them, as those of any other table could."""
    if dump.provenance.paired_by == "position":
        return True
    numbers = []
    for identifier in dump.column("id").unique().to_pylist():
        if not (match := _NUMBERED.fullmatch(identifier)):
            return False
        numbers.append(int(match[1]))
    return max(numbers) - min(numbers) < 4 * len(numbers)


def _unknown_set(after: ScoredSet, candidates: Sequence[ScoredSet]) -> InputError:
    names = listed(quoted(one.name) for one in candidates)
    return InputError(
        f"{after.source}: the baseline has no set {quoted(after.name)}, and the rows' {candidates[0].paired_by}s do "
        f"not show whether it is {'one of ' if len(candidates) > 1 else ''}{names}.\n"
        "Give the file the name of its set, or name the earlier table with --baseline. "
        "If it is a new set, add it with --update."
    )


def update_baseline(sets: Mapping[str, Dump], path: Path, strict: bool) -> tuple[SetUpdate, ...]:
    """Write each dump to the baseline in place of the set of the same name, and return what changed.

    The baseline's other sets are kept.
    """
    written = {name: _to_store(baseline_set(name, dump), dump) for name, dump in sorted(sets.items())}
    for dump in sets.values():
        if flattered := [method for method in dump.methods if is_flattered(fitted_on(dump, method), len(dump))]:
            problem = f"{dump.name}: {listed(flattered)} was fitted on these rows, so its baseline is too good."
            if strict:
                raise InputError(f"{problem}\nCalibrate on other rows, or write it all the same with --no-strict.")
            log.warning("%s", problem)
    with locked(path):
        earlier = read_baseline(path) if path.exists() and path.stat().st_size else []
        others = [stored for stored in earlier if stored.name not in written]
        write_baseline(path, [*written.values(), *others])
    if others:
        log.info("%s: its other sets were kept: %s", path, listed(stored.name for stored in others))
    replaced = {stored.name: stored for stored in earlier}
    return tuple(_set_update(replaced.get(name), new, sets[name]) for name, new in written.items())


def _to_store(scored: ScoredSet, dump: Dump) -> ScoredSet:
    """Add the AUCs, and number the groups, which packs far smaller than their hashes."""
    curves = {method: Ranking.of(confidence).curve(scored.losses) for method, confidence in scored.confidences.items()}
    scored = replace(scored, aucs={method: POINTS * curve.auc(scored.auc_rule) for method, curve in curves.items()})
    if dump.provenance.scored_by:
        # They would double the file, and serve only to pair a table that says which rows are right without labels.
        scored = replace(scored, identities=None)
    # Only the hashes can tie one model's own rows to another's.
    if scored.has_own_rows or scored.groups is None:
        return scored
    distinct, numbers = np.unique(scored.groups, return_inverse=True)
    return replace(scored, groups=numbers if len(distinct) < len(scored) else None)


def _set_update(stored: ScoredSet | None, new: ScoredSet, dump: Dump) -> SetUpdate:
    if stored is None:
        return SetUpdate(set=new.name, before=None, after=_figures(new), lost_rows=0)
    stored = _with_true_identity(stored, new)
    pairing = matching_rows(stored, with_lost_requests_paired(stored, _in_terms_of(stored, new.name, dump), dump))
    # Another model predicts other entities, which loses nothing while the examples are the same.
    lost_rows = len(stored) if new.has_own_rows and why_not_paired(pairing) else pairing.lost_rows
    return SetUpdate(set=new.name, before=_figures(stored), after=_figures(new), lost_rows=lost_rows)


def _figures(scored: ScoredSet) -> SetFigures:
    answered = scored.answered
    return SetFigures(
        rows=len(scored),
        auc={method: round(auc, AUC_DIGITS) for method, auc in scored.aucs.items()},
        accuracy=float((1 - scored.losses if scored.grades is None else scored.grades).mean()),
        coverage=None if answered is None else float(answered.mean()),
        risk=float(scored.losses[answered].mean()) if answered is not None and answered.any() else None,
    )

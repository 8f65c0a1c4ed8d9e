"""Whether a table whose ids only number its rows has the rows of a baseline's set."""

import re

import numpy as np
from scipy import special

from spscore.gate.pairing import Pairing
from spscore.store.dump import Dump

CHANCE = 0.001
"""How often an unrelated table may be taken for the baseline's set."""
_NUMBERED = re.compile(r"(\D*)(\d{1,15})(?:\.0)?")


def may_be_another_set(dump: Dump, pairing: Pairing) -> bool:
    """Any two tables that are numbered alike pair up, so one of a new name has to show that it has the same rows."""
    is_new_table = not dump.provenance.identifies_content and not pairing.is_named
    return is_new_table and _is_numbered(dump) and not _shares_mistakes(dump, pairing)


def _is_numbered(dump: Dump) -> bool:
    """Return whether the rows have no ids, or ids that count them, such as 0, 1, 2 or q1, q2, q4."""
    if dump.provenance.paired_by == "position":
        return True
    numbers = []
    for identifier in dump.column("id").to_pylist():
        if not (match := _NUMBERED.fullmatch(identifier)):
            return False
        numbers.append(int(match[2]))
    return max(numbers) - min(numbers) < 4 * len(numbers)


def _shares_mistakes(dump: Dump, pairing: Pairing) -> bool:
    """Two models go wrong on many of the same rows. Test that with a sign test against each row's neighbour.

    The neighbour is the control because two unrelated files that are sorted alike also have mistakes in the same parts.
    """
    order = pairing.dump_rows.argsort()
    wrong = dump.losses(pairing.baseline.loss)[dump.labelled][pairing.dump_rows[order]] > 0
    was_wrong = pairing.baseline.losses[pairing.baseline_rows[order]] > 0
    neighbour_was_wrong = np.roll(was_wrong, 1)
    same_row = int((wrong & was_wrong & ~neighbour_was_wrong).sum())
    other_row = int((wrong & ~was_wrong & neighbour_was_wrong).sum())
    return same_row > 0 and bool(special.bdtr(other_row, same_row + other_row, 0.5) <= CHANCE)

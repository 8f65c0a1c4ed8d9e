"""Drawing the rows of a pool that people will label.

Each row has a random key from 0 to 1, and is drawn if its key is below its rate. The rates depend on the confidences
and never on a label. Among any set of rows, those whose key is below the set's lowest rate are therefore a plain random
sample. A later round raises the rates and keeps the keys, so the rounds together are one such draw.

Stored sheets depend on the keys and the hashes here, so neither may change.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from spscore.arrays import Bools, Floats, Ints
from spscore.data.list_arrays import text_hashes, zip_columns
from spscore.errors import InputError, quoted
from spscore.metrics.answering import DECIDING_COLUMNS, answerable_rows
from spscore.metrics.curve import rows_covering
from spscore.metrics.figures import confidence_of
from spscore.store.draw import AUDIT, SAMPLE, Draw, Round
from spscore.store.dump import CONFIDENCE, PART, Dump

OTHERS_SHARE = 0.12
"""The share of a sample that is kept for the rows that it does not favour. They hold most of the mistakes, so
`p_correct` and the accuracy need them to describe the whole pool."""
AMPLE_MISTAKES, SHARE_EXPONENT = 20, 0.6
"""A budget that allows this many mistakes at the target can test any threshold, so it favours no rows. Both numbers
were chosen on SNLI's development set and on synthetic pools."""

Hashes = NDArray[np.uint64]


def drawing_columns(method: str) -> list[str]:
    """Return the columns of a dump that a draw reads."""
    return ["id", PART, "content_hash", "group_hash", "abstain", CONFIDENCE + method, *DECIDING_COLUMNS]


def row_names(dump: Dump) -> pa.StringArray:
    """Return each row's id. The parts of an example share its id, so theirs is followed by their `part`."""
    ids = dump.texts("id").fill_null("")
    return pc.binary_join_element_wise(ids, dump.texts(PART), " ") if dump.provenance.conditions.unit else ids


def require_own_ids(dump: Dump) -> None:
    """Refuse rows that a sheet could not tell apart."""
    counts = pc.value_counts(pc.utf8_trim_whitespace(row_names(dump)))
    names = counts.field("values")
    if len(unfit := names.filter(pc.or_(pc.greater(counts.field("counts"), 1), pc.equal(names, "")))):
        problem = f"several rows have the id {quoted(unfit[0])}" if unfit[0].as_py() else "a row has no id"
        raise InputError(
            f"{dump.name}: {problem}, so a label could not be brought back to its row.\n"
            "Give each row an id of its own, or number the rows by reading the file with --columns id="
        )


def favoured_share(budget: float, risk: float | None) -> float:
    """Return the share of the pool that a sample favours.

    A threshold is tested only on the labelled rows that it answers. The fewer mistakes the budget allows at the target,
    the fewer rows a threshold can be shown to answer safely, and the more of the labels have to be among them.
    """
    share = 1.0 if risk is None else max(round((budget * risk / AMPLE_MISTAKES) ** SHARE_EXPONENT, 2), 0.01)
    return float(share) if share < 1 - OTHERS_SHARE else 1.0


@dataclass(frozen=True)
class Pool:
    """A dump's rows, as what is drawn from. Nothing here depends on their order."""

    dump: Dump
    names: Hashes
    fingerprint: str

    @classmethod
    def of(cls, dump: Dump) -> "Pool":
        names = text_hashes(zip_columns([row_names(dump)], len(dump))).view(np.uint64)
        return cls(dump, names, _hash_of(_mixed(names) ^ dump.array("content_hash").view(np.uint64)))

    def keys(self, kind: str, seed: int) -> Floats:
        """Return a uniform key for each row. Those of different groups are independent.

        A group's keys are evenly spaced, so its rows are seldom drawn together. They would tend to be wrong together,
        and be worth fewer labels. Two pools that have the same ids get other keys. So does an audit, which would
        otherwise draw the very rows that a sample of the same pool set the threshold on.
        """
        salt = _mixed(
            _mixed(np.array([seed], np.uint64)) ^ np.uint64(int(self.fingerprint, 16) + (kind == AUDIT) * 2**32)
        )
        groups = self.dump.array("group_hash").view(np.uint64)
        order = np.lexsort((_mixed(self.names ^ _mixed(salt)), groups))
        starts = np.flatnonzero(np.append(True, np.diff(groups[order]) != 0))
        sizes = np.diff(starts, append=len(order))
        offsets = (_mixed(groups[order] ^ salt) >> np.uint64(11)) / 2**53
        keys = np.empty(len(order))
        keys[order] = (np.arange(len(order)) - starts.repeat(sizes) + offsets) / sizes.repeat(sizes)
        return keys

    def most_confident(self, method: str, share: float) -> Bools:
        """Mark this share of the rows, and any that tie with the last. Rows that cannot be answered come last."""
        confidence = np.where(answerable_rows(self.dump), confidence_of(self.dump, method), -np.inf)
        return np.asarray(confidence >= np.sort(confidence)[-max(1, rows_covering(share, len(confidence)))])

    def hash_of(self, rows: Bools) -> str:
        return _hash_of(self.names[rows])

    def has_scores_of(self, draw: Draw) -> bool:
        return draw.method in self.dump.methods and draw.scores == self.hash_of(self.most_confident(draw.method, 0.5))

    def rates(self, draw: Draw, reviewed: Bools | None = None) -> Floats | None:
        """Return each row's chance of having been drawn after each round, or None for other scores than the draw's.

        `reviewed` marks the rows that an audit's threshold sent to review.
        """
        if draw.kind == AUDIT:
            favoured = [] if reviewed is None else [reviewed]
        else:
            shares = [one.share for one in draw.rounds] if draw.method in self.dump.methods else []
            favoured = [self.most_confident(draw.method, share) for share in shares]
        if not favoured or self.hash_of(favoured[0]) != draw.favoured:
            return None
        rounds = zip(favoured, draw.rounds, strict=True)
        return np.maximum.accumulate([np.where(rows, one.favoured_rate, one.other_rate) for rows, one in rounds]).T

    def sample(
        self, method: str, budget: int, risk: float | None, seed: int, earlier: Draw | None = None
    ) -> tuple[Draw, Ints]:
        """Draw `budget` rows, or all that are left, besides those of an `earlier` draw by the same method and seed."""
        so_far = self.rates(earlier) if earlier else np.zeros((len(self.names), 1))
        assert so_far is not None
        keys, before = self.keys(SAMPLE, seed), so_far[:, -1]
        left = np.flatnonzero(keys >= before)
        # A later round has less of delta, so it takes more labels to test as far as the first.
        share = favoured_share((len(keys) - len(left) + budget) / (len(earlier.rounds) + 1 if earlier else 1), risk)
        favoured = self.most_confident(method, share)
        ratio = float(f"{min(1, OTHERS_SHARE / (1 - OTHERS_SHARE) * favoured.sum() / max((~favoured).sum(), 1)):.2g}")
        ratio = 1.0 if favoured.all() else ratio
        rate = _cutoff(keys[left] / np.where(favoured[left], 1, ratio), budget, above_all=2 / ratio)
        other_rate = float(f"{rate * ratio:.15g}")
        added = Round(share, min(rate, 1.0), min(other_rate, 1.0))
        draw = earlier or self._draw(SAMPLE, method, seed, favoured)
        rates = np.maximum(before, np.where(favoured, added.favoured_rate, added.other_rate))
        return replace(draw, rounds=(*draw.rounds, added)), in_sheet_order(keys, before, rates)

    def audit(self, method: str, rows: int, seed: int) -> tuple[Draw, Bools]:
        """Draw every row that goes to review, and this many of the answered ones. The latter are returned."""
        reviewed, keys = self.dump.array("abstain"), self.keys(AUDIT, seed)
        rate = _cutoff(keys[~reviewed], rows, above_all=1.0)
        draw = replace(self._draw(AUDIT, method, seed, reviewed), rounds=(Round(0.0, 1.0, rate),))
        return draw, ~reviewed & (keys < rate)

    def _draw(self, kind: str, method: str, seed: int, favoured: Bools) -> Draw:
        scores, favoured_hash = self.hash_of(self.most_confident(method, 0.5)), self.hash_of(favoured)
        return Draw(
            kind=kind, seed=seed, method=method, rows=self.fingerprint, scores=scores, favoured=favoured_hash, rounds=()
        )


def in_sheet_order(keys: Floats, before: Floats, rates: Floats) -> Ints:
    """Return the rows that a rise in the rates draws, in such an order that any first part is a smaller draw."""
    rows = np.flatnonzero((keys >= before) & (keys < rates))
    return rows[(keys[rows] / rates[rows]).argsort(kind="stable")]


def _cutoff(values: Floats, count: int, above_all: float) -> float:
    """Return a short decimal number that has `count` of the values below it."""
    if count >= len(values) or count == 0:
        return above_all if count or not len(values) else 0.0
    last, following = np.partition(values, [count - 1, count])[count - 1 : count + 1].tolist()
    candidates = (float(f"{(last + following) / 2:.{digits}g}") for digits in range(3, 15))
    return next((one for one in candidates if last < one < following), float(following))


def _mixed(values: Hashes) -> Hashes:
    """Return SplitMix64's output for each state. Unlike NumPy's generators, it is the same in every release."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> np.uint64(31))


def _hash_of(values: Hashes) -> str:
    return f"{int(_mixed(values).sum()) >> 32:08x}"

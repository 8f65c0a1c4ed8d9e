"""One piece of work's results: the table, and the targets that it meets or misses."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.field import Contender
from benchmarks.work import Work
from spscore.arrays import Floats
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups
from spscore.metrics.paired import compare

HEADER = ("contender", "rows/s", "range", "of GEMM rate", "memory, MB", "start-up, s", "same as fp32", "AUC", "batches")


@dataclass(frozen=True)
class Standing:
    contender: Contender
    rates: Sequence[float]
    gemm_share: float | None
    peak: int
    start_up: float
    same: float
    confidences: Floats
    losses: Floats
    batches: str

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    @property
    def auc(self) -> float:
        return POINTS * Ranking.of(self.confidences).curve(self.losses).auc("mean")


@dataclass(frozen=True)
class Target:
    name: str
    figure: float
    least: float | None = None
    most: float | None = None

    @property
    def met(self) -> bool:
        return (self.least is None or self.figure >= self.least) and (self.most is None or self.figure <= self.most)

    def __str__(self) -> str:
        bound = f"at most {self.most:g}" if self.least is None else f"at least {self.least:g}"
        return f"{self.name}: {self.figure:.2f} (target: {bound}, {'met' if self.met else 'MISSED'})"


def table(standings: Sequence[Standing]) -> str:
    rows = [HEADER, ("---",) * len(HEADER)]
    for one in standings:
        speed = f"{one.rate:.3g}", f"{min(one.rates):.3g} to {max(one.rates):.3g}"
        costs = f"{one.gemm_share:.0%}" if one.gemm_share else "", f"{one.peak / 1e6:,.0f}", f"{one.start_up:.1f}"
        rows.append(
            (
                one.contender.name,
                *speed,
                *costs,
                f"{one.same:.1%}",
                "" if one.contender.method == "auto" else f"{one.auc:.2f}",
                one.batches,
            )
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def targets(work: Work, standings: Sequence[Standing], vnni: bool) -> Iterator[Target]:
    """`standings` begins with spscore in fp32 and in its lower precision."""
    exact, lower = standings[:2]
    peers = [one for one in standings if one.contender.is_peer]
    name = lower.contender.precision
    yield _ahead("fp32 over the fastest fp32 peer", exact, [p for p in peers if p.contender.precision == "fp32"], 1)
    if name == "int8":
        yield Target("fp32's share of the GEMM rate", exact.gemm_share or 0, least=0.75)
    if work.method == "mcd":
        yield _ahead(f"{name} over the fastest training-mode loop", lower, peers, 4 if vnni else 1)
        groups = Groups(np.arange(len(lower.losses)))
        auc = compare((peers[0].confidences, peers[0].losses), (lower.confidences, lower.losses), groups).auc
        yield Target(f"{name}'s AUC from PyTorch's, in standard errors", abs(auc.rise) / max(auc.se, 1e-9), most=2)
        return
    # On few rows spscore itself may fall short by chance, so a peer that is as near as it counts too.
    least_same = min(work.least_same, lower.same)
    most_change = max(work.most_auc_change, abs(lower.auc - exact.auc))
    faithful = [p for p in peers if p.same >= least_same and abs(p.auc - exact.auc) <= most_change]
    yield _ahead(f"{name} over the fastest faithful peer", lower, faithful, 1.5 if vnni else 1)
    yield _ahead(f"{name} over the fastest peer", lower, peers, 1)
    for auto in (one for one in standings if one.contender.method == "auto"):
        yield Target("auto's time over MaxProb's", lower.rate / auto.rate, most=1.2)


def _ahead(name: str, own: Standing, peers: Sequence[Standing], least: float) -> Target:
    fastest = max(peers, key=lambda peer: peer.rate)
    return Target(f"{name} ({fastest.contender.name})", own.rate / fastest.rate, least)

"""One piece of work's results: the table, and the targets that it meets or misses."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.processes import LINEAR, Contender
from benchmarks.work import Work
from spscore.arrays import Floats
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import Groups
from spscore.metrics.paired import compare

HEADER = ("contender", "rows/s", "range", "of GEMM rate", "RAM, MB", "start-up, s", "same as fp32", "AUC", "batches")


@dataclass(frozen=True)
class Outcome:
    contender: Contender
    rates: Sequence[float]
    gemm_share: float | None
    peak: int
    start_up: float
    same: float
    confidences: Floats
    earlier_confidences: Floats | None
    """The confidences of another round."""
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
        bound = f"at most {self.most:g}" if self.least is None else f"at least {self.least:,g}"
        return f"{self.name}: {_rate(self.figure)} (target: {bound}, {'met' if self.met else 'MISSED'})"


def table(results: Sequence[Outcome]) -> str:
    rows = [HEADER, ("---",) * len(HEADER)]
    for one in results:
        speed = _rate(one.rate), f"{_rate(min(one.rates))} to {_rate(max(one.rates))}"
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


def _rate(rate: float) -> str:
    return f"{rate:#.3g}" if rate < 100 else f"{rate:,.0f}"


def targets(work: Work, results: Sequence[Outcome], vnni: bool) -> Iterator[Target]:
    """`results` begins with spscore in fp32 and in its lower precision."""
    exact, lower = results[:2]
    peers = [one for one in results if one.contender.is_peer]
    name = lower.contender.precision
    linear = [one for one in results if one.contender.method == LINEAR]
    if work.backward:
        for plain, one in zip((exact, lower), linear, strict=True):
            yield Target(
                f"mcd_linear's time over MaxProb's, in {one.contender.precision}", plain.rate / one.rate, most=2.5
            )
        return
    if work.over_fp32_peers:
        for ours, least in zip((exact, lower), work.over_fp32_peers, strict=True):
            yield _ahead(f"{ours.contender.precision} over the fastest fp32 peer", ours, peers, least)
        return
    yield _ahead("fp32 over the fastest fp32 peer", exact, [p for p in peers if p.contender.precision == "fp32"], 1)
    if name == "int8":
        yield Target("fp32's share of the GEMM rate", exact.gemm_share or 0, least=0.75)
        if vnni or work.passes:
            yield Target("int8's share of the GEMM rate", lower.gemm_share or 0, least=0.7 if vnni else 0.8)
    if work.passes:
        yield _ahead(f"{name} over the fastest training-mode loop", lower, peers, 4 if vnni else 1)
        yield from (_ahead("mcd_linear over the fastest training-mode loop", one, peers, 20) for one in linear)
        yield from _same_dropout(lower, peers[0])
        return
    yield Target(f"{name}'s share of fp32's predictions", lower.same, least=work.least_same)
    yield Target(f"{name}'s change in AUC", abs(lower.auc - exact.auc), most=work.most_auc_change)
    # One rule holds for all. If spscore misses it, it is widened until spscore is within it, for the peers too.
    least_same = min(work.least_same, lower.same)
    most_change = max(work.most_auc_change, abs(lower.auc - exact.auc))
    faithful = [p for p in peers if p.same >= least_same and abs(p.auc - exact.auc) <= most_change]
    yield _ahead(f"{name} over the fastest faithful peer", lower, faithful, 2 if vnni else 1)
    yield _ahead(f"{name} over the fastest peer", lower, peers, 1)
    for auto in (one for one in results if one.contender.method == "auto"):
        yield Target("auto's time over MaxProb's", lower.rate / auto.rate, most=1.2)


def _same_dropout(ours: Outcome, peer: Outcome) -> Iterator[Target]:
    name, groups = ours.contender.precision, Groups(np.arange(len(ours.losses)))
    auc = compare((peer.confidences, peer.losses), (ours.confidences, ours.losses), groups).auc
    yield Target(f"{name}'s AUC from PyTorch's, in standard errors", abs(auc.rise) / max(auc.se, 1e-9), most=2)
    if peer.earlier_confidences is not None:
        # An AUC of so few rows tells little. PyTorch's masks differ in each round, which gives each row's noise.
        our_noise, their_noise = (
            np.abs(one - peer.confidences).mean() for one in (ours.confidences, peer.earlier_confidences)
        )
        yield Target(
            f"{name}'s confidences from PyTorch's, over PyTorch's from its own", our_noise / their_noise, most=1.5
        )


def _ahead(name: str, ours: Outcome, peers: Sequence[Outcome], least: float) -> Target:
    fastest = max(peers, key=lambda peer: peer.rate)
    return Target(f"{name} ({fastest.contender.name})", ours.rate / fastest.rate, least)

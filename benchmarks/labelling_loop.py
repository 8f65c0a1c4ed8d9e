"""What a budget of labels buys when `spscore sample` draws the rows, and how often its guarantees and intervals fail.

A dump's labelled rows stand for the pool. Their labels are hidden, each seed draws some, and the threshold that those
give is judged on all of them. A draw that finds no threshold counts as no coverage.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import spscore
from spscore.calibration.probabilities import fit_map, probabilities_of
from spscore.metrics.answering import answerable_rows
from spscore.metrics.decisions import Decisions
from spscore.metrics.drawing import Pool, drawing_columns
from spscore.metrics.labelling import with_draw, with_drawn_labels
from spscore.metrics.operating_point import OperatingPoint, Target, operating_point
from spscore.render.result import dump_of
from spscore.store.draw import Draw
from spscore.store.dump import P_CORRECT, Dump, Labelling
from spscore.store.dump_file import read_dump

METHOD, DELTA = "maxprob", 0.05


@dataclass(frozen=True)
class Outcome:
    coverages: np.ndarray
    broken: int
    """The number of draws whose threshold has a true risk above the target."""

    def __str__(self) -> str:
        error = self.coverages.std() / len(self.coverages) ** 0.5
        return f"{self.coverages.mean():5.1%} ± {error:4.1%}, broken in {self.broken:3}"


def pool_in(dump: Dump) -> Pool:
    return Pool.of(dump.select([*drawing_columns(METHOD), "correct", P_CORRECT]).take(np.flatnonzero(dump.labelled)))


def labelled_as_drawn(pool: Pool, draw: Draw, reviewed: np.ndarray | None = None) -> Dump:
    labelling = Labelling(kind=draw.kind, rounds=len(draw.rounds))
    blank = np.zeros(len(pool.dump), bool)
    return with_draw(pool.dump, pool.keys(draw.kind, draw.seed), pool.rates(draw, reviewed), blank, labelling)


def sampled(pool: Pool, budget: int, risk: float, draws: int, rounds: int = 1) -> Iterator[OperatingPoint]:
    """Draw one round after another, until a threshold passes."""
    for seed in range(draws):
        draw = None
        for _ in range(rounds):
            draw, _ = pool.sample(METHOD, budget, risk, seed, draw)
            point = operating_point(with_drawn_labels(labelled_as_drawn(pool, draw)), METHOD, Target(risk, None, DELTA))
            if point.met:
                break
        yield point


def at_random(pool: Pool, budget: int, risk: float, draws: int) -> Iterator[OperatingPoint]:
    """Calibrate on a file of random rows."""
    generator, dump = np.random.default_rng(0), pool.dump
    for _ in range(draws):
        rows = generator.choice(len(pool.dump), budget, replace=False)
        yield operating_point(dump.take(rows), METHOD, Target(risk, None, DELTA))


def judged(pool: Pool, points: Iterator[OperatingPoint], risk: float) -> Outcome:
    confidence = np.where(answerable_rows(pool.dump), pool.dump.array(f"conf_{METHOD}"), -np.inf)
    answered = [confidence >= (point.threshold if point.met else np.inf) for point in points]
    wrong = ~pool.dump.correct
    broken = sum(wrong[rows].mean() > risk for rows in answered if rows.any())
    return Outcome(np.array([rows.mean() for rows in answered]), int(broken))


def audits_that_hold(pool: Pool, coverage: float, rows: int, draws: int) -> int:
    """Count the audits whose interval holds the true risk of the answered rows."""
    reviewed = ~pool.most_confident(METHOD, coverage)
    pool = Pool.of(pool.dump.with_column("abstain", reviewed))
    truth, held = (~pool.dump.correct[~reviewed]).mean(), 0
    for seed in range(draws):
        audited = labelled_as_drawn(pool, pool.audit(METHOD, rows, seed)[0], reviewed)
        low, high = Decisions(audited, "error").answered().risk_interval
        held += low <= truth <= high
    return held


def expected_accuracies(pool: Pool, budget: int, risk: float, draws: int) -> np.ndarray:
    """Return the pool's mean `p_correct` under each sample's map."""
    samples = (labelled_as_drawn(pool, pool.sample(METHOD, budget, risk, seed)[0]) for seed in range(draws))
    return np.array([probabilities_of(pool.dump, fit_map(one, METHOD, None)).mean() for one in samples])


def synthetic_pool(wrong: np.ndarray, confidence: np.ndarray, **columns: np.ndarray) -> Pool:
    return pool_in(dump_of(spscore.eval({f"conf_{METHOD}": confidence, "correct": ~wrong, **columns})))


def false_guarantees(draws: int, group_size: int) -> int:
    """Count the thresholds that pass within two rounds, though every one has a risk of 5.05% at a target of 5%.

    Each draw has a new pool of 2,000 rows, whose groups are wholly right or wholly wrong.
    """
    generator, groups, passed = np.random.default_rng(0), np.arange(2000) // group_size, 0
    dump = synthetic_pool(groups == 0, generator.random(2000), group=groups).dump
    for _ in range(draws):
        dump = dump.with_column("correct", (generator.random(2000) >= 0.0505)[groups])
        pool = Pool.of(dump.with_column("content_hash", generator.integers(2**62, size=2000)))
        passed += next(sampled(pool, 300, 0.05, draws=1, rounds=2)).met
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", type=Path, nargs="*", help="Without any, the worst case is simulated.")
    parser.add_argument("--risks", type=float, nargs="+", default=[0.03, 0.05, 0.1])
    parser.add_argument("--budget", type=int, default=300)
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--no-groups", action="store_true", help="Take every row for a group of its own.")
    options = parser.parse_args()
    budget, draws = options.budget, options.draws
    for size in () if options.dumps else (1, 10):
        print(f"groups of {size}: {false_guarantees(draws, size)} false guarantees in {draws} draws")
    for path in options.dumps:
        dump = read_dump(path)
        pool = pool_in(dump.with_column("group_hash", np.arange(len(dump))) if options.no_groups else dump)
        print(f"{path}: {len(pool.dump):,} rows, {draws} draws")
        for risk in options.risks:
            random = judged(pool, at_random(pool, budget, risk, draws), risk)
            once, twice = (judged(pool, sampled(pool, budget, risk, draws, rounds), risk) for rounds in (1, 2))
            print(f"  {risk:3.0%}: random {random} | sample {once} | up to two rounds {twice}")
        errors = expected_accuracies(pool, budget, options.risks[0], draws) - pool.dump.correct.mean()
        print(f"  the expected accuracy is off by {errors.mean():+.1%}, with a deviation of {errors.std():.1%}")
        print(f"  an audit of 100 of the best 70% holds the true risk in {audits_that_hold(pool, 0.7, 100, draws)}")


if __name__ == "__main__":
    main()

"""How often a cascade's two guarantees fail, by seeded simulation.

A population of rows is made up, or read from two models' dumps of one labelled file. Held-out sets are drawn from its
groups with replacement, and each cascade is judged on all of it.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spscore.arrays import Bools, Ints
from spscore.metrics.cascade_thresholds import AgreementProof, Stage, Stages, proof_rows
from spscore.store.dump_file import read_dump

DELTA = 0.05


@dataclass(frozen=True)
class Population:
    stages: Stages
    differs: Bools

    def draws(self, rows: int, count: int, seed: int) -> Iterator[tuple[Ints, Ints]]:
        """Yield the rows of each held-out set, and their groups. A group that is drawn twice counts as two."""
        generator, order = np.random.default_rng(seed), self.stages.groups.argsort(kind="stable")
        _, starts, sizes = np.unique(self.stages.groups[order], return_index=True, return_counts=True)
        for _ in range(count):
            drawn = generator.integers(len(sizes), size=round(rows / sizes.mean()))
            groups = np.repeat(np.arange(len(drawn)), sizes[drawn])
            yield order[starts[drawn][groups] + np.arange(len(groups)) - groups.searchsorted(groups)], groups


def made_up(group_size: int = 1, flat_risk: float | None = None, groups: int = 40_000) -> Population:
    """The rows of a group are wrong together, and have nearly the same confidences.

    With `flat_risk`, both models have that risk at every confidence, which is the hardest case for a test.
    """
    generator = np.random.default_rng(0)
    doubt = generator.random(groups)
    doubts = doubt, (doubt + generator.random(groups)) / 2
    chances = 0.5 * doubts[0] ** 3, 0.35 * doubts[1] ** 4
    # Evenly spread draws give the population its risk exactly.
    wrong = [generator.permutation(groups) / groups < (flat_risk or chance) for chance in chances]
    stages = (
        Stage(
            1 - 0.99 * own.repeat(group_size) - 0.01 * generator.random(groups * group_size),
            is_wrong.repeat(group_size),
            np.ones(groups * group_size, bool),
        )
        for own, is_wrong in zip(doubts, wrong, strict=True)
    )
    return Population(Stages(*stages, np.arange(groups).repeat(group_size)), (wrong[0] != wrong[1]).repeat(group_size))


def of_dumps(small: Path, large: Path) -> Population:
    dumps = read_dump(small), read_dump(large)
    stages = (Stage(one.array("conf_maxprob"), ~one.correct, np.ones(len(one), bool)) for one in dumps)
    first, second = (np.char.lower(one.array("prediction").astype(str)) for one in dumps)
    return Population(Stages(*stages, dumps[0].array("group_hash")), first != second)


def agreement_trials(population: Population, agreement: float, rows: int, draws: int) -> dict[str, float]:
    """Return the share of the draws whose true agreement is below the target, and means over all the draws."""
    first, outcomes = population.stages.first, []
    for drawn, groups in population.draws(rows, draws, seed=1):
        sample, asked = proof_rows(groups, agreement), []

        def differs(places: Ints, rows: Ints = drawn[sample], asked: list[int] = asked) -> Bools:
            asked.append(len(places))
            return population.differs[rows[places]]

        own, proof = first.take(drawn[sample]), AgreementProof(groups[sample], agreement, DELTA)
        kept = first.answers(proof.lowest_threshold(own.confidence, own.offered, differs))
        true = 1 - (kept & population.differs).mean()
        right = ~np.where(kept, first.wrong, population.stages.second.wrong)
        outcomes.append((true < agreement, true, 1 - kept.mean(), right.mean(), sum(asked) / len(drawn)))
    names = "failed", "agreement", "handed on", "accuracy", "run on the large model"
    return dict(zip(names, np.mean(outcomes, axis=0).tolist(), strict=True))


def risk_trials(population: Population, risk: float, rows: int, draws: int) -> dict[str, float]:
    """Return the share of the draws whose true risk is above the target, and means over all the draws."""
    stages, outcomes = population.stages, []
    for drawn, groups in population.draws(rows, draws, seed=2):
        pair = Stages(stages.first.take(drawn), stages.second.take(drawn), groups).guaranteed(risk, DELTA)
        if pair is None:
            outcomes.append((0, 0, 0, 0))
            continue
        handed, answered, wrong = stages.outcome(pair)
        outcomes.append((wrong.sum() > risk * answered.sum(), 1, answered.mean(), handed.mean()))
    return dict(zip(("failed", "found", "coverage", "handed on"), np.mean(outcomes, axis=0).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dumps", nargs=2, type=Path, metavar=("SMALL", "LARGE"), help="default: made-up rows")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--risk", type=float, default=0.05)
    given = parser.parse_args()
    if given.dumps:
        populations = {"the dumps": of_dumps(*given.dumps)}
    else:
        flat = 1.01 * given.risk
        populations = {"single rows": made_up(), "groups of 5": made_up(5)}
        populations |= {"flat risk": made_up(1, flat), "flat risk, groups of 5": made_up(5, flat)}
    for name, population in populations.items():
        print(f"{name}: the large model's accuracy is {1 - population.stages.second.wrong.mean():.1%}")
        for target, trials, value in (("agreement", agreement_trials, 0.97), ("risk", risk_trials, given.risk)):
            figures = trials(population, value, given.rows, given.draws)
            print(f"  {target} {value:.0%}:", ", ".join(f"{key} {one:.1%}" for key, one in figures.items()), flush=True)


if __name__ == "__main__":
    main()

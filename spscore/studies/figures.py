"""A study's figures: each method's AUC by set and by setting, against MaxProb's on the same rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from spscore.arrays import Bools, Floats, Ints
from spscore.metrics.curve import POINTS, Ranking
from spscore.metrics.intervals import BOOTSTRAP_ROWS, RESAMPLES, Groups, Influence, Interval
from spscore.metrics.paired import ALPHA, holm


@dataclass(frozen=True)
class Ranked:
    """One method's confidences on a set, with the losses of one seed's model."""

    confidence: Floats
    loss: Floats
    correct: Bools


@dataclass(frozen=True)
class RankedSet:
    name: str
    setting: str
    groups: Ints
    ranked: Sequence[Sequence[Ranked]]
    """Indexed by method, with MaxProb first, and then by seed."""


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One method on one set, or its mean over a setting's sets. The field names are the CSV's columns."""

    model: str
    scope: str
    """ "all", or "dropout" for the subsample that got dropout passes."""
    method: str
    cost: str
    setting: str
    set: str | None
    """None for a setting's mean."""
    rows: int
    seeds: int
    accuracy: float
    auc: float
    auc_interval: Interval
    seed_sd: float | None
    difference: float | None = None
    difference_interval: Interval | None = None
    p_value: float | None = None
    beyond_noise: bool = False
    survives_holm: bool = False


@dataclass(frozen=True)
class _Measured:
    """Each array is indexed by method and then by seed. `replicates` has a further axis of resamples."""

    accuracy: Floats
    auc: Floats
    replicates: Floats


def study_figures(model: str, scope: str, costs: dict[str, str], sets: Sequence[RankedSet]) -> list[Figure]:
    """Return each setting's mean figures, then each set's. The keys of `costs` are the methods, in order."""
    measured = [_measure(one) for one in sets]

    def figures(setting: str, name: str | None, members: Sequence[int]) -> list[Figure]:
        mean = _mean([measured[i] for i in members])
        rows, seeds = sum(len(sets[i].groups) for i in members), mean.auc.shape[1]
        return [
            _against_maxprob(
                Figure(
                    model=model,
                    scope=scope,
                    method=method,
                    cost=cost,
                    setting=setting,
                    set=name,
                    rows=rows,
                    seeds=seeds,
                    accuracy=float(mean.accuracy[number].mean()),
                    auc=float(mean.auc[number].mean()),
                    auc_interval=_percentiles(mean.replicates[number].mean(axis=0)),
                    seed_sd=float(mean.auc[number].std(ddof=1)) if seeds > 1 else None,
                ),
                mean,
                number,
            )
            for number, (method, cost) in enumerate(costs.items())
        ]

    members = {one.setting: [i for i, other in enumerate(sets) if other.setting == one.setting] for one in sets}
    means = [figure for setting, numbers in members.items() for figure in figures(setting, None, numbers)]
    by_set = [figure for i, one in enumerate(sets) for figure in figures(one.setting, one.name, [i])]
    return [*_with_holm(means), *_with_holm(by_set)]


def _measure(one: RankedSet) -> _Measured:
    flat = [ranked for by_seed in one.ranked for ranked in by_seed]
    rankings, groups = [(Ranking.of(ranked.confidence), ranked.loss) for ranked in flat], Groups(one.groups)
    aucs = np.array([ranking.curve(loss).auc() for ranking, loss in rankings])
    if len(one.groups) <= BOOTSTRAP_ROWS:
        blocks = ([ranking.curves(loss, counts).aucs() for ranking, loss in rankings] for counts in groups.resamples())
        replicates = np.hstack(list(blocks)).T
    else:
        covariance = groups.covariance([Influence(ranking, loss).auc for ranking, loss in rankings])
        generator = np.random.default_rng(list(one.name.encode()))
        replicates = generator.multivariate_normal(aucs, covariance, RESAMPLES, method="eigh")
    shape = (len(one.ranked), -1)
    accuracy = np.array([ranked.correct.mean() for ranked in flat]).reshape(shape)
    return _Measured(accuracy, POINTS * aucs.reshape(shape), POINTS * replicates.T.reshape(*shape, RESAMPLES))


def _mean(sets: Sequence[_Measured]) -> _Measured:
    """Each set has the same weight, and is resampled separately."""
    return _Measured(*(np.mean(arrays, axis=0) for arrays in zip(*(vars(one).values() for one in sets), strict=True)))


def _against_maxprob(figure: Figure, measured: _Measured, method: int) -> Figure:
    if method == 0:
        return figure
    by_seed = measured.auc[method] - measured.auc[0]
    replicates = (measured.replicates[method] - measured.replicates[0]).mean(axis=0)
    difference, seeds = float(by_seed.mean()), len(by_seed)
    from_seeds = float(by_seed.var(ddof=1)) / seeds if seeds > 1 else 0.0
    variance = float(replicates.var(ddof=1)) + from_seeds
    # Satterthwaite's degrees of freedom: a variance over a few seeds is itself poorly known.
    degrees = min(1e6, (seeds - 1) * (variance / from_seeds) ** 2) if from_seeds > 1e-18 else 1e6
    half_width = float(special.stdtrit(degrees, 1 - ALPHA / 2)) * math.sqrt(variance)
    low, high = (difference - half_width, difference + half_width) if seeds > 1 else _percentiles(replicates)
    p_value = 2 * float(special.stdtr(degrees, -abs(difference) / max(math.sqrt(variance), 1e-9)))
    beyond_noise = low > 1e-9 or high < -1e-9
    return replace(
        figure, difference=difference, difference_interval=(low, high), p_value=p_value, beyond_noise=beyond_noise
    )


def _with_holm(figures: Sequence[Figure]) -> list[Figure]:
    tested = {i: figure.p_value for i, figure in enumerate(figures) if figure.p_value is not None}
    adjusted = dict(zip(tested, holm(list(tested.values())) if tested else (), strict=True))
    return [replace(f, survives_holm=f.beyond_noise and adjusted[i] <= ALPHA) for i, f in enumerate(figures)]


def _percentiles(replicates: Floats) -> Interval:
    low, high = np.quantile(replicates, [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)

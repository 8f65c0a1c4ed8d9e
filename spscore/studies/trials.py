"""Running one seed of one model: every method's confidences on every set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spscore.calibration.confidence import Calibration, add_confidences, calibrated_among, from_heldout, text_model
from spscore.calibration.text_training import TextTraining
from spscore.estimators.calib_t import CalibT
from spscore.estimators.cost import cost_of
from spscore.estimators.maxprob import MaxProb
from spscore.estimators.protocol import Estimator
from spscore.scoring.runner import Runner
from spscore.store.dump import Dump
from spscore.studies.plan import Plan, Trial, ensembling
from spscore.studies.rows import StudyRows, sets_in
from spscore.studies.scoring import CachedScorer
from spscore.tasks.classification.task import ensembled

LABEL_SMOOTHING = "label_smoothing"


@dataclass(frozen=True)
class Line:
    """A line of the table, for one seed: a method's confidences in each set's dump."""

    name: str
    method: str
    cost: str
    dumps: Sequence[Dump]


def run_trial(plan: Plan, trial: Trial, sets: Sequence[StudyRows], work: Path) -> dict[str, list[Line]]:
    """The lines on "all" rows, and those on the "dropout" rows where these are fewer. MaxProb's comes first."""
    scorer = CachedScorer(trial.name, Runner(trial.model.bundle(plan.shelf), plan.running), work / "scores")
    passes = scorer.runner.passes(plan.estimators)
    scopes = {"all": passes}
    if passes and any(len(rows.dropout_examples) < len(rows.examples) for rows in sets):
        scopes = {"all": 0, "dropout": passes}
    calibrations = _calibrations(plan, trial, scorer, work)
    lines = {
        scope: list(_lines(plan, scorer, sets_in(scope, sets), own, calibrations)) for scope, own in scopes.items()
    }
    if trial.smoothed:
        runner = Runner(trial.smoothed.bundle(plan.shelf), plan.running)
        scorer = CachedScorer(f"{trial.name} with label smoothing", runner, work / "scores")
        for scope in scopes:
            chosen = [replace(rows, examples=rows.chosen(scope == "dropout")) for rows in sets_in(scope, sets)]
            dumps = [add_confidences(scorer.dump(rows, 0), [MaxProb()], {}) for rows in chosen]
            lines[scope].insert(1, Line(LABEL_SMOOTHING, MaxProb.name, "1 pass, training again", dumps))
    return lines


def _calibrations(plan: Plan, trial: Trial, scorer: CachedScorer, work: Path) -> dict[str, Calibration]:
    calibrations: dict[str, Calibration] = {}
    by_passes: dict[int, Dump] = {}
    for estimator in calibrated_among(plan.estimators):
        assert trial.heldout is not None
        if (passes := scorer.runner.passes([estimator])) not in by_passes:
            by_passes[passes] = scorer.dump(trial.heldout, passes, states=scorer.runner.states(plan.estimators))
        dump = by_passes[passes]
        if isinstance(estimator, CalibT):
            examples = {example.content_hash: example for example in trial.heldout.examples}
            calibrations |= TextTraining(plan.calib_t_base, examples, plan.running).fit(dump, work)
        else:
            calibrations |= from_heldout([estimator], dump)
    return calibrations


def _lines(
    plan: Plan, scorer: CachedScorer, sets: Sequence[StudyRows], passes: int, calibrations: dict[str, Calibration]
) -> Iterator[Line]:
    samples = plan.running.samples
    estimators = [estimator for estimator in plan.estimators if estimator.passes(samples) <= passes]
    calibrator = text_model(calibrations)
    scored = (scorer.dump(rows, passes, calibrator, scorer.runner.states(plan.estimators)) for rows in sets)
    dumps = [add_confidences(dump, estimators, calibrations).without_states() for dump in scored]
    for estimator in estimators:
        cost = cost_of(estimator, samples).in_brief
        yield Line(estimator.name, estimator.name, cost, dumps)
        if plan.ensemble and ensembling([estimator]):
            yield Line(f"{estimator.name}_ensemble", estimator.name, cost, [_ensemble(d, estimator) for d in dumps])


def _ensemble(dump: Dump, estimator: Estimator) -> Dump:
    passes = estimator.passes(dump.provenance.passes)
    return add_confidences(ensembled(dump.only_methods([]), passes), [estimator], {})

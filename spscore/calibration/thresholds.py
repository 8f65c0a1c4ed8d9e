"""Choosing the method and the threshold that meet a target best on held-out rows."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from spscore.adapters.gold_sheet import FILL_IN
from spscore.adapters.rows import named_rows
from spscore.arrays import Bools, Floats, Ints
from spscore.calibration.decisions import given_confidences, require_same_scale
from spscore.data.columns import plain
from spscore.errors import InputError, counted, listed, quoted
from spscore.estimators.catalog import ESTIMATORS
from spscore.estimators.folds import assign_folds
from spscore.estimators.methods import asked_methods
from spscore.metrics.answering import DECIDING_COLUMNS, abstentions, answerable_rows, is_never_truncated
from spscore.metrics.curve import rows_covering
from spscore.metrics.decisions import row_costs
from spscore.metrics.drift import heldout_profile
from spscore.metrics.intervals import Groups, Z
from spscore.metrics.labelling import (
    DRAW_COLUMNS,
    DRAWN,
    Drawn,
    estimated_losses,
    is_drawn,
    label_weights,
    with_drawn_labels,
)
from spscore.metrics.operating_point import (
    Calibrated,
    OperatingPoint,
    Target,
    operating_point,
    point_per_group,
    rule_of,
)
from spscore.metrics.scale import scale_of
from spscore.metrics.slices import positions_among, slice_column, slices_of
from spscore.render.formatting import cost_text, percent
from spscore.scoring.dumps import join_dumps
from spscore.store.calibrators import Calibrators
from spscore.store.conditions import Conditions
from spscore.store.dump import CONFIDENCE, Dump, require_labelled
from spscore.store.threshold import Rule, StoredThreshold
from spscore.tasks.units import ROW

log = logging.getLogger(__name__)

FROM_LABELS = ("label", "correct", "goldlabel", "goldanswers", "answers", "answerable", "f1")
ROWS_PER_VALUE = 10
"""With fewer, a column could tell the labels by chance."""
FEWEST_TO_SPLIT = 500
"""With fewer labels, halving them costs a guaranteed threshold more coverage than a fitted method gains."""
COVERAGE_TOLERANCE = 0.05
BEYOND_NOISE = NormalDist().inv_cdf(0.99)


def can_spare_half(heldout: Dump, target: Target) -> bool:
    """Return whether half of the labels can go to a method's fit. Only their number decides, as the guarantee needs."""
    labelled = int(with_drawn_labels(heldout).labelled.sum())
    if not target.risk or target.force or labelled >= FEWEST_TO_SPLIT:
        return True
    log.warning(
        "%s: %s are too few to fit a method on half of them, so all of them set the threshold of a method that needs "
        "no fitting.\nTo split them all the same, add --force.",
        *(heldout.name, counted(labelled, "labelled row")),
    )
    return False


def split_in_half(dump: Dump) -> tuple[Dump, Dump]:
    """Return two parts that share no group: one to fit on, and one to choose the threshold on."""
    first = assign_folds(dump := with_drawn_labels(dump), 2) == 0
    if first[dump.labelled].all():
        raise InputError(f"{dump.name}: has too few labelled rows to fit on some and choose a threshold on others.")
    return dump.take(np.flatnonzero(first)), dump.take(np.flatnonzero(~first))


def choose_threshold(heldout: Dump, choosing: Dump, methods: Sequence[str], target: Target) -> Calibrated:
    """Find each method's threshold on `choosing`, which is all or part of `heldout`, and take the best."""
    if heldout.labelled.any():
        heldout, choosing = with_drawn_labels(heldout), with_drawn_labels(choosing)
    else:
        heldout, choosing = heldout.without(*DRAW_COLUMNS), choosing.without(*DRAW_COLUMNS)
    with_unlabelled = choosing
    if target.needs_labels and not is_drawn(choosing):
        choosing = choosing.take(np.flatnonzero(require_labelled(choosing).labelled))
    if target.per is not None:
        target = replace(target, per=_group_column(heldout, target.per))
    # Taking the best of several methods is one more choice made on these rows, so the methods share delta.
    shared = replace(target, delta=target.delta / len(methods))
    points = [_judged_point(choosing, name, shared) for name in methods] if target else []
    points.sort(key=lambda point: (not point.met, _loss_of(point, target)))
    best = points[0] if points and points[0].met else None
    costs, run, judged = target.costs, heldout.provenance, heldout.labelled & ~heldout.unanswered
    outcome = Calibrated(
        met=best is not None or not target,
        labelled=int(judged.sum()),
        mistakes=int((judged & ~heldout.correct).sum()),
        labelling=run.labelling if is_drawn(heldout) else None,
        mean_grade=float(np.average(heldout.grades, weights=label_weights(heldout) * judged))
        if heldout.is_graded and judged.any()
        else None,
        target_risk=target.risk,
        target_coverage=target.coverage,
        delta=target.delta,
        cost_wrong=target.cost_wrong,
        cost_review=target.cost_review,
        cost=best.cost if best else None,
        cost_answering_all=costs and _cost_of_answering_all(choosing, costs),
        cost_reviewing_all=target.cost_review,
        method=best.method if best else None,
        threshold=best.threshold if best else None,
        per=target.per,
        per_group=points[0].per_group if points else (),
        thresholds=tuple(points),
    )
    if best is None:
        return outcome
    profile = heldout_profile(with_unlabelled, best.method)
    return replace(
        outcome,
        profile=profile,
        unit=run.conditions.unit or ROW,
        log_model=run.log_model,
        scale=scale_of(np.array(profile.quantiles)),
        reviews_truncated=is_never_truncated(choosing),
    )


def require_whole_draw(heldout: Dump) -> Dump:
    """Refuse drawn labels that cannot describe all the rows, since the coverage and `p_correct` have to."""
    if (labelling := heldout.provenance.labelling) is None or labelling.even:
        return heldout
    if (drawn := Drawn.of(heldout)) and drawn.rates.all() and labelling.blank:
        raise InputError(
            f"{heldout.name}: of the {labelling.drawn:,} rows that were drawn, {len(labelling.blank):,} have no label: "
            f"{named_rows(labelling.blank)}.\n{FILL_IN}"
        )
    return require_labelled(heldout)


def require_label_order(heldout: Dump, force: bool) -> None:
    """Refuse rows whose verdicts are likely wrong, since all that is fitted on them would be too."""
    if (sign := heldout.provenance.label_order) and not force:
        raise InputError(f"{sign}\nIf the labels are right as they are, add --force.")


def threshold_for_tables(tables: Sequence[Dump], typed: Sequence[str], target: Target) -> Calibrated:
    """Choose a threshold for scores that were made elsewhere. There is no bundle to store it in."""
    table, first = join_dumps(tables), tables[0]
    if not target:
        raise InputError(
            f"{table.name}: holds scores made elsewhere.\n"
            "Give --target-risk, --target-coverage, or --cost-wrong and --cost-review."
        )
    asked = asked_methods(table.methods, typed)
    if missing := [name for name in asked if name not in table.methods]:
        raise InputError(
            f"{table.name}: has {listed(table.methods)} but not {listed(missing)}.\n"
            "No calibrator can be stored for scores made elsewhere, so name one of the table's own confidences."
        )
    for other in tables[1:]:
        for method in asked:
            require_same_scale(other, method, given_confidences(first, method), first.name, "")
    for part in tables:
        require_label_order(require_whole_draw(part) if target.needs_labels else part, target.force)
    log.info(
        "%s: a threshold for a table of scores is not stored in a bundle. For that, give the dataset file or its dump",
        table.name,
    )
    return choose_threshold(table, table, asked, target)


def threshold_to_store(outcome: Calibrated, conditions: Conditions, calibrators: Calibrators) -> StoredThreshold | None:
    """Return the rule that was chosen, with what it holds for, or None if there was no target."""
    if (rule := rule_of(outcome)) is None:
        return None
    return StoredThreshold(
        **rule.rule_fields(),
        rows=outcome.thresholds[0].rows,
        risk=outcome.thresholds[0].risk,
        conditions=ESTIMATORS[rule.method].conditions(conditions),
        calibrator_sha256=calibrators[rule.method].sha256 if rule.method in calibrators else None,
    )


def _loss_of(point: OperatingPoint, target: Target) -> float:
    if point.cost is not None:
        return point.cost
    return -point.coverage if target.risk else point.risk or 0


def _point(dump: Dump, method: str, target: Target) -> OperatingPoint:
    if target.per is None:
        return operating_point(dump, method, target)
    return point_per_group(dump, method, target, target.per)


def _judged_point(dump: Dump, method: str, target: Target) -> OperatingPoint:
    dump = dump.select(_columns_for(method, target))
    point = _point(dump, method, target)
    if costs := target.costs:
        point = replace(point, cost=float(_costs_out_of_fold(dump, method, target, costs).mean()))
    if not point.met or target.risk:
        return point
    answered = ~abstentions(dump, _rule_of(point, target))
    if costs and point.cost is not None and point.cost <= costs[1] and (answered == answerable_rows(dump)).all():
        # This threshold is to answer all, though each fold's would miss a row below the other folds' lowest.
        point = replace(point, cost=_cost_of_answering_all(dump, costs))
    groups = positions_among(dump, target.per, [one.value for one in point.per_group]) if target.per else None
    fault = _dearer(dump, point, costs) if costs else _far_from_coverage(dump, point, target.coverage or 1)
    fault = fault or _answers_the_worse_rows(dump, answered, groups)
    if fault and target.force:
        log.warning("%s: the %s threshold %s.", dump.name, method, fault)
    return replace(point, met=False, fault=fault) if fault and not target.force else point


def _dearer(dump: Dump, point: OperatingPoint, costs: tuple[float, float]) -> str | None:
    """The cheapest threshold on the rows that chose it may still cost more on other rows than having none."""
    cost, way = min((costs[1], "reviewing"), (_cost_of_answering_all(dump, costs), "answering"))
    if point.cost is None or point.cost <= cost * (1 + 1e-9):
        return None
    return f"costs {cost_text(point.cost)} per row out of fold, and {way} every row costs only {cost_text(cost)}"


def _far_from_coverage(dump: Dump, point: OperatingPoint, coverage: float) -> str | None:
    def is_far(reached: float, rows: int) -> bool:
        """On few rows, any threshold's coverage is uncertain by more than the tolerance."""
        tolerance = max(COVERAGE_TOLERANCE, Z * math.sqrt(coverage * (1 - coverage) / rows))
        return round(abs(reached - rows_covering(coverage, rows) / rows), 9) >= tolerance

    for group in point.per_group:
        if group.threshold is not None and is_far(group.coverage, group.rows):
            return f"answers {percent(group.coverage)} of the rows of {quoted(group.value)}, because so many tie"
    if not is_far(point.coverage, len(dump)):
        return None
    cause = "so many tie" if point.coverage > coverage else "some groups get no threshold"
    return f"answers {percent(point.coverage)} of the rows, because {cause}"


def _answers_the_worse_rows(dump: Dump, answered: Bools, groups: Ints | None) -> str | None:
    """Compare the answered rows with those under the same threshold. `groups` says which threshold each row has."""
    judged = dump.labelled & answerable_rows(dump)
    if len(np.unique(answered[judged])) < 2:
        return None
    answered, loss = answered[judged], 1 - dump.grades[judged]
    groups = np.zeros(len(loss), np.int64) if groups is None else groups[judged]

    def centred(values: Floats | Bools) -> Floats:
        return np.asarray(values - np.bincount(groups, values)[groups] / np.bincount(groups)[groups])

    products = centred(answered) * centred(loss)
    noise = max(Groups(dump.array("group_hash")[judged]).standard_error(products), products.std() / len(loss) ** 0.5)
    if products.mean() <= BEYOND_NOISE * noise + 1e-12:
        return None
    return (
        f"answers the worse rows: their risk is {percent(loss[answered].mean())}, against "
        f"{percent(loss[~answered].mean())} for the others. If the score is an uncertainty, negate it"
    )


def _cost_of_answering_all(dump: Dump, costs: tuple[float, float]) -> float:
    return float(row_costs(answerable_rows(dump), 1 - estimated_losses(dump), *costs).mean())


def _rule_of(point: OperatingPoint, target: Target) -> Rule:
    thresholds = {group.value: group.threshold for group in point.per_group}
    return Rule(method=point.method, threshold=point.threshold, per=target.per, group_thresholds=thresholds)


def _columns_for(method: str, target: Target) -> list[str]:
    """The rows are split many times, and a dump's other columns can be large."""
    columns = [CONFIDENCE + method, *DECIDING_COLUMNS, "correct", "content_hash", "group_hash", target.per or ""]
    return list(dict.fromkeys([*columns, *DRAW_COLUMNS, DRAWN + "correct"]))


def _costs_out_of_fold(dump: Dump, method: str, target: Target, costs: tuple[float, float]) -> Floats:
    """Return each row's cost under the threshold that the other folds choose. Its own fold would flatter it."""
    fold, answered = assign_folds(dump), np.zeros(len(dump), bool)
    for number in np.unique(fold):
        others, rows = dump.take(np.flatnonzero(fold != number)), np.flatnonzero(fold == number)
        if answerable_rows(others).any() and (point := _point(others, method, target)).met:
            answered[rows] = ~abstentions(dump.take(rows), _rule_of(point, target))
    return row_costs(answered, 1 - estimated_losses(dump), *costs)


def refuse_labels(per: str, columns: Mapping[str, str]) -> None:
    """Refuse what is known by its name to come from the labels. `columns` is the user's --columns."""
    named = [columns.get(role, "") for role in ("label", "answers", "correct")]
    if plain(per) in (*FROM_LABELS, *filter(None, map(plain, named))):
        raise _comes_from_labels(per, "it comes from the labels")


def _group_column(heldout: Dump, per: str) -> str:
    """Return the dump's name for the column. Refuse one that is the labels under another name."""
    column = "prediction" if plain(per) == "prediction" and heldout.has("prediction") else None
    column = column or slice_column(heldout, per, "--per", refused=FROM_LABELS)
    values = list(slices_of(heldout, column, "--per"))
    labelled = heldout.take(np.flatnonzero(heldout.labelled))
    if column != "prediction" and len(labelled) >= ROWS_PER_VALUE * len(values):
        groups = positions_among(labelled, column, values)
        for outcome in filter(labelled.has, ("label", "correct")):
            codes = labelled.texts(outcome).dictionary_encode(null_encoding="encode")
            pairs = np.unique(groups * len(codes.dictionary) + codes.indices.to_numpy())
            if len(codes.dictionary) > 1 and len(pairs) == len(np.unique(groups)):
                raise _comes_from_labels(per, f"its value tells each row's {quoted(outcome)}")
    return column


def _comes_from_labels(per: str, cause: str) -> InputError:
    return InputError(
        f"--per {quoted(per)}: {cause}, and a new row's label is not known when its threshold is picked.\n"
        "For a threshold per class, use --per prediction."
    )

"""What `calibrate` says: each method's threshold, and either its promise or what would help."""

from collections.abc import Iterator

from spscore.errors import counted
from spscore.metrics.operating_point import TOO_FEW_ROWS, Calibrated, GroupPoint, OperatingPoint
from spscore.render.cascade import cascade_blocks
from spscore.render.document import Block, Document, Headline, Items, Paragraph, Table
from spscore.render.formatting import NONE, cost_text, percent, rough_percent, share, threshold_text
from spscore.render.labelling import labelling_text


def calibrated_document(done: Calibrated) -> Document:
    quality = counted(done.mistakes, "mistake")
    if done.mean_grade is not None:
        quality = f"a mean grade of {done.mean_grade:.2%}; risk is 1 - grade"
    blocks: list[Block] = [Paragraph(f"held out: {counted(done.labelled, 'labelled row')} with {quality}")]
    if done.cascade and not done.labelled:
        blocks = []
    if done.labelling:
        blocks.append(Paragraph(labelling_text(done.labelling)))
        if done.target_risk and len(done.labelling.blank) > done.labelling.unreached:
            blocks.append(Paragraph("a blank row counts as a mistake, since it may have been skipped for being hard"))
    if done.fitted:
        blocks.append(Paragraph(f"fitted {', '.join(done.fitted)} on {counted(done.fitted_rows, 'row')}"))
    if done.p_correct:
        blocks.append(Paragraph(f"fitted p_correct for {', '.join(done.p_correct)}"))
    if done.cascade:
        blocks += cascade_blocks(done, done.cascade)
    elif done.thresholds:
        blocks += _thresholds(done, done.thresholds[0])
    stored = Paragraph(f"stored in {done.model}" if done.model else "nothing was stored")
    return [Headline(_outcome_text(done)), *blocks, stored]


def _outcome_text(done: Calibrated) -> str:
    if not done.met:
        return (
            "No threshold was set, because none meets the target." if not done.cost_wrong else "No threshold was set."
        )
    if not done.thresholds:
        return "The methods are fitted, and no threshold was asked for."
    if done.cascade and (system := done.cascade.cascade):
        return f"The cascade hands {rough_percent(system.handed_on)} of the held-out rows to the large model."
    best = done.thresholds[0]
    subject = f"The thresholds per {done.per} answer" if done.per else "The threshold answers"
    text = f"{subject} {rough_percent(best.coverage)} of the held-out rows"
    if best.risk is None:
        return f"{text}."
    if done.mean_grade is not None:
        return f"{text}, and their mean grade is {rough_percent(1 - best.risk)}."
    return f"{text}, and {rough_percent(best.risk) if best.risk else 'none'} of those are wrong."


def _thresholds(done: Calibrated, best: OperatingPoint) -> Document:
    header = ["method", "threshold", f"coverage of {best.rows:,}", "risk", ""]
    blocks: list[Block] = [Table(header, [_row(point, done) for point in done.thresholds])]
    if done.per:
        header = [done.per, "rows", "threshold", "coverage", "risk", ""]
        blocks.append(Table(header, [_group_row(group, done) for group in done.per_group]))
    if best.largest_group > 1 and (done.target_risk or best.risk_bound):
        groups = f"{counted(best.groups, 'group')} of up to {best.largest_group:,} rows"
        blocks.append(Paragraph(f"the rows are in {groups}, and the bound allows for each group to err together"))
    return [*blocks, *(map(Paragraph, _promise(done, best)) if done.met else _advice(done, best))]


def _group_row(group: GroupPoint, done: Calibrated) -> list[str]:
    if group.threshold is not None:
        return [
            group.value,
            f"{group.rows:,}",
            threshold_text(group.threshold),
            percent(group.coverage),
            percent(group.risk, digits=2),
            "",
        ]
    if group.status == TOO_FEW_ROWS:
        cause = "too few rows"
    elif group.rows_needed:
        cause = f"too few rows; roughly {group.rows_needed:,} would do"
    else:
        cause = "no threshold is cheaper" if done.cost_wrong else "no threshold meets the target"
    return [group.value, f"{group.rows:,}", NONE, percent(0), NONE, f"all go to review: {cause}"]


def _row(point: OperatingPoint, done: Calibrated) -> list[str]:
    if point.fault:
        status = "rejected"
    elif point.cost is not None:
        status = f"costs {cost_text(point.cost)} per row"
    elif done.target_risk is None:
        status = "" if point.met else "short of the target"
    else:
        status = "unguaranteed" if point.threshold is not None else "none meets the target"
        status = "guaranteed" if point.met else status
    threshold = threshold_text(point.threshold)
    threshold = f"per {done.per}" if done.per else threshold
    return [point.method, threshold, percent(point.coverage), percent(point.risk, digits=2), status]


def _promise(done: Calibrated, best: OperatingPoint) -> list[str]:
    verb = "deployed" if done.model else "use"
    least = f"the threshold of its {done.per}" if done.per else repr(best.threshold)
    lines = [f"{verb} {best.method}: answer where its confidence is at least {least}"]
    if done.per:
        lines += [f"a row whose {done.per} has no threshold, or is not listed, goes to review"]
    if done.reviews_truncated:
        lines += ["a truncated row goes to review, because no held-out row was truncated"]
    if done.cost is not None:
        lines += [f"cost per row: {cost_text(done.cost)}, estimated out of fold; {_plain_costs(done)}"]
    if best.risk_bound is not None:
        bound = share(best.risk_bound) if done.target_risk else percent(best.risk_bound, digits=2)
        lines += [f"with probability {share(1 - done.delta)}, the risk on data like this is at most {bound}"]
        lines[-1] += ", in all groups at once" if done.per else ""
    return lines


def _plain_costs(done: Calibrated) -> str:
    answering, reviewing = (cost_text(cost or 0) for cost in (done.cost_answering_all, done.cost_reviewing_all))
    return f"answering all costs {answering}, and reviewing all costs {reviewing}"


def _advice(done: Calibrated, best: OperatingPoint) -> Document:
    if rejected := [point for point in done.thresholds if point.fault]:
        faults = [Paragraph(f"the {point.method} threshold {point.fault}") for point in rejected]
        return [*faults, Paragraph("to use it all the same, add --force")]
    if done.cost_wrong:
        advice = f"no threshold is cheaper than reviewing every row; per row, {_plain_costs(done)}"
    elif done.per:
        advice = "no group has a threshold that meets the target. More labelled rows, or fewer groups, would help"
    elif done.target_risk is None:
        advice = f"the model gives an answer for only {percent(best.coverage)} of the rows; lower --target-coverage"
    else:
        target = f"the risk under {share(done.target_risk)} with probability {share(1 - done.delta)}"
        return [Paragraph(f"no threshold keeps {target}. What would help:"), Items(list(_remedies(done, best)))]
    return [Paragraph(advice)]


def _remedies(done: Calibrated, best: OperatingPoint) -> Iterator[str]:
    if drawn := done.labelling:
        if len(drawn.blank) > drawn.unreached:
            yield "labels for the blank rows, or - where none applies"
        further = f", of roughly {best.rows_needed - drawn.labelled:,} rows" if best.rows_needed else ""
        if drawn.unreached:
            yield f"labelling the last {drawn.unreached:,} rows of the sheet"
        else:
            yield f"another round{further}: `spscore sample` with --gold and the sheets so far"
    elif best.rows_needed is None:
        yield "more labelled rows, or a better model: even the most confident of these do not show so low a risk"
    else:
        yield f"more labelled rows: roughly {best.rows_needed:,} instead of {best.rows:,} to choose the threshold on"
    if best.groups < best.rows and not drawn:
        yield f"new rows must be in new groups: these make {counted(best.groups, 'group')}, and the test counts groups"
    if not drawn and best.largest_group > 2 * best.rows / best.groups:
        yield f"one row of each repeated text: a group of {best.largest_group:,} rows weighs on the bound"
    if reachable := [point.reachable_risk for point in done.thresholds if point.reachable_risk]:
        yield f"a higher target: these rows would support --target-risk {min(reachable):g}"
    if len(done.thresholds) > 1 or best.rows < done.labelled:
        gets = "all the rows and all of --delta" if len(done.thresholds) > 1 else "all the rows"
        yield f"a single method that needs no fitting, such as maxprob, which gets {gets}"
    yield "a higher --delta"

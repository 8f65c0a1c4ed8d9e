"""What `calibrate --then` says: each model alone beside the cascade, and its promise or what would help."""

from collections.abc import Iterator

from spscore.errors import counted
from spscore.metrics.operating_point import Calibrated, CascadeChoice, System
from spscore.render.document import Block, Document, Items, Paragraph, Table
from spscore.render.formatting import NONE, cost_text, percent, share, threshold_text


def cascade_blocks(done: Calibrated, choice: CascadeChoice) -> Document:
    best = done.thresholds[0]
    blocks: list[Block] = [
        Paragraph(
            f"chosen on {counted(best.rows, 'row')}, with the answers of {choice.model} to {choice.large_rows:,}"
        ),
        _side_by_side(done, choice),
    ]
    if best.largest_group > 1 and not done.cost_wrong:
        groups = f"{counted(best.groups, 'group')} of up to {best.largest_group:,} rows"
        blocks.append(Paragraph(f"the rows are in {groups}, and the bound allows for each group to err together"))
    return [*blocks, *(map(Paragraph, _promise(done, choice)) if done.met else _advice(done, choice))]


def _side_by_side(done: Calibrated, choice: CascadeChoice) -> Table:
    named = {"small model alone": choice.small, "large model alone": choice.large, "cascade": choice.cascade}
    systems = {name: system for name, system in named.items() if system}
    columns = {"handed on": [percent(one.handed_on) for one in systems.values()]}
    if choice.target_agreement:
        columns["agreement"] = [percent(one.agreement) for one in systems.values()]
    else:
        columns["coverage"] = [percent(one.coverage) for one in systems.values()]
        columns["risk"] = [percent(one.risk, digits=2) for one in systems.values()]
    if done.cost_wrong:
        columns["cost per row"] = [cost_text(one.cost or 0) for one in systems.values()]
    if any(one.seconds_per_row for one in systems.values()):
        columns["ms per row"] = list(map(_milliseconds, systems.values()))
    return Table(["", *columns], list(zip(systems, *columns.values(), strict=True)))


def _milliseconds(system: System) -> str:
    return NONE if system.seconds_per_row is None else f"{1000 * system.seconds_per_row:,.2f}"


def _promise(done: Calibrated, choice: CascadeChoice) -> Iterator[str]:
    assert choice.rule is not None
    assert choice.cascade is not None
    if choice.cascade.handed_on == 1:
        yield "deployed: hand on every row"
    else:
        yield f"deployed {done.method}: the small model answers where its confidence is at least {done.threshold!r}"
    certainty = f"with probability {share(1 - done.delta)}"
    if choice.target_agreement:
        least = share(choice.target_agreement)
        yield f"{certainty}, the cascade gives the large model's prediction on at least {least} of rows like these"
    elif choice.rule.threshold is None:
        yield "the other rows go to review, and none is handed on"
    else:
        yield f"the large model answers from {threshold_text(choice.rule.threshold)}, and the other rows go to review"
    if done.target_risk:
        yield f"{certainty}, the risk on data like this is at most {share(done.target_risk)}"
    if done.cost_wrong:
        yield "the costs are estimated out of fold"
    if choice.drawback:
        yield f"the cascade is not worth it: {choice.drawback}"
    elif choice.cascade.seconds_per_row and choice.large.seconds_per_row:
        gain = choice.large.seconds_per_row / choice.cascade.seconds_per_row
        yield f"it is {gain:.1f} times as fast as the large model"


def _advice(done: Calibrated, choice: CascadeChoice) -> Document:
    if done.cost_wrong:
        return [Paragraph("the cascade is not worth it: no pair of thresholds is cheaper than reviewing every row")]
    certainty = f"with probability {share(1 - done.delta)}. What would help:"
    if choice.target_agreement:
        rows = f"more rows, which need no labels: at least {done.thresholds[0].rows_needed:,}, and better thousands"
        problem = f"the rows are too few to show an agreement of {share(choice.target_agreement)} {certainty}"
        return [Paragraph(problem), Items([rows, "a lower --target-agreement", "a higher --delta"])]
    remedies = ["more labelled rows", "a higher --target-risk", "a higher --delta"]
    remedies += [
        f"the {name} model alone" for name, one in (("small", choice.small), ("large", choice.large)) if one.coverage
    ]
    return [
        Paragraph(f"no pair of thresholds keeps the risk under {share(done.target_risk or 0)} {certainty}"),
        Items(remedies),
    ]

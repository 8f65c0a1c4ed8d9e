"""What is said of labels that are on only a part of the rows, and of figures that need none."""

from spscore.errors import counted, listed, quoted
from spscore.metrics.figures import Summary
from spscore.render.formatting import percent
from spscore.store.draw import AUDIT
from spscore.store.dump import CHOSEN, Labelling

NAMED_IDS = 10


def labelling_text(labelling: Labelling) -> str:
    """Say how the rows were drawn, and what came back."""
    if labelling.kind == CHOSEN:
        return f"the {counted(labelling.uncounted, 'labelled row')} are a chosen part, which cannot stand for the whole"
    rounds = f" in {labelling.rounds} rounds" if labelling.rounds > 1 else ""
    purpose = "went to review" if labelling.kind == AUDIT else f"were drawn{rounds}"
    parts = [f"{counted(labelling.drawn, 'row')} {purpose}, and {labelling.labelled:,} of them are labelled"]
    if labelling.blank:
        parts.append(f"{len(labelling.blank):,} left blank: {listed(map(quoted, labelling.blank), NAMED_IDS)}")
    if labelling.unreached:
        parts.append(f"the last {labelling.unreached:,} of the sheet count as not drawn")
    if labelling.uncounted:
        parts.append(f"{counted(labelling.uncounted, 'label')} on other rows left out")
    return "; ".join(parts)


def weighing_text(labelling: Labelling) -> str:
    """Say which of the drawn labels each figure rests on. The text is empty if all rest on all."""
    if labelling.kind == CHOSEN or 0 < labelling.even == labelling.labelled:
        return ""
    if not labelling.even:
        return "These labels cannot stand for all the rows, so there is no accuracy or AUC."
    return (
        "The accuracy weighs each label by the rows that it stands for. "
        f"The AUC and the curves rest on the {labelling.even:,} that are a plain random sample."
    )


def expected_text(result: Summary) -> str:
    """Give the estimates from `p_correct`. The text is empty if there are none."""
    if result.expected_accuracy is None:
        return ""
    risk = result.answered.expected_risk if result.answered else None
    figures = "" if risk is None else f"expected risk {percent(risk, digits=2)} and "
    figures += f"expected accuracy {percent(result.expected_accuracy)}"
    return f"{figures}, estimated from p_correct without labels; under a shift the truth is often worse"

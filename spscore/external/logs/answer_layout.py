"""Which column of a table of generated answers has which role."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from spscore.data import score_columns as usual
from spscore.data.block import Block
from spscore.data.columns import ID, Columns, Ranks, names_in, plain
from spscore.data.table import Table
from spscore.errors import InputError, listed, quoted
from spscore.external.layout import ScoresLayout, confidence_columns

log = logging.getLogger(__name__)

ROLES = (
    *("logprobs", "prediction", "answers", "label", "correct", "finish_reason"),
    *("confidence", "group", "id"),
)
_PREDICTION: Ranks = (*usual.PREDICTION, *usual.RARER_PREDICTION, *usual.GENERATED)
_GOLD: Ranks = (*usual.ANSWERS, *usual.LABEL, *usual.RARER_LABEL, *usual.ANSWER)
_MAY_BE_PREDICTION = ("text", "answer")
"""These are as often the model's input and the gold answer."""
_FINISH_REASON: Ranks = (("finishreason",), ("stopreason", "donereason"))


@dataclass(frozen=True)
class AnswerLayout:
    scores: ScoresLayout
    """The roles that any table of scores has. Its label is the column of gold answers."""
    logprobs: str | None
    aliases: str | None
    finish_reason: str | None
    error: str | None

    @property
    def own_roles(self) -> dict[str, str]:
        roles = {role: getattr(self, role) for role in ("logprobs", "aliases", "finish_reason", "error")}
        return {role: column for role, column in roles.items() if column}

    @property
    def holds_lists(self) -> bool:
        """Whether the gold column's name or role says that it holds lists."""
        name = plain((self.scores.label or "").rpartition(":")[2])
        return name in names_in(usual.ANSWERS)


def logprobs_column(table: Table) -> str | None:
    return next(iter(Columns(table, {}, ()).candidates(usual.LOGPROBS)), None)


def has_answer_lists(table: Table) -> bool:
    """Return whether lists of gold answers are all that can judge a table's predictions."""
    columns = Columns(table, {}, ())
    judges = [*usual.CORRECT, *usual.LABEL, *usual.RARER_LABEL, *usual.PROBABILITIES]
    return columns.has(usual.ANSWERS) and columns.has(_PREDICTION) and not columns.has(judges)


def id_column(columns: Columns) -> str | None:
    """A batch's own id for a line is not the one that its request was given."""
    return columns.given.get("id", next(iter(columns.candidates([*usual.CUSTOM_ID, *ID])), None))


def answer_layout(table: Table, block: Block, given: Mapping[str, str]) -> AnswerLayout:
    columns = Columns(table, given, ROLES)
    logprobs = columns.choose("logprobs", usual.LOGPROBS)
    # Beside log-probabilities, a column called score is more likely a judge's mark than the model's confidence.
    confidences = confidence_columns(columns, block, usual.CONFIDENCE[:2] if logprobs else usual.CONFIDENCE)
    if not logprobs and not confidences:
        raise InputError(
            f"{table.name}: has answers, but no log-probabilities or confidence among: {listed(table.columns, 20)}.\n"
            "Name them with --columns logprobs=NAME or with --columns confidence=NAME."
        )
    correct = columns.choose("correct", usual.CORRECT)
    gold_role = "answers" if given.get("answers") or ("answers" in given and "label" not in given) else "label"
    gold = columns.choose(gold_role, _GOLD)
    prediction = columns.choose("prediction", _PREDICTION)
    if not prediction and "prediction" not in given:
        unsure = [name for name in columns.called(_MAY_BE_PREDICTION) if name != gold]
        if len(unsure) > 1 and not correct:
            raise columns.ambiguous("prediction", unsure)
        prediction = unsure[0] if unsure and not correct else None
    scores = replace(
        ScoresLayout.of_rows(table.name, columns.choose("group", usual.GROUP), id_column(columns)),
        given=given,
        confidences=confidences,
        correct=correct,
        label=gold,
        prediction=prediction,
        abstain=next(iter(columns.candidates(usual.ABSTAIN)), None),
    )
    layout = AnswerLayout(
        scores,
        logprobs,
        aliases=next(iter(columns.candidates(usual.ALIASES)), None) if gold and gold_role not in given else None,
        finish_reason=columns.choose("finish_reason", _FINISH_REASON),
        error=next(iter(columns.called({"error"})), None) if logprobs else None,
    )
    roles = {role: name for role, name in (layout.own_roles | scores.roles).items() if role != "error"}
    log.info("%s: a language model's answers; columns %s", table.name, listed(f"{r}={c}" for r, c in roles.items()))
    _require_way_to_judge(layout, columns)
    return layout


def _require_way_to_judge(layout: AnswerLayout, columns: Columns) -> None:
    scores = layout.scores
    if scores.correct:
        return
    if scores.label and not scores.prediction:
        raise InputError(
            f"{scores.file}: {quoted(scores.label)} is taken as the gold answer, and no column as the model's, among: "
            f"{listed(columns.table.columns, 20)}.\nName the model's with {scores.flag(prediction='NAME')}"
        )
    if not scores.label and not scores.given.keys() & {"label", "answers", "correct"}:
        message = "%s: has no gold answers, so there will be no AUC.\nJoin them by id with --gold FILE, or use %s"
        log.info(message, scores.file, scores.flag(answers="NAME"))

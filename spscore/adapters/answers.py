"""A table of generated answers, with their tokens' log-probabilities or lists of gold answers."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spscore.adapters.adapter import Adapter
from spscore.adapters.cells import NumberReader, grades, single_label, texts_of, truths
from spscore.adapters.class_scores import SUM_TOLERANCE
from spscore.adapters.roles import ScoresLayout, confidence_columns
from spscore.adapters.rows import CUT_OFF, FAILED, NO_ANSWER, NO_LOGPROBS, Fault, all_rows, reject_totals
from spscore.adapters.token_logprobs import is_single_number, token_columns, token_logprobs
from spscore.arrays import Floats
from spscore.data import score_columns as usual
from spscore.data.cells import cell_text, is_blank, listed_cell, required_text, structured, text_of
from spscore.data.columns import ID, Columns, Ranks, names_in, plain
from spscore.data.labels.gold import NOTHING, Gold, GoldPolicy, LabelReading
from spscore.data.labels.synonyms import spelling
from spscore.data.options import ReadOptions, names_flag
from spscore.data.table import Block, Table
from spscore.errors import InputError, listed, quoted, storable
from spscore.store.dump import CONFIDENCE
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.language.generation import GENERATION_TASK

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
_AT_LIMIT = ("length", "maxtokens", "maxoutputtokens", "maxnewtokens", "modellength", "incomplete")
_FAILED = ("error", "failed", "abort", "aborted", "cancelled", "expired", "timeout", "queued", "inprogress")
_ROWS_FOR_CLASSES = 3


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


class AnswerAdapter(Adapter):
    def __init__(self, table: Table, options: ReadOptions) -> None:
        block = all_rows(table, options)
        self._answers = layout = answer_layout(table, block, options.columns)
        super().__init__(table, block, layout.scores, GENERATION_TASK, options)
        reject_totals(block, self.layout)
        self.logprobs, answers = _logprobs(block, layout), _gold(block, layout)
        self.faults = {row: fault for row, fault in enumerate(_faults(block, layout, self.logprobs)) if fault}
        self._confidences, self.stated = _stated_columns(block, layout, self.faults)
        self.also_used = list(layout.own_roles.values())
        self._predictions = _predictions(block, self.layout.prediction)
        if self.layout.label:
            policy = GoldPolicy(options, table.class_names.get(self.layout.label, ()))
            self.gold = _GoldAnswers(table.name, answers, self._predictions, policy)
        if not self.layout.prediction:
            self.stated["prediction"] = pa.nulls(len(block), pa.string())

    def outputs(self) -> Arrays:
        columns = {"prediction": pa.array(self._predictions, pa.string())}
        if (column := self._answers.logprobs) is None:
            return columns | self._confidences
        pairs = zip(self.block.cells(column), self.logprobs, strict=True)
        are_sums = all(is_single_number(cell) for cell, values in pairs if values is not None)
        computed = token_columns([np.zeros(1) if values is None else values for values in self.logprobs], are_sums)
        return columns | {name: cells for name, cells in self._confidences.items() if name not in computed} | computed


class _GoldAnswers:
    """A mark such as NA is an answer if the model ever gives it."""

    def __init__(self, file: str, answers: Sequence[Gold], predictions: Sequence[str], policy: GoldPolicy) -> None:
        self._file, self._answers, self._policy = file, answers, policy
        self._given = set(map(spelling, set(predictions)))

    def read(self, block: Block) -> pa.ListArray:
        return block.array(list(map(self._gold, self._answers)), pa.list_(pa.string()))

    def conclude(self) -> LabelReading:
        self._policy.warn_of_marks(
            self._file, lambda marks: f"To count those rows as mistakes, add {names_flag('--out-of-scope', marks)}"
        )
        return LabelReading()

    def _gold(self, written: Gold) -> Sequence[str | None] | None:
        answers = self._policy.answers(NOTHING if written == () else written, lambda one: spelling(one) in self._given)
        return [*answers, None] if answers and any(map(self._policy.is_out_of_scope, written or ())) else answers


def gold_in(cell: object, column: str, holds_lists: bool) -> Gold:
    """Read one answer, a list of them, or SQuAD's or TriviaQA's object. With `holds_lists`, [a, b] needs no quotes."""
    value = (listed_cell if holds_lists else structured)(cell, column)
    if isinstance(value, Mapping) and "value" in value:
        aliases = structured(value.get("aliases"), column)
        value = [value["value"], *(aliases if isinstance(aliases, list) else ())]
    value = structured(text_of(value, "text"), column)
    if is_blank(value):
        return None
    items = value if isinstance(value, list) else [value]
    texts = [required_text(text_of(item, "text"), column).strip() for item in items if not is_blank(item)]
    return tuple(dict.fromkeys(map(storable, texts))) if texts or not items else None


def _predictions(block: Block, column: str | None) -> list[str]:
    texts = (single_label(cell) if isinstance(cell, list) else cell_text(cell) for cell in block.cells(column or ""))
    return [storable(text or "").strip() for text in texts] if column else [""] * len(block)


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


def _logprobs(block: Block, layout: AnswerLayout) -> list[Floats | None]:
    if (column := layout.logprobs) is None:
        return [None] * len(block)
    rows = block.convert(lambda cell: token_logprobs(cell, column), block.cells(column))
    found = [row for row in rows if row is not None]
    is_matrix = len(found) >= _ROWS_FOR_CLASSES and len(set(map(len, found))) == 1 and len(found[0]) > 1
    if is_matrix and "logprobs" not in layout.scores.given and abs(np.exp(found).sum(axis=1) - 1).max() < SUM_TOLERANCE:
        raise InputError(
            f"{layout.scores.file}: the probabilities in {quoted(column)} add up to 1 in each row, as classes' do.\n"
            f"If they are the classes', use {layout.scores.flag(logits=column)}\n"
            f"If they are the answer's tokens', use {layout.scores.flag(logprobs=column)}"
        )
    return rows


def _gold(block: Block, layout: AnswerLayout) -> list[Gold]:
    def read(column: str | None, holds_lists: bool) -> list[Gold]:
        return block.convert(lambda cell: gold_in(cell, column or "", holds_lists), block.cells(column or ""))

    if layout.scores.label is None:
        return [None] * len(block)
    gold = read(layout.scores.label, layout.holds_lists)
    if layout.aliases is None:
        return gold
    pairs = zip(gold, read(layout.aliases, True), strict=True)
    return [tuple(dict.fromkeys([*(answers or ()), *aliases])) if aliases else answers for answers, aliases in pairs]


def _faults(block: Block, layout: AnswerLayout, logprobs: Sequence[Floats | None]) -> list[Fault | None]:
    blank = [""] * len(block)
    reasons = list(map(plain, texts_of(block, layout.finish_reason))) if layout.finish_reason else blank
    errors = texts_of(block, layout.error) if layout.error else blank
    one_token = _asks_for_one_token(reasons, logprobs)
    if one_token:
        log.warning("%s: every answer ends at a limit of one token, so each is taken as whole.", layout.scores.file)
    keep_them = layout.scores.flag(finish_reason="")
    cut_off = Fault(CUT_OFF, f"Raise the limit on tokens. To judge them as they stand, use {keep_them}")

    def fault(reason: str, error: str, values: Floats | None) -> Fault | None:
        if reason in _FAILED or (values is None and not is_blank(error)):
            return Fault(FAILED, error and f"The first error is {quoted(error, 200)}.")
        if reason == "refusal":
            return Fault(NO_ANSWER)
        if reason == "contentfilter" or (reason in _AT_LIMIT and not one_token):
            return cut_off if reason in _AT_LIMIT else Fault(CUT_OFF, "A content filter ended the first.")
        if layout.logprobs and values is None:
            return Fault(NO_LOGPROBS, "Ask for logprobs in each request.")
        return None

    return list(map(fault, reasons, errors, logprobs))


def _asks_for_one_token(reasons: Sequence[str], logprobs: Sequence[Floats | None]) -> bool:
    """A classifier is often asked for one token, and then every answer is said to have hit the limit."""
    endings = {
        (reason in _AT_LIMIT, len(row)) for reason, row in zip(reasons, logprobs, strict=True) if row is not None
    }
    return endings == {(True, 1)}


def _stated_columns(block: Block, layout: AnswerLayout, faults: Collection[int]) -> tuple[Arrays, Arrays]:
    """Read the table's own confidences, and its verdicts and decisions. A row that is left out need not have them."""
    scores, absent = layout.scores, dict.fromkeys(faults, "")
    rest = replace(block, problems=absent | block.problems)
    numbers = NumberReader(rest)
    columns: Arrays = {}
    confidences = {CONFIDENCE + method: pa.array(numbers.column(name)) for method, name in scores.confidences.items()}
    numbers.conclude(scores.file)
    if scores.correct:
        advice = "" if scores.label else f"\nIf it is the gold answer, use {scores.flag(answers=scores.correct)}"
        columns["correct"] = grades(rest, scores.correct, advice)
    if scores.abstain:
        columns["abstain"] = truths(rest, scores.abstain).fill_null(False)
    block.problems.update({row: problem for row, problem in rest.problems.items() if row not in absent})
    return confidences, columns

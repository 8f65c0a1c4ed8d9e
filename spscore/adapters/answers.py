"""A table of generated answers, with their tokens' log-probabilities or lists of gold answers."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from spscore.adapters.adapter import Adapter
from spscore.adapters.answer_tokens import (
    NoAnswerError,
    Spelled,
    Tokens,
    after_reasoning,
    json_fields,
    spelled_answer,
    without_reasoning,
)
from spscore.adapters.cells import SUM_TOLERANCE, NumberReader, grades, number_in, single_label, texts_of, truths
from spscore.adapters.roles import ScoresLayout, confidence_columns
from spscore.adapters.rows import ABSENT, CUT_OFF, FAILED, NO_ANSWER, NO_LOGPROBS, Fault, all_rows, reject_totals
from spscore.adapters.token_logprobs import is_single_number, listed_tokens, token_columns, token_logprobs
from spscore.arrays import Floats
from spscore.data import score_columns as usual
from spscore.data.cells import cell_text, is_blank, listed_cell, required_text, structured, text_of
from spscore.data.columns import ID, Columns, Ranks, names_in, plain
from spscore.data.labels.gold import NOTHING, Gold, GoldPolicy, LabelReading
from spscore.data.labels.synonyms import is_missing_marker, spelling
from spscore.data.options import ReadOptions, names_flag, pairs_flag
from spscore.data.table import Block, Table
from spscore.errors import InputError, counted, listed, quoted, storable
from spscore.store.dump import CONFIDENCE
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.language.generation import GENERATION_TASK

log = logging.getLogger(__name__)


FIELD = "answer_field"
"""The role that names no column, but the field of a JSON answer that holds the answer."""
RESPONSE, MODEL = "response", "model"
LOG_ROLES = (RESPONSE, MODEL, ABSENT, FIELD)
"""The roles that say how a log is read, and name no column of its table of answers."""
ROLES = (
    *("logprobs", "prediction", "answers", "label", "correct", "finish_reason"),
    *("confidence", "group", "id"),
)
_PREDICTION: Ranks = (*usual.PREDICTION, *usual.RARER_PREDICTION, *usual.GENERATED)
_GOLD: Ranks = (*usual.ANSWERS, *usual.LABEL, *usual.RARER_LABEL, *usual.ANSWER)
_MAY_BE_PREDICTION = ("text", "answer")
"""These are as often the model's input and the gold answer."""
_FINISH_REASON: Ranks = (("finishreason",), ("stopreason", "donereason"))
_WHOLE = ("", "stop", "stopsequence", "endturn", "eos", "eostoken", "completed", "complete", "finished")
_WITHOUT_ANSWER = ("refusal", "toolcalls", "tooluse", "functioncall")
_AT_LIMIT = ("length", "maxtokens", "maxoutputtokens", "maxnewtokens", "modellength", "incomplete")
_FAILED = ("error", "failed", "abort", "aborted", "cancelled", "expired", "timeout", "queued", "inprogress")
_ROWS_FOR_CLASSES = 3
_NEVER_ASKED = "If they were never asked, add --columns absent=ignored"
_ASK_FOR_LOGPROBS = (
    "Ask for them in each request: logprobs=true, or responseLogprobs=true for Gemini, or "
    'include=["message.output_text.logprobs"] for the Responses API.'
)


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
    def __init__(self, table: Table, options: ReadOptions, lost_rows: int = 0, has_responses: bool = False) -> None:
        """The table's last `lost_rows` rows stand for requests that the log lacks.

        With `has_responses`, its answers were taken from responses, and hold no reasoning and no other fields.
        """
        block, given = all_rows(table, options), options.columns
        layout = answer_layout(table, block, given)
        super().__init__(table, block, layout.scores, GENERATION_TASK, options)
        reject_totals(block, self.layout)
        self.also_used = list(layout.own_roles.values())
        self._predictions, self.logprobs = _predictions(block, self.layout.prediction), _logprobs(block, layout)
        blank = {} if has_responses else self._keep_only_answers(layout, given.get(FIELD))
        lost = dict.fromkeys(range(len(block) - lost_rows, len(block)), Fault(ABSENT, _NEVER_ASKED))
        faults = _faults(block, layout, self._predictions, self.logprobs)
        faults = blank | {row: one for row, one in faults.items() if row not in blank or one.kind != NO_LOGPROBS}
        self._answers, self.faults = _with_own_confidence(block, layout, faults | lost)
        self._confidences, self.stated = _stated_columns(block, layout, self.faults)
        if self.layout.label:
            answers = _gold(block, layout)
            if FIELD not in given and not self.layout.correct:
                _refuse_structured(self.layout, self._predictions, answers)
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
        computed = token_columns(self.logprobs, are_sums)
        return columns | {name: cells for name, cells in self._confidences.items() if name not in computed} | computed

    def _keep_only_answers(self, layout: AnswerLayout, field: str | None) -> dict[int, Fault]:
        """Take reasoning and other fields out of the predictions and the tokens. Return the rows that have no answer.

        A prediction need not be spelled by the tokens, since it may have been extracted from them.
        """
        column, faults = layout.logprobs or "", {}

        def read(row_and_cell: tuple[int, object]) -> None:
            row, cell = row_and_cell
            is_text = isinstance(cell, str) and ("'" in cell or '"' in cell)
            has_texts = self.logprobs[row] is not None and (is_text or not _holds_numbers(cell))
            tokens = listed_tokens(cell, column) if has_texts else Tokens()
            try:
                if field:
                    answer = spelled_answer(self._predictions[row], tokens if tokens.texts else Tokens(), field)
                else:
                    answer = Spelled(without_reasoning(self._predictions[row]), after_reasoning(tokens).logprobs)
            except NoAnswerError as problem:
                faults[row] = Fault(NO_ANSWER, f"In the first, {problem}.")
                return
            self._predictions[row] = storable(answer.text).strip()
            if tokens.texts:
                self.logprobs[row] = token_logprobs(list(answer.logprobs or ()), column)

        self.block.convert(read, enumerate(self.block.cells(column)))
        return faults


def _holds_numbers(cell: object) -> bool:
    """Return whether a cell has log-probabilities without their tokens, which is the fast case."""
    first = cell[0] if isinstance(cell, list | np.ndarray) and len(cell) else cell
    return isinstance(first, str | int | float | np.number)


def _refuse_structured(layout: ScoresLayout, predictions: Sequence[str], answers: Sequence[Gold]) -> None:
    """Refuse to compare JSON objects with gold answers that are not, since every one would be wrong."""
    fields = [keys for text in predictions if text.startswith(("{", "`")) and (keys := json_fields(text))]
    if 2 * len(fields) <= sum(map(bool, predictions)) or any(json_fields(one[0]) for one in answers if one):
        return
    names = list(dict.fromkeys(name for keys in fields for name in keys))
    likely = [name for name in names if len(names) == 1 or plain(name) in ("answer", "finalanswer")]
    field = likely[0] if likely else "NAME"
    raise InputError(
        f"{layout.file}: its answers are JSON objects, and its gold answers are not. Their fields are: "
        f"{listed(names, 20)}.\n"
        f"Name the one that holds the answer with {pairs_flag('--columns', {**layout.given, FIELD: field})}\n"
        f"To judge the whole text, use {layout.flag(**{FIELD: ''})}"
    )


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


def has_finish_reasons(table: Table) -> bool:
    return Columns(table, {}, ()).has(_FINISH_REASON[:1])


def has_answer_lists(table: Table) -> bool:
    """Return whether lists of gold answers are all that can judge a table's predictions."""
    columns = Columns(table, {}, ())
    judges = [*usual.CORRECT, *usual.LABEL, *usual.RARER_LABEL, *usual.PROBABILITIES]
    return columns.has(usual.ANSWERS) and columns.has(_PREDICTION) and not columns.has(judges)


def id_column(columns: Columns) -> str | None:
    """A batch's own id for a line is not the one that its request was given."""
    return columns.given.get("id", next(iter(columns.candidates([*usual.CUSTOM_ID, *ID])), None))


def answer_layout(table: Table, block: Block, given: Mapping[str, str]) -> AnswerLayout:
    columns = Columns(table, {role: name for role, name in given.items() if role not in LOG_ROLES}, ROLES)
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


def is_whole(finish_reason: str) -> bool:
    """Return whether the model ended the answer itself. An answer that ended for an unknown reason is not whole."""
    return _reason(finish_reason) in _WHOLE


def _reason(written: str) -> str:
    """Python writes an enumeration's member as FinishReason.STOP."""
    return "" if is_missing_marker(written) else plain(written.rpartition(".")[2])


def _faults(
    block: Block, layout: AnswerLayout, predictions: Sequence[str], logprobs: Sequence[Floats | None]
) -> dict[int, Fault]:
    blank = [""] * len(block)
    written = texts_of(block, layout.finish_reason) if layout.finish_reason else blank
    errors = texts_of(block, layout.error) if layout.error else blank
    reasons = list(map(_reason, written))
    with_text = [row for row in range(len(block)) if predictions[row] or not layout.scores.prediction]
    one_token = _asks_for_one_token([reasons[row] for row in with_text], [logprobs[row] for row in with_text])
    if one_token:
        log.warning("%s: the answers end at a limit of one token, so each is taken as whole.", layout.scores.file)
    keep_them = f"To judge them as they stand, use {layout.scores.flag(finish_reason='')}"

    def fault(row: int) -> Fault | None:
        reason, error, values = reasons[row], errors[row], logprobs[row]
        if reason in _WITHOUT_ANSWER:
            return Fault(NO_ANSWER, error and f"In the first, {error}.")
        if reason in _FAILED or (values is None and not is_blank(error)):
            return Fault(FAILED, error and f"The first error is {quoted(error, 200)}.")
        if reason in _AT_LIMIT and not one_token:
            return Fault(CUT_OFF, f"Raise the limit on tokens. {keep_them}")
        if reason not in (*_WHOLE, *_AT_LIMIT):
            return Fault(CUT_OFF, f"The finish reason of the first is {quoted(written[row])}. {keep_them}")
        return Fault(NO_LOGPROBS, _ASK_FOR_LOGPROBS) if layout.logprobs and values is None else None

    return {row: found for row in range(len(block)) if (found := fault(row))}


def _asks_for_one_token(reasons: Sequence[str], logprobs: Sequence[Floats | None]) -> bool:
    """A classifier is often asked for one token, and then its answers are said to have hit the limit."""
    rows = [(reason, len(values)) for reason, values in zip(reasons, logprobs, strict=True) if values is not None]
    return {length for _, length in rows} == {1} and 2 * sum(reason in _AT_LIMIT for reason, _ in rows) > len(rows)


def _with_own_confidence(
    block: Block, layout: AnswerLayout, faults: dict[int, Fault]
) -> tuple[AnswerLayout, dict[int, Fault]]:
    """An answer that has the table's own confidence is whole without log-probabilities, so these then go unused."""
    columns = [texts_of(block, name) for name in layout.scores.confidences.values()]
    lacking = {
        row
        for row, fault in faults.items()
        if fault.kind == NO_LOGPROBS and row not in block.problems
        if columns and all(math.isfinite(number_in(texts[row].strip())) for texts in columns)
    }
    if not lacking:
        return layout, faults
    log.warning(
        "%s: is measured only by its own confidence, because it has no log-probabilities on %s.",
        *(layout.scores.file, counted(len(lacking), "answered row")),
    )
    return replace(layout, logprobs=None), {row: fault for row, fault in faults.items() if row not in lacking}


def _stated_columns(block: Block, layout: AnswerLayout, faults: Collection[int]) -> tuple[Arrays, Arrays]:
    """Read the table's own confidences, and its verdicts and decisions. An unanswered row need not have them."""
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

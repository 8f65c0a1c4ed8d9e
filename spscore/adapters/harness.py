"""The sample logs of lm-evaluation-harness (`--log_samples`), for tasks in which the model chooses among options."""

import json
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.adapter import Adapter
from spscore.adapters.cells import grades, number_in, texts_of
from spscore.adapters.column_hashes import hashes_of_texts
from spscore.adapters.roles import ScoresLayout
from spscore.adapters.rows import NO_LOGPROBS, Fault, all_rows
from spscore.adapters.score_table import logit_columns
from spscore.arrays import Floats, Ints
from spscore.data.cells import RowError, cell_text, is_blank, listed_cell, parsed_text
from spscore.data.columns import Columns, Ranks, parsed
from spscore.data.labels.gold import LabelReading
from spscore.data.list_arrays import ragged_column
from spscore.data.options import ReadOptions
from spscore.data.table import Block, Table, columns_of
from spscore.errors import InputError, listed, quoted, storable
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.multiple_choice.task import MULTIPLE_CHOICE_TASK
from spscore.tasks.probabilities import softmax

log = logging.getLogger(__name__)


ROLES = ("correct", "group", "id")
RESPONSES = "filtered_resps"
COPIED_SHARE = 0.1
"""If more rows than this repeat a document with another prompt, the documents do not hold the questions."""
ROWS_FOR_A_TASK = 32
_METRICS: Ranks = (("acc",), ("accnorm",), ("accbytes",), ("accmutualinfo",), ("accuracy",), ("f1",), ("mcc",))
_OWN_KEYS = {
    *("doc_id", "doc", "target", "arguments", "resps", RESPONSES),
    *("filter", "metrics", "doc_hash", "prompt_hash", "target_hash"),
}


@dataclass(frozen=True)
class _Options:
    scores: Floats
    """What the metric ranks a question's options by."""
    texts: Sequence[str]
    """Empty if the log does not have them."""


_UNREAD = _Options(np.zeros(1), [""])
"""Stands for the options of a row that is bad."""


def is_harness_log(table: Table) -> bool:
    return {"doc_id", RESPONSES} <= set(table.columns)


class HarnessAdapter(Adapter):
    def __init__(self, table: Table, options: ReadOptions) -> None:
        block = _of_one_filter(table.name, all_rows(table, replace(options, limit=None)))
        _require_options(table.name, block)
        columns = Columns(table, options.columns, ROLES)
        metric = columns.choose("correct", _METRICS)
        layout = ScoresLayout.of_rows(table.name, columns.given.get("group"), columns.given.get("id") or "doc_id")
        layout = replace(layout, given=options.columns, correct=metric)
        _comment_on_metric(table, layout, options)

        requests = zip(block.cells(RESPONSES), block.cells("arguments"), strict=True)
        questions = block.convert(lambda cells: _options(*cells, metric or ""), requests)
        verdicts, documents = _verdicts(block, metric), list(map(parsed, block.cells("doc")))
        contents = _contents(block, documents)
        # The columns that are kept are the question's own fields.
        shown = columns_of([_plain_fields(document) for document in documents])
        shown |= {name: cells for name, cells in block.columns.items() if name in (layout.group, metric)}
        shown[layout.id or ""] = _distinct_ids(texts_of(block, layout.id or ""), contents.tolist())
        table = replace(table, columns=tuple(shown))

        super().__init__(table, replace(block, columns=shown), layout, MULTIPLE_CHOICE_TASK, options)
        # The questions themselves say which rows are the same, so that no two tasks' first rows pass for copies.
        self.contents, self.stated = contents, {"correct": verdicts}
        faulty = (row for row, one in enumerate(questions) if one and not np.isfinite(one.scores.max()))
        self.faults = dict.fromkeys(faulty, Fault(NO_LOGPROBS))
        self._questions = [one or _UNREAD for one in questions]
        for row in self.faults:
            # Equal scores are the least confident to every method that reads them.
            self._questions[row] = replace(self._questions[row], scores=np.zeros_like(self._questions[row].scores))
        self.gold = _Targets(block.cells("target"), self._questions)

    def outputs(self) -> Arrays:
        questions = self._questions
        chosen, counts = (
            [int(one.scores.argmax()) for one in questions],
            np.array([len(one.scores) for one in questions]),
        )
        scores, is_option = np.full((len(counts), counts.max()), -np.inf), np.arange(counts.max()) < counts[:, None]
        scores[is_option] = np.concatenate([one.scores for one in questions])
        columns = {
            "prediction": pa.array(map(str, chosen), pa.string()),
            "option_names": pa.array([list(map(str, range(count))) for count in counts], pa.list_(pa.string())),
            **logit_columns(ragged_column(scores[is_option], counts), softmax(scores).max(axis=1)),
        }
        if all(one.texts for one in questions):
            columns["choice"] = pa.array([storable(one.texts[n]) for one, n in zip(questions, chosen, strict=True)])
        is_answered = ~np.isin(np.arange(len(questions)), list(self.faults))
        shown = columns.keys() & {"prediction", "choice"}
        return columns | {name: pc.if_else(is_answered, columns[name], "") for name in shown}


class _Targets:
    """A task's target is an option's number or its text, whichever names an option in more rows.

    If both do in as many and they differ, the rows get no label. The metric judges them all the same.
    """

    def __init__(self, cells: Sequence[object], questions: Sequence[_Options]) -> None:
        rows = list(zip(map(_targets, cells), questions, strict=True))
        by_number = [[str(n) for n in range(len(one.scores)) if str(n) in target] for target, one in rows]
        by_text = [[str(n) for n, text in enumerate(one.texts) if text.strip() in target] for target, one in rows]
        numbered, spelled = (sum(map(bool, gold)) for gold in (by_number, by_text))
        self._gold = by_number if numbered >= spelled else by_text
        if 2 * max(numbered, spelled) <= len(rows) or (numbered == spelled and by_number != by_text):
            self._gold = [[] for _ in rows]

    def read(self, block: Block) -> pa.ListArray:
        return pa.array([names or None for names in self._gold], pa.list_(pa.string()))

    def conclude(self) -> LabelReading:
        return LabelReading()


def _of_one_filter(file: str, block: Block) -> Block:
    """The harness writes each question once for each filter, and the model's log-likelihoods are the same in all."""
    filters = texts_of(block, "filter")
    if len(names := list(dict.fromkeys(filter(None, filters)))) < 2:
        return block
    log.info("%s: has each question once per filter (%s), and only the first is read", file, listed(names))
    return block.take(np.flatnonzero([name in (names[0], "") for name in filters]))


def _require_options(file: str, block: Block) -> None:
    rows = [row for row in block.convert(_responses, block.cells(RESPONSES)) if row]
    if not rows or any(len(row) > 1 and all(map(_is_likelihood, row)) for row in rows):
        return
    if all(len(row) == 1 and (_is_likelihood(row[0]) or _is_perplexity_task(block)) for row in rows):
        raise InputError(
            f"{file}: this harness task records the likelihood of the gold text, not of the model's own answer, so "
            "it holds no confidence.\nUse the log of a task whose output_type is multiple_choice."
        )
    raise InputError(
        f"{file}: this harness task generates text, and the harness records no log-probabilities for that.\n"
        "Use the log of a task whose output_type is multiple_choice, or a server's responses with logprobs."
    )


def _is_perplexity_task(block: Block) -> bool:
    return bool(block.columns.keys() & {"word_perplexity", "byte_perplexity", "bits_per_byte"})


def _responses(cell: object) -> list[object]:
    responses = _nested(cell, RESPONSES)
    if not isinstance(responses, list) or not responses:
        raise RowError(f"{quoted(RESPONSES)} holds no list of the model's responses.")
    return responses


def _nested(cell: object, column: str) -> object:
    value = parsed_text(cell, column) if isinstance(cell, str) else cell
    return list(value) if isinstance(value, tuple | np.ndarray) else value


def _is_likelihood(response: object) -> bool:
    """Return whether a response is a log-likelihood, with whether greedy decoding would give that text."""
    is_pair = isinstance(response, list | tuple | np.ndarray) and len(response) == 2
    return is_pair and (cell_text(response[1]) or "").lower() in ("true", "false")  # type: ignore[index]


def _options(responses: object, arguments: object, metric: str) -> _Options:
    pairs = _responses(responses)
    if len(pairs) < 2 or not all(map(_is_likelihood, pairs)):
        raise RowError(f"{quoted(RESPONSES)} must hold a log-likelihood for each of two or more options.")
    scores = np.array([_likelihood(pair[0]) for pair in pairs])  # type: ignore[index]
    contexts, continuations = _requests(arguments, len(scores))
    half = len(scores) // 2
    # For mutual information, each option is asked for again without the question.
    if half > 1 and continuations and continuations[:half] == continuations[half:] and not any(contexts[half:]):
        scores = scores[:half] - (scores[half:] if metric == "acc_mutual_info" else 0)
        contexts, continuations = contexts[:half], continuations[:half]
    texts = [text.removeprefix(" ") for text in continuations]
    if not all(text.startswith(" ") for text in continuations):
        texts = continuations
    # In a task such as WinoGrande, the options differ in what comes before the text that is scored.
    if len(set(texts)) == 1 < len(set(contexts)):
        texts = [context.rpartition("\n\n")[2] for context in contexts]
    if metric in ("acc_norm", "acc_bytes"):
        if not texts:
            raise RowError(f'{metric} divides by the options\' lengths, and "arguments" does not hold their texts.')
        lengths = np.array([len(storable(text).encode() if metric == "acc_bytes" else text) for text in texts])
        scores = np.where(lengths > 0, scores / np.maximum(lengths, 1), -np.inf)
    return _Options(scores, texts)


def _likelihood(cell: object) -> float:
    text = (cell_text(cell) or "nan").strip()
    if math.isnan(number := number_in(text)) and text.lower() not in ("nan", "none"):
        raise RowError(f"{quoted(RESPONSES)} holds {quoted(text)} where a log-likelihood should be.")
    return number


def _requests(arguments: object, count: int) -> tuple[list[str], list[str]]:
    """Return each option's context and continuation. The earliest logs have those of the first option alone."""
    value = _nested(arguments, "arguments")
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    requests = [list(one.values() if isinstance(one, Mapping) else one) for one in items if _is_request(one)]
    if len(requests) != count:
        return [], []
    return [cell_text(one[0]) or "" for one in requests], [cell_text(one[1]) or "" for one in requests]


def _is_request(item: object) -> bool:
    return isinstance(item, Mapping | list | tuple | np.ndarray) and len(item) > 1


def _comment_on_metric(table: Table, layout: ScoresLayout, options: ReadOptions) -> None:
    others = [name for name in table.columns if name not in _OWN_KEYS and name != layout.correct]
    if layout.correct:
        more = f". It also has {listed(others)}, for {layout.flag(correct='NAME')}" if others else ""
        log.info("%s: an lm-evaluation-harness log, judged by %s%s", table.name, layout.correct, more)
    elif "correct" not in layout.given:
        log.warning(
            "%s: has no metric such as acc, so there will be no AUC.\nIf one of its metrics (%s) says which rows are "
            "right, use %s",
            *(table.name, listed(others), layout.flag(correct="NAME")),
        )
    if options.label_map or options.out_of_scope or options.gold:
        message = "%s: its metric says which rows are right, so --gold, --label-map and --out-of-scope are not used."
        log.warning(message, table.name)


def _verdicts(block: Block, metric: str | None) -> pa.Array:
    if metric is None:
        return pa.nulls(len(block), pa.bool_())

    def verdict(cell: object) -> object:
        # For F1 and Matthews's correlation, the harness logs the gold option and the chosen one.
        value = listed_cell(cell, metric)
        return cell_text(value[0]) == cell_text(value[1]) if isinstance(value, list) and len(value) == 2 else cell

    return grades(replace(block, columns={metric: block.convert(verdict, block.cells(metric))}), metric)


def _targets(cell: object) -> set[str]:
    """A target that looks like a list may hold several gold options, or be the text of one."""
    try:
        items = listed_cell(cell, "target")
    except RowError:
        items = None
    return {(cell_text(item) or "").strip() for item in [cell, *(items if isinstance(items, list) else ())]}


def _contents(block: Block, documents: Sequence[object]) -> Ints:
    """Return a hash of each question. It is that of its document, unless the documents were trimmed.

    Equal documents are known to be different questions if the harness's hashes of them differ. Different prompts or
    log-likelihoods show it only if they are common, since copies of a question may get other few-shot examples.
    """
    texts = list(map(_json, documents))
    if len(set(texts)) == len(texts):
        return hashes_of_texts(texts)
    has_cells = (name for name in ("doc_hash", "arguments") if not any(map(is_blank, _usable(block, name))))
    witness = next(has_cells, RESPONSES)
    marks = [_json(parsed(cell)) for cell in block.cells(witness)]
    ids = texts_of(block, "doc_id")
    # A question that was asked several times keeps its id.
    told_apart = min(len(set(zip(texts, other, strict=True))) for other in (marks, ids)) - len(set(texts))
    if told_apart <= (0 if witness == "doc_hash" else COPIED_SHARE * len(block)):
        return hashes_of_texts(texts)
    if witness != RESPONSES:
        return hashes_of_texts(texts, marks)
    # Only the id is left to tell the questions apart, and the first gold answers to tell the task from another.
    rows = list(zip(map(storable, ids), texts, map(_json, block.cells("target")), strict=True))
    task = _json(sorted(set(rows), key=lambda row: (len(row[0]), row))[:ROWS_FOR_A_TASK])
    return hashes_of_texts([task] * len(rows), *zip(*rows, strict=True))


def _usable(block: Block, column: str) -> list[object]:
    return [cell for row, cell in enumerate(block.cells(column)) if row not in block.problems]


def _json(value: object) -> str:
    return json.dumps(_as_text(value), sort_keys=True)


def _as_text(value: object) -> object:
    """Return a document with every number as its text, so that it is the same in whatever format it was saved."""
    if isinstance(value, Mapping):
        return {str(key): _as_text(item) for key, item in value.items()}
    return list(map(_as_text, value)) if isinstance(value, list | tuple | np.ndarray) else cell_text(value)


def _plain_fields(document: object) -> dict[str, object]:
    fields = document.items() if isinstance(document, Mapping) else ()
    return {str(name): value for name, value in fields if isinstance(value, str | int | float)}


def _distinct_ids(ids: Sequence[str], contents: Sequence[int]) -> list[str]:
    """Each task numbers its questions from 0, so where several logs were joined, a hash tells them apart."""
    pairs = list(zip(map(storable, ids), contents, strict=True))
    are_distinct = len(set(pairs)) == len(set(ids))
    return [name if are_distinct else f"{name}-{content % 2**32:08x}" for name, content in pairs]

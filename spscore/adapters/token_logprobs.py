"""The log-probabilities of an answer's tokens, in the shapes that people store them, and the methods that they give."""

import ast
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from spscore.adapters.answer_tokens import Tokens
from spscore.adapters.cells import number_in, plain_numbers
from spscore.arrays import Floats
from spscore.data.cells import RowError, cell_text, is_blank, listed_cell, text_of
from spscore.data.columns import parsed
from spscore.data.labels.synonyms import is_missing_marker
from spscore.data.list_arrays import lists_of, offsets_of
from spscore.errors import quoted
from spscore.store.dump import CONFIDENCE, TOKEN_LOGPROBS
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.probabilities import stored_product

UNLIKELY = -9999.0
"""What servers write for a token that was not among the 20 likeliest, or whose probability is 0."""
ROUNDING = 1e-3
"""Half precision can put a certain token's log-probability this far above 0."""


def token_logprobs(cell: object, column: str) -> Floats | None:
    """Return a cell's log-probabilities, or None if it lacks any of them. Raise `RowError` if it holds other things."""
    if isinstance(cell, np.ndarray) and cell.dtype.kind == "f" and cell.ndim == 1:
        values = cell.astype(np.float64)
    else:
        items = _items(cell, column)
        plain = plain_numbers(items)
        values = np.array([_logprob(item, column) for item in items], np.float64) if plain is None else plain
    if not len(values) or math.isnan(highest := values.max()):
        return None
    if highest > ROUNDING:
        advice = "\nIf they are probabilities, take their logarithms." if values.min() >= 0 >= highest - 1 else ""
        raise RowError(f"{quoted(column)} holds {highest:g}, and a log-probability is never above 0.{advice}")
    return np.minimum(np.maximum(values, UNLIKELY), 0)


def listed_tokens(cell: object, column: str = "logprobs") -> Tokens:
    """Return a cell's tokens with their log-probabilities as they are written. They have texts only if all do."""
    cell = parsed(cell)
    if isinstance(cell, Mapping):
        entries, texts, values = (parsed(cell.get(key)) for key in ("content", "tokens", "token_logprobs"))
        if not entries and isinstance(values, list):
            names = [cell_text(text) or "" for text in texts] if isinstance(texts, list) else []
            return Tokens(names if len(names) == len(values) else (), values)
        cell = entries
    items = [] if is_blank(cell) else _items(cell, column)
    pairs = list(map(_token_and_logprob, items))
    tokens = [token for token, _ in pairs if isinstance(token, str)]
    return Tokens(tokens if len(tokens) == len(pairs) else (), [value for _, value in pairs])


def is_single_number(cell: object) -> bool:
    return isinstance(cell, str | int | float | np.number) and not math.isnan(number_in(str(cell).strip()))


def token_columns(rows: Sequence[Floats | None], are_sums: bool) -> Arrays:
    """Return the dump's columns. `are_sums` says that a row's one number is for all its tokens together."""
    filled = [np.zeros(1) if row is None else row for row in rows]
    lengths, values = np.array(list(map(len, filled))), np.concatenate(filled)
    starts = offsets_of(lengths)[:-1]
    sums = np.add.reduceat(values, starts)
    if are_sums:
        return {CONFIDENCE + "maxprob": pa.array(stored_product(sums))}
    is_listed = np.array([row is not None for row in rows])
    logarithms = {"maxprob": sums, "mean_token": sums / lengths, "min_token": np.minimum.reduceat(values, starts)}
    return {
        TOKEN_LOGPROBS: lists_of(pa.array(values[is_listed.repeat(lengths)]), lengths * is_listed),
        **{CONFIDENCE + method: pa.array(stored_product(logarithm)) for method, logarithm in logarithms.items()},
    }


def _items(cell: object, column: str) -> Sequence[object]:
    if isinstance(cell, str) and cell.lstrip().startswith("[("):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell.strip())
    # A cell may hold a response's whole `logprobs` object.
    cell = listed_cell(text_of(listed_cell(cell, column), "token_logprobs", "content"), column)
    if isinstance(cell, Mapping):
        raise RowError(
            f"{quoted(column)} holds an object, not a list with a log-probability for each token.\n"
            "If it has one for each class, name the column with --columns logits=NAME."
        )
    return cell if isinstance(cell, list) else [cell]


def _token_and_logprob(item: object) -> tuple[object, object]:
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
        return item[0], text_of(item[1], "logprob", "log_prob")
    return item.get("token") if isinstance(item, Mapping) else None, text_of(item, "logprob", "log_prob")


def _logprob(item: object, column: str) -> float:
    text = (cell_text(_token_and_logprob(item)[1]) or "").strip()
    if math.isnan(number := number_in(text)) and text and not is_missing_marker(text):
        raise RowError(f"{quoted(column)} holds {quoted(text)} where a token's log-probability should be.")
    return number

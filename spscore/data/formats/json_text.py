"""JSON Lines, and JSON documents that hold rows."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np

from spscore.data.cells import RowError
from spscore.data.formats.grid import leftover_rows, settle_empty_rows, with_empty_texts
from spscore.data.options import ReadOptions
from spscore.data.source import (
    JSON_DOCUMENT_CHARACTERS,
    NESTING,
    ROW_CHARACTERS,
    Source,
    lines,
    open_text,
    read_checked,
)
from spscore.data.table import BadRow, Block, Record, Table, columns_of, grouped, spooled_table, table_of
from spscore.errors import InputError

_SPACE = re.compile(r"[ \t\r\n]*")
_TOO_DEEP = f"the row nests deeper than the limit of {NESTING} levels."
_PEEK = 4096
_SPARSE_BLOCK_ROWS = 32


class _Decoders:
    def __init__(self, decimal: Callable[[str], object]) -> None:
        self.lenient = json.JSONDecoder(parse_float=decimal, strict=False)
        # Several times as fast, but it refuses NaN, control characters in a text, and half a surrogate pair.
        self.strict = msgspec.json.Decoder(float_hook=decimal)


def _float_if_exact(text: str) -> object:
    return number if repr(number := float(text)) == text else text


# Decimals stay as they were written, so that an id of 1.10 or a text of 1e5 is not rewritten. Making floats of those
# that would be written the same again is slower, and matters only to the types of kept columns.
_AS_TEXT, _AS_FLOAT = _Decoders(str), _Decoders(_float_if_exact)


def is_json(source: Source, encoding: str) -> bool:
    with open_text(source, encoding) as file:
        start = "".join(read_checked(file, source, encoding, n, _PEEK, whole=False) for n in range(1, 21))
    # A title above a CSV header may also start with a bracket, and a damaged first line may start with anything.
    opens = re.match(r"""\s*(\{\s*["'}]|\[\s*[\[\]{"])""", start)
    named = re.search(r"\.(jsonl?|ndjson)(\.gz)?$", (source.member or source.name).lower())
    return bool(opens or (named and re.search(r"^\s*(\{|\[\s*(\{|$))", start, re.MULTILINE)))


def json_table(source: Source, options: ReadOptions) -> Table:
    # One more than the limit, for a header line that is not an example.
    enough = options.limit and options.limit + 1
    decoders = _AS_FLOAT if options.keep else _AS_TEXT
    if not _is_json_lines(source, options.encoding):
        try:
            records, unit = _document_records(source, options.encoding, decoders)
            return table_of(source.name, lambda: records, unit, enough)
        except _DocumentError as error:
            if not error.has_object_lines:
                raise InputError(f"{source.name}, line {error.line}: {error}") from error
    return _lines_table(source, options.encoding, decoders, enough)


def _lines_table(source: Source, encoding: str, decoders: _Decoders, enough: int | None) -> Table:
    with_empty_rows: list[tuple[str, ...]] = []

    def blocks(only: str | None) -> Iterator[Block]:
        for block in _line_blocks(source, encoding, decoders):
            empty = leftover_rows(block)
            if empty.any():
                with_empty_rows.append(tuple(block.columns)[:2])
            yield block.without(empty) if only is None else with_empty_texts(block, only)

    def read(only: str | None) -> Table:
        if not enough:
            return spooled_table(source.name, blocks(only)).require_columns()
        # Only the top of the file is needed, so it is read again and not stored.
        return table_of(source.name, lambda: (row for block in blocks(only) for row in block.records()), "line", enough)

    # Whether empty rows count is known only when the columns are.
    table = read(None)
    columns = table.columns or max(with_empty_rows, key=len, default=())
    return read(columns[0]) if with_empty_rows and len(columns) == 1 else table


class _DocumentError(Exception):
    def __init__(self, problem: str, line: int, has_object_lines: bool = False) -> None:
        super().__init__(problem)
        self.line, self.has_object_lines = line, has_object_lines


def _is_json_lines(source: Source, encoding: str) -> bool:
    """Return whether the first line is a whole object and more lines follow it."""
    with open_text(source, encoding) as file:
        size = ROW_CHARACTERS
        filled = (
            line for line in iter(lambda: read_checked(file, source, encoding, 1, size, False), "") if line.strip()
        )
        first = next(filled, "")
        try:
            return _is_object(first) and next(filled, None) is not None
        except InputError:
            return True


def _is_object(line: str) -> bool:
    try:
        return line.lstrip().startswith(("{", '["')) and isinstance(_spacy_row(_AS_TEXT.lenient.decode(line)), dict)
    except (ValueError, RecursionError):
        return False


def _line_blocks(source: Source, encoding: str, decoders: _Decoders) -> Iterator[Block]:
    first = 1
    for texts in grouped(lines(source, encoding), len):
        block = Block(np.arange(first, first + len(texts)), {})
        first += len(texts)
        if any(map(str.isspace, texts)):
            block = block.take(np.flatnonzero([not text.isspace() for text in texts]))
            texts = [text for text in texts if not text.isspace()]
        rows = [row or {} for row in block.convert(partial(_line_row, decoders), texts)]
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        if len(names) * len(rows) <= _SPARSE_BLOCK_ROWS * sum(map(len, rows)):
            yield replace(block, columns=columns_of(rows, names))
            continue
        # A block has a cell for each row and column, so rows that share few keys go into small blocks.
        for start in range(0, len(rows), _SPARSE_BLOCK_ROWS):
            part = rows[start : start + _SPARSE_BLOCK_ROWS]
            yield replace(block.take(np.arange(start, start + len(part))), columns=columns_of(part))


def _line_row(decoders: _Decoders, line: str) -> dict[str, object]:
    try:
        value = decoders.strict.decode(line)
    except (ValueError, RecursionError):
        # Files joined end to end keep their byte-order marks.
        text = line.strip().removeprefix("\ufeff")
        try:
            value = decoders.lenient.decode(text) if text else {}
        except (ValueError, RecursionError) as error:
            raise RowError(_problem(error)) from error
    return _row(value, len(line) > 2 * NESTING and line.count("[") + line.count("{") > NESTING)


def _spacy_row(value: object) -> object:
    """Turn spaCy's pair of a text and its entities into an object. Return any other value as it is."""
    match value:
        case [str(text), dict(annotations)] if "entities" in annotations:
            return {"text": text, **annotations}
    return value


def _row(value: object, may_be_deep: bool) -> dict[str, object]:
    value = _spacy_row(value) if type(value) is list else value
    if not isinstance(value, dict):
        raise RowError("the row is not a JSON object.")
    if may_be_deep and _is_too_deep(value):
        raise RowError(_TOO_DEEP)
    return value


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(NESTING):
        parts = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for part in parts for child in part if isinstance(child, dict | list)]  # type: ignore[attr-defined]
        if not level:
            return False
    return True


def _problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
    return _TOO_DEEP if isinstance(error, RecursionError) else "not valid JSON: a number is too long."


def _document_records(source: Source, encoding: str, decoders: _Decoders) -> tuple[list[Record | BadRow], str]:
    with open_text(source, encoding) as file:
        text = read_checked(file, source, encoding, 1, JSON_DOCUMENT_CHARACTERS + 1, whole=True)
    if len(text) > JSON_DOCUMENT_CHARACTERS:
        raise InputError(
            f"{source.name}: is past the limit of {JSON_DOCUMENT_CHARACTERS:,} characters for one "
            "JSON document.\nWrite it as JSON Lines, which has no such limit."
        )
    is_array = text.lstrip().startswith("[")
    try:
        values = list(_values(text, is_array, decoders.lenient))
    except _DocumentError as error:
        later = islice(filter(str.strip, text[: 4 * ROW_CHARACTERS].splitlines()), 1, 4)
        error.has_object_lines = not is_array and any(line[0] == "{" and _is_object(line) for line in later)
        raise
    unit = "line"
    if not is_array and len(values) == 1 and (rows := _wrapped_rows(values[0][1])) is not None:
        values, unit = list(enumerate(rows, 1)), "record"
    records: list[Record | BadRow] = []
    for line, value in values:
        try:
            records.append(Record(line, _row(value, may_be_deep=True), len(text) // len(values)))
        except RowError as error:
            records.append(BadRow(line, str(error)))
    return settle_empty_rows(records), unit


def _values(text: str, is_array: bool, decoder: json.JSONDecoder) -> Iterator[tuple[int, object]]:
    """Yield an array's items, or values that follow each other, each with the line that it starts on."""
    line, counted = 1, 0

    def skip(position: int) -> int:
        nonlocal line, counted
        position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        return position

    position = skip(skip(0) + is_array)
    while position < len(text) and not (is_array and text[position] == "]"):
        try:
            value, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            raise _DocumentError(_problem(error), getattr(error, "lineno", line)) from error
        yield line, value
        position = skip(end)
        if text.startswith(",", position):
            position = skip(position + 1)
    if is_array and text[position:].strip() != "]":
        raise _DocumentError("not valid JSON: the file does not end where its array does.", line)


def _wrapped_rows(document: Any) -> list[Any] | None:
    """Return the rows of an object that holds a whole table, in the shapes that pandas and web APIs write."""
    if not isinstance(document, dict) or not document:
        return None
    parts = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = list(map(str, document["columns"]))
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in document["data"]]
    if any(isinstance(document.get(key), str) for key in ("text", "sentence", "sentence1", "premise", "question")):
        return None
    words = document.get("tokens")
    if isinstance(words, list) and words and all(isinstance(word, str) and " " not in word for word in words):
        return None
    for key in ("data", "rows", "records", "examples", "items"):
        if isinstance(document.get(key), list):
            return list(document[key])
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdigit() for key in document):
            return parts
        return [{name: part[key] for name, part in document.items()} for key in parts[0]]
    return None

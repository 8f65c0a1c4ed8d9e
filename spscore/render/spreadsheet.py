"""The back end for CSV, and the escape that keeps a spreadsheet from running a user's text as a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def for_spreadsheet(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def to_csv(records: Sequence[Mapping[str, object]]) -> str:
    """Write records that all have the same keys. Programs read a CSV file, so its cells are values and not phrases."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, records[0]))
    writer.writerows(map(_cell, record.values()) for record in records)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    return for_spreadsheet(value) if isinstance(value, str) else value

"""Running a case, turning what it gave into plain JSON values, and comparing those with the stored answers."""

import io
import json
import math
import re
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spscore.cli.main import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"
ANSWERS = Path(__file__).parent / "answers"


def run(*arguments):
    """Return a command's exit status and its standard output."""
    out = io.StringIO()
    with redirect_stdout(out), redirect_stderr(io.StringIO()):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return status, out.getvalue()


def plain(value):
    """Return `value` as JSON values, without the spscore version that a signature ends with."""
    if isinstance(value, pa.Table):
        return plain(value.to_pydict())
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float):
        return float(f"{value:.9g}") if math.isfinite(value) else str(value)
    if isinstance(value, str | Path):
        return re.sub(r"\|version:[^|]*$", "", str(value))
    return value


def dump_file(path):
    """Return the columns of a Parquet dump, and the type of each."""
    table = pq.read_table(path)
    return {"types": {field.name: str(field.type) for field in table.schema}, "columns": table}


def differences(found, expected, tolerance, where=""):
    """Yield each place where `found` departs from `expected`. It may add keys, and further figures at the end."""
    if where.endswith(".figures") and isinstance(found, list):
        found = found[: len(expected)]
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, item in expected.items():
            if key in found:
                yield from differences(found[key], item, tolerance, f"{where}.{key}")
            else:
                yield f"{where}.{key} is missing"
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            yield from differences(*pair, tolerance, f"{where}[{index}]")
    elif isinstance(expected, float) and isinstance(found, float):
        if not math.isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance):
            yield f"{where} is {found}, and was {expected}"
    elif type(found) is not type(expected) or found != expected:
        yield f"{where} is {found!r}, and was {expected!r}"


def stored_answers(subject):
    """Return the answers of one subject. Each line of its file holds a case's name and its answer."""
    path = ANSWERS / f"{subject}.jsonl"
    return dict(map(json.loads, path.read_text(encoding="utf-8").splitlines())) if path.exists() else {}

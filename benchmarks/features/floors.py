"""The least that a script must do for the features that run no model. None of these checks its input."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def read_and_rank(*dumps: str) -> list[float]:
    """Read each dump whole, and compute one AUC, without an interval."""
    tables = map(pq.read_table, dumps)
    return [_auc(table["conf_maxprob"].to_numpy(), table["correct"].fill_null(True).to_numpy()) for table in tables]


def _auc(confidence: np.ndarray, correct: np.ndarray) -> float:
    return float((np.cumsum(~correct[np.argsort(-confidence)]) / np.arange(1, len(correct) + 1)).mean())


def plot_one_curve(dump: str) -> None:
    from matplotlib.figure import Figure

    table = pq.read_table(dump)
    wrong = ~table["correct"].to_numpy()[np.argsort(-table["conf_maxprob"].to_numpy())]
    figure = Figure()
    figure.subplots().plot(np.cumsum(wrong) / np.arange(1, len(wrong) + 1))
    figure.savefig("curve.png")


def parse_csv(path: str) -> int:
    import csv

    with Path(path).open(newline="") as file:
        return len(list(csv.reader(file)))


def parse_json_lines(path: str) -> int:
    with Path(path).open() as file:
        return len(list(map(json.loads, file)))


def read_workbook(path: str) -> int:
    import openpyxl

    return len(list(openpyxl.load_workbook(path, read_only=True).active.values))


def _flat_columns(dump: str) -> pa.Table:
    table = pq.read_table(dump)
    return table.select([field.name for field in table.schema if not pa.types.is_nested(field.type)])


def write_csv(dump: str) -> None:
    import csv

    with Path("rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(zip(*pq.read_table(dump).to_pydict().values(), strict=True))


def write_json_lines(dump: str) -> None:
    with Path("rows.jsonl").open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in pq.read_table(dump).to_pylist())


def write_workbook(dump: str) -> None:
    import xlsxwriter

    columns = _flat_columns(dump).drop_columns(["content_hash", "group_hash"]).to_pydict()
    with xlsxwriter.Workbook("rows.xlsx", {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate(zip(*columns.values(), strict=True)):
            sheet.write_row(number, 0, cells)

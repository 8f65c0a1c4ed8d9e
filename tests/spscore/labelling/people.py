"""A pool of scores whose true labels are known, and people who fill in sheets with another program."""

import random

import numpy as np
import openpyxl
import pandas as pd

CLASSES = np.array(["billing", "tech", "=other"])


def pool(rows=2000, seed=0, mistakes=0.6):
    """Return a table of scores and the label of each id. A row's chance of a mistake falls with its confidence."""
    generator = np.random.default_rng(seed)
    confidence, predicted = generator.random(rows), generator.integers(3, size=rows)
    wrong = generator.random(rows) < mistakes * (1 - confidence) ** 5
    ids = [f"{number:05}" for number in range(rows)]
    texts = [f"ticket {number} of week {seed}" for number in range(rows)]
    table = pd.DataFrame({"id": ids, "text": texts, "prediction": CLASSES[predicted], "confidence": confidence})
    return table, dict(
        zip(ids, CLASSES[(predicted + wrong * generator.integers(1, 3, rows)) % 3].tolist(), strict=True)
    )


def is_wrong(table, truth):
    return table.prediction != table.id.map(truth)


def read(path):
    header, *rows = openpyxl.load_workbook(path).worksheets[0].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def save(path, rows):
    """Save the rows as a new workbook, in another order, under a title."""
    book = openpyxl.Workbook()
    for cells in (["Labels, week 1"], [], list(rows[0]), *(list(row.values()) for row in shuffled(rows))):
        book.active.append(cells)
    for cell in (cell for cells in book.active for cell in cells if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(path)
    return path


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


def labelled(path, truth, column="label"):
    """Return a sheet's rows, with a label for each that went to a person."""
    return [row | {column: None if row.get("decision") == "answered" else truth[str(row["id"])]} for row in read(path)]


def fill(path, truth):
    return save(path, labelled(path, truth))

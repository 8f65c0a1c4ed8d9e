"""Dumps made by hand, as docs/reference/formats.md describes them."""

import json
import uuid
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import spscore


@dataclass(frozen=True)
class Made:
    columns: dict
    metadata: dict

    def __len__(self):
        return len(self.columns["logits"])

    def __getitem__(self, name):
        return np.asarray(self.columns[name])

    def with_columns(self, **columns):
        return replace(self, columns=self.columns | columns)

    def without(self, name):
        return replace(self, columns={key: column for key, column in self.columns.items() if key != name})

    def like(self, result):
        """Return these rows as if they came from the run that gave `result`."""
        run = json.loads(pq.read_schema(result.out).metadata[b"spscore"])
        return replace(self, metadata=self.metadata | {key: run[key] for key in ("model", "conditions")})

    def save(self):
        path, columns = f"{uuid.uuid4().hex}.parquet", self.columns
        table = pa.table(
            {name: _array(column, name in ("logits", "samples", "hidden")) for name, column in columns.items()}
        )
        pq.write_table(table.replace_schema_metadata({"spscore": json.dumps(self.metadata)}), path)
        return path


def _array(column, is_float32):
    if not is_float32:
        return pa.array(column)
    if np.isscalar(column[0]):
        return pa.array(np.asarray(column, np.float32))
    is_regular = isinstance(column, np.ndarray)
    items = column.reshape(-1, *column.shape[2:]) if is_regular else [item for row in column for item in row]
    lengths = np.full(len(column), column.shape[1]) if is_regular else list(map(len, column))
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), _array(items, is_float32))


def dump(logits, predict="plain", folded=(), task="text-classification", labels=(), model="0", **columns):
    rows, passes = np.arange(len(logits)), len(columns["samples"][0]) if "samples" in columns else 0
    run = {"precision": "fp32", "max_length": 9, "predict": predict, "samples": passes, "seed": 0}
    metadata = {
        "format_version": 3,
        "spscore_version": spscore.__version__,
        "task": task,
        "source": "made.jsonl",
        "model": "made",
        "device": "cpu",
        "conditions": {"model_hash": model, "labels": labels, **run},
        "passes": passes,
        "folded": folded,
    }
    usual = {
        "id": rows.astype(str),
        "correct": pa.nulls(len(rows), pa.bool_()),
        "content_hash": rows,
        "group_hash": rows,
    }
    return Made(usual | {"logits": logits} | columns, metadata)


def log(probabilities):
    return np.log(probabilities).tolist()


def confidence(method, made):
    """A method that needs fitting is cross-fitted."""
    return spscore.eval(made.save(), method=method).table[f"conf_{method}"].to_numpy()


def fitted(method, heldout, made):
    return spscore.eval(made.save(), method=method, heldout=heldout.save()).table[f"conf_{method}"].to_numpy()

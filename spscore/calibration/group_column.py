"""The column that `--per` names: it must be known for new rows, and be read with them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from spscore.data.columns import plain
from spscore.data.options import ReadOptions
from spscore.errors import InputError, quoted
from spscore.metrics.slices import positions_among, slice_column, slices_of
from spscore.store.dump import PART, Dump, kept_name

FROM_LABELS = ("label", "correct", "goldlabel", "goldanswers", "answers", "answerable", "f1")
ROWS_PER_VALUE = 10
"""With fewer, a column could tell the labels by chance."""


def refuse_labels(per: str, columns: Mapping[str, str]) -> None:
    """Refuse what is known by its name to come from the labels. `columns` is the user's --columns."""
    named = [columns.get(role, "") for role in ("label", "answers", "correct")]
    if plain(per) in (*FROM_LABELS, *filter(None, map(plain, named))):
        raise _comes_from_labels(per, "it comes from the labels")


def keeping(reading: ReadOptions, per: str | None, unit: str | None = None) -> ReadOptions:
    """Return options that also copy the column to the dump. `per` is its name in the input or in a dump."""
    if per is None or plain(per) == "prediction" or (unit and plain(per) == PART):
        return reading
    bare = per.removeprefix("input_")
    name = bare if kept_name(bare) == per else per
    return reading if plain(name) in map(plain, reading.keep) else replace(reading, keep=(*reading.keep, name))


def group_column(heldout: Dump, per: str) -> str:
    """Return the dump's name for the column. Refuse one that is the labels under another name."""
    column = "prediction" if plain(per) == "prediction" and heldout.has("prediction") else None
    column = column or slice_column(heldout, per, "--per", refused=FROM_LABELS)
    values = list(slices_of(heldout, column, "--per"))
    labelled = heldout.take(np.flatnonzero(heldout.labelled))
    if column != "prediction" and len(labelled) >= ROWS_PER_VALUE * len(values):
        groups = positions_among(labelled, column, values)
        for outcome in filter(labelled.has, ("label", "correct")):
            codes = labelled.texts(outcome).dictionary_encode(null_encoding="encode")
            pairs = np.unique(groups * len(codes.dictionary) + codes.indices.to_numpy())
            if len(codes.dictionary) > 1 and len(pairs) == len(np.unique(groups)):
                raise _comes_from_labels(per, f"its value tells each row's {quoted(outcome)}")
    return column


def _comes_from_labels(per: str, cause: str) -> InputError:
    return InputError(
        f"--per {quoted(per)}: {cause}, and a new row's label is not known when its threshold is picked.\n"
        "For a threshold per class, use --per prediction."
    )

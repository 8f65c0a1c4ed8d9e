"""A dump of rows as a dump of their predicted entities, for `--unit entity`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Ints
from spscore.data.list_arrays import first_items, lists_of, offsets_of, zip_columns
from spscore.engine.sequences import spans
from spscore.store.dump import CONFIDENCE, TEXTS, Dump
from spscore.tasks.products import Factors, stored_product
from spscore.tasks.token_classification.entities import Entities
from spscore.tasks.token_classification.tags import OUTSIDE

ENTITY = "entity"
CONTEXT_CHARACTERS = 200


def entity_rows(dump: Dump, words: Factors | None) -> tuple[Ints, dict[str, pa.Array | None]]:
    """Return each entity's row, and its own columns. A table made elsewhere has no `words`, only confidences."""
    column = dump.column("entities").combine_chunks()
    found, items = Entities.of_column(column), column.flatten()
    gold = Entities.of_column(dump.column("gold_entities").combine_chunks())
    unlabelled, is_right = ~dump.labelled[found.row], found.positions_in(gold).is_valid()
    label = pc.if_else(is_right, found.type, gold.type.take(found.positions_in(gold, with_type=False)))
    places = (items.field(name).cast(pa.string()) for name in ("start", "end"))
    columns = {
        "part": pc.binary_join_element_wise(*places, found.type, " "),
        "prediction": found.type,
        "label": pc.if_else(unlabelled, None, label.fill_null(OUTSIDE)),
        "correct": pc.if_else(unlabelled, None, is_right),
        ENTITY: items.field("text"),
        "start": items.field("start"),
        "end": items.field("end"),
    }
    if words is None:
        method = "maxprob" if "maxprob" in dump.methods else dump.methods[0]
        return found.row, columns | {CONFIDENCE + method: items.field("confidence")}

    bounds = offsets_of(words.counts)
    first, last = (bounds[found.row] + items.field(name).to_numpy() for name in ("first_word", "last_word"))
    lengths = last - first + 1
    columns |= {
        "first_word": items.field("first_word"),
        "last_word": items.field("last_word"),
        "row_confidence": pa.array(stored_product(words.log_product)[found.row]),
        "neighbour_confidence": pa.array(_neighbours(words, first, last, bounds[found.row], bounds[found.row + 1])),
    }
    for name in filter(dump.has, ("logits", "samples")):
        values = dump.column(name).combine_chunks().flatten().take(spans(first, lengths))
        columns[name] = pa.LargeListArray.from_arrays(offsets_of(lengths), values)
    if dump.has("hidden"):
        # Only a run for entities records their states. A row's own states must not pass for them.
        states = dump.column("hidden").combine_chunks().flatten()
        columns["hidden"] = None if pa.types.is_floating(states.type.value_type) else states
    if dump.has(TEXTS):
        columns[TEXTS] = _in_context(found, items, dump.column(TEXTS).combine_chunks()).cast(dump.column(TEXTS).type)
    return found.row, columns


def _neighbours(words: Factors, first: Ints, last: Ints, row_start: Ints, row_end: Ints) -> Floats:
    """Return the lower confidence of the words on either side, which shows a doubt about where an entity ends."""
    sure = np.append(words.of_chosen, 1)
    before, after = np.where(first > row_start, first - 1, -1), np.where(last + 1 < row_end, last + 1, -1)
    return np.asarray(np.minimum(sure[before], sure[after]))


def _in_context(found: Entities, items: pa.StructArray, texts: pa.ListArray) -> pa.ListArray:
    """Return two texts for each entity: its type with its words, and the text around it."""
    if not len(found):
        return lists_of(pa.array([], pa.string()), np.zeros(0, np.int64))
    whole = first_items(texts).to_pylist()
    places = zip(found.row.tolist(), found.start.tolist(), found.end.tolist(), strict=True)
    around = [whole[row][max(0, start - CONTEXT_CHARACTERS) : end + CONTEXT_CHARACTERS] for row, start, end in places]
    named = pc.binary_join_element_wise(found.type, items.field("text"), ": ")
    return zip_columns([named, pa.array(around, pa.string())], len(found))

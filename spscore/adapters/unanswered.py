"""The rows of a dump whose requests gave no whole answer: marking them, and reading such marks back."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.adapters.cells import texts_of
from spscore.adapters.rows import Fault
from spscore.arrays import Bools
from spscore.data.table import Block
from spscore.store.dump import LEFT_OUT, UNANSWERED, UNANSWERED_CAUSE
from spscore.tasks.kinds.base import Arrays

MARKS = (UNANSWERED, UNANSWERED_CAUSE)


def stated_faults(block: Block) -> Mapping[int, Fault]:
    """Return the faults that a file from `eval --out` records."""
    causes = texts_of(block, UNANSWERED_CAUSE) if UNANSWERED_CAUSE in block.columns else []
    return {row: Fault(cause) for row, cause in enumerate(causes) if cause in LEFT_OUT}


def marked(columns: Arrays, causes: Sequence[str | None], has_gold: Bools) -> Arrays:
    """Mark the rows that have a cause. Each abstains, and is wrong if it has gold, whatever text it holds."""
    unanswered = np.array([cause is not None for cause in causes])
    replaced = {"correct": (has_gold, False), "f1": (has_gold, False), "abstain": (unanswered, True)}
    changed = {
        name: pc.if_else(pa.array(unanswered & rows), pa.scalar(value).cast(columns[name].type), columns[name])
        for name, (rows, value) in replaced.items()
        if name in columns
    }
    return columns | changed | {UNANSWERED: pa.array(unanswered), UNANSWERED_CAUSE: pa.array(causes, pa.string())}

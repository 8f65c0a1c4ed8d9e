"""Repeating a batch's rows on the device, so that each row crosses to it once for all its dropout passes."""

import onnx_ir as ir

from spscore.engine.batching import ROWS_INPUT
from spscore.engine.builder import Builder, token_input
from spscore.engine.sequences import TOKEN_INPUTS


def repeat_rows(graph: ir.Graph) -> None:
    """Ensures that the token inputs hold distinct rows, and that `ROWS_INPUT` names the row of each dropout key."""
    builder, inputs = Builder(graph, "repeats"), list(enumerate(graph.inputs))
    rows = builder.input(ROWS_INPUT, ir.DataType.INT64, ["batch"])
    for index, value in inputs:
        if value.name in TOKEN_INPUTS:
            graph.inputs[index] = distinct = token_input(str(value.name), "distinct")
            repeated = builder.op("Gather", distinct, rows)
            repeated.type, repeated.shape = value.type, value.shape
            value.replace_all_uses_with(repeated)
    graph.insert_before(graph[0], builder.take_nodes())

"""What all of a language model's graphs are written with, and its heads, which keep the logits on the device."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from spscore.engine.builder import Builder
from spscore.engine.language.heads import BEST_TOKENS
from spscore.engine.language.sessions import GREEDY, LIKELIHOOD, SAMPLE
from spscore_export.architectures.language_description import Dense, LanguageDescription

Product = Callable[[Builder, Dense, ir.Value], ir.Value]
"""Applies a dense layer to [tokens, inputs]. This is all that differs between precisions."""

BLOCK = 256
"""A token is drawn in two steps, a block and then a token in it, since a running sum over all tokens is slow."""
VANISHING_LOGIT = np.float32(-1e4)


def fp32_product(builder: Builder, dense: Dense, x: ir.Value) -> ir.Value:
    # With its weight as PyTorch stores it, a head that is tied to the embeddings takes no second copy in the bundle.
    return builder.op("Gemm", x, dense.weight, *([] if dense.bias is None else [dense.bias]), transB=1)


class GraphWriter:
    def __init__(self, name: str, product: Product) -> None:
        self.builder = Builder.of_new_graph(name)
        self.op, self._product = self.builder.op, product
        self._inputs: dict[str, ir.Value] = {}

    def input(self, name: str, rank: int, dtype: ir.DataType = ir.DataType.INT64) -> ir.Value:
        """Return an input, which is added to the graph on its first use."""
        if name not in self._inputs:
            self._inputs[name] = self.builder.input(name, dtype, [f"{name}_{axis}" for axis in range(rank)])
        return self._inputs[name]

    def dense(self, dense: Dense, x: ir.Value) -> ir.Value:
        return self._product(self.builder, dense, x)

    def output(self, name: str, value: ir.Value, rank: int, dtype: ir.DataType = ir.DataType.FLOAT) -> None:
        value.name, value.dtype, value.shape = name, dtype, ir.Shape([None] * rank)
        self.builder.graph.outputs.append(value)

    def outputs(self, names: Sequence[str], values: Sequence[ir.Value], rank: int) -> None:
        for name, value in zip(names, values, strict=True):
            self.output(name, value, rank)


def head_graphs(parts: LanguageDescription) -> dict[str, ir.Model]:
    graphs = {}
    for name, finish in {LIKELIHOOD: _likelihood, GREEDY: _greedy, SAMPLE: _sample}.items():
        graph = GraphWriter(name, fp32_product)
        states = graph.input("states", 2, ir.DataType.FLOAT)
        scaled = states if parts.head_scale == 1 else graph.op("Mul", states, np.float32(parts.head_scale))
        finish(graph, graph.dense(parts.head, scaled), len(parts.head.weight))
        graphs[name] = graph.builder.finish()
    return graphs


def _likelihood(graph: GraphWriter, logits: ir.Value, vocabulary: int) -> None:
    flat = graph.op("Reshape", graph.op("LogSoftmax", logits, axis=-1), [-1])
    graph.output("log_probabilities", graph.op("Gather", flat, graph.input("places", 1)), 1)


def _greedy(graph: GraphWriter, logits: ir.Value, vocabulary: int) -> None:
    """A gap is a logit minus the best. `others` is Σ exp(gap) over all tokens but the best."""
    op = graph.op
    best, tokens = graph.builder.multi("TopK", 2, logits, [BEST_TOKENS])
    top, top_token = (op("Slice", value, [0], [1], [1]) for value in (best, tokens))
    gaps = op(
        "ScatterElements", op("Sub", logits, top), top_token, op("Expand", VANISHING_LOGIT, op("Shape", top)), axis=1
    )
    weights = op("Exp", gaps)
    graph.output("tokens", tokens, 2, ir.DataType.INT64)
    graph.output("gaps", op("Sub", best, top), 2)
    graph.output("others", op("ReduceSum", weights, [1], keepdims=0), 1)
    graph.output("weighted_gaps", op("ReduceSum", op("Mul", weights, gaps), [1], keepdims=0), 1)


def _sample(graph: GraphWriter, logits: ir.Value, vocabulary: int) -> None:
    op = graph.op
    draws = graph.builder.multi("Split", 2, graph.input("draws", 2, ir.DataType.FLOAT), axis=1, num_outputs=2)

    def drawn(weights: ir.Value, draw: ir.Value) -> ir.Value:
        """Return the first place whose running sum reaches the drawn share of the whole: [rows, 1]."""
        running = op("CumSum", weights, 1)
        reached = op("GreaterOrEqual", running, op("Mul", op("ReduceMax", running, [1]), draw))
        return op("ArgMax", op("Cast", reached, to=ir.DataType.FLOAT), axis=1)

    weights = op("Softmax", logits, axis=-1)
    if padding := -vocabulary % BLOCK:
        zeros = op("Expand", np.zeros((1, padding), np.float32), op("Shape", draws[0]))
        weights = op("Concat", weights, zeros, axis=1)
    blocks = op("Reshape", weights, [0, -1, BLOCK])
    block = drawn(op("ReduceSum", blocks, [2], keepdims=0), draws[0])
    first = op("Mul", block, BLOCK)
    token = op("Add", first, drawn(op("GatherElements", weights, op("Add", first, np.arange(BLOCK)), axis=1), draws[1]))
    graph.output("tokens", op("Squeeze", token, [1]), 1, ir.DataType.INT64)

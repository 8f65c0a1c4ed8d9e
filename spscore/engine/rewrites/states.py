"""Hidden states: a graph with one more output, a few vectors for each input, from the same pass.

The output is added as the graph loads, so it changes no file of a bundle and no logit. Stored calibrators
rest on which vectors these are.
"""

import math

import onnx_ir as ir

from spscore.engine.builder import Builder

HIDDEN = "hidden"
LAYER_OUTPUT = "layer_output_"
"""How the names of the layers' outputs start, in a graph where counting its norms would not find them."""
NORMS = ("LayerNormalization", "SkipLayerNormalization", "EmbedLayerNormalization")
DEPTHS, TOKEN_DEPTHS = (3, 4, 5, 6), (4, 6)
"""In sixths of the model's layers."""


def layer_outputs(graph: ir.Graph, tuned: bool) -> list[ir.Value]:
    """Return each layer's output, taking every two norms after the embeddings' norm as a layer."""
    if named := [value for node in graph for value in node.outputs if str(value.name).startswith(LAYER_OUTPUT)]:
        return named
    norms = [node.outputs[0] for node in graph if node.op_type in NORMS]
    if not tuned:
        by_token = [v for v in norms if v.shape and list(map(str, v.shape[:-1])) == ["batch", "tokens"]]
        norms = [value for value in by_token if value.shape[-1] == by_token[-1].shape[-1]]  # type: ignore[index]
    return norms[::-2][::-1][1:]


def add_states(graph: ir.Graph, tuned: bool) -> None:
    """Requires `layer_outputs`. Ensures a last output of [batch, vectors, width].

    A vector is a layer's mean over the tokens. For spans there are two a layer: the means under the
    probabilities of the start and of the end. A tagger's output is [batch, tokens, vectors, width] instead.
    """
    shape = graph.outputs[0].shape
    if shape is not None and shape.rank() == 3:
        return _add_token_states(graph, tuned)
    builder = Builder(graph, "states")
    op, layers, spans = builder.op, layer_outputs(graph, tuned), len(graph.outputs) == 2
    (mask,) = (value for value in graph.inputs if value.name == "attention_mask")
    shares = op("Unsqueeze", op("Cast", mask, to=ir.DataType.FLOAT), [1])
    if spans:
        logits = op("Concat", *(op("Unsqueeze", output, [1]) for output in graph.outputs), axis=1)
        shares = op("Softmax", op("Add", logits, op("Log", shares)), axis=-1)
    else:
        shares = op("Div", shares, op("ReduceSum", shares, [2]))
    vectors = []
    for number in sorted({math.ceil(len(layers) * sixths / 6) for sixths in DEPTHS[spans:]}):
        states = op("Cast", layers[number - 1], to=ir.DataType.FLOAT)
        first_token_only = tuned and not spans and number == len(layers)
        vectors.append(states if first_token_only else op("MatMul", shares, states))
    return _add_output(builder, op("Concat", *vectors, axis=1))


def _add_token_states(graph: ir.Graph, tuned: bool) -> None:
    builder, layers = Builder(graph, "states"), layer_outputs(graph, tuned)
    numbers = sorted({math.ceil(len(layers) * sixths / 6) for sixths in TOKEN_DEPTHS})
    states = (builder.op("Cast", layers[number - 1], to=ir.DataType.FLOAT) for number in numbers)
    _add_output(builder, builder.op("Concat", *(builder.op("Unsqueeze", one, [2]) for one in states), axis=2))


def _add_output(builder: Builder, hidden: ir.Value) -> None:
    hidden.name, hidden.dtype = HIDDEN, ir.DataType.FLOAT
    builder.graph.outputs.append(hidden)
    builder.graph.extend(builder.take_nodes())

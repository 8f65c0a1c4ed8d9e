"""A language model's weights under one set of names, which is all that its graphs are assembled from."""

from dataclasses import dataclass
from typing import Any

import torch

from spscore.arrays import Floats32

ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish")


def array(tensor: torch.Tensor) -> Floats32:
    return tensor.detach().numpy()


@dataclass(frozen=True, eq=False)
class Dense:
    weight: Floats32
    """[outputs, inputs]"""
    bias: Floats32 | None = None

    @classmethod
    def of(cls, linear: Any) -> "Dense":
        return cls(array(linear.weight), None if linear.bias is None else array(linear.bias))


@dataclass(frozen=True)
class Norm:
    gain: Floats32
    shift: Floats32 | None
    """None for a norm that only divides by the root mean square."""
    epsilon: float

    @classmethod
    def of(cls, norm: Any) -> "Norm":
        if isinstance(norm, torch.nn.LayerNorm):
            return cls(array(norm.weight), array(norm.bias), norm.eps)
        return cls(array(norm.weight), None, norm.variance_epsilon)


@dataclass(frozen=True)
class Attention:
    query: Dense
    key: Dense
    value: Dense
    mix: Dense
    scale: float
    dropout: float
    """The rate on the attention weights."""
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    """These two act on each head."""


@dataclass(frozen=True)
class FeedForward:
    """down(dropout(activation(up(x)) × gate(x)))"""

    up: Dense
    down: Dense
    activation: str
    """One of `ACTIVATIONS`."""
    gate: Dense | None = None
    dropout: float = 0


@dataclass(frozen=True)
class Layer:
    attention: Attention
    feed_forward: FeedForward
    norms: tuple[Norm, ...]
    """One for each block, in order."""
    dropout: float
    """The rate on each block's output."""
    cross_attention: Attention | None = None


@dataclass(frozen=True)
class Rotary:
    frequencies: Floats32
    scale: float


@dataclass(frozen=True, kw_only=True)
class Stack:
    """An encoder or a decoder."""

    words: Floats32
    layers: tuple[Layer, ...]
    word_scale: float = 1
    positions: Floats32 | None = None
    rotary: Rotary | None = None
    distance_bias: Floats32 | None = None
    """What each head adds to a key's score, for keys from n before the query to n after it: [2n + 1, heads]."""
    embedding_norm: Norm | None = None
    embedding_dropout: float = 0
    norms_first: bool = True
    """Whether a block's norm acts on its input. If not, it acts on the sum of its input and its output."""
    final_norm: Norm | None = None
    final_dropout: float = 0


@dataclass(frozen=True, kw_only=True)
class LanguageDescription:
    decoder: Stack
    encoder: Stack | None = None
    heads: int
    head: Dense
    head_scale: float = 1
    most_positions: int | None = None
    """The longest sequence that the description holds for, if there is a limit."""

    @property
    def head_width(self) -> int:
        return len(self.decoder.layers[0].attention.query.weight) // self.heads

    @property
    def key_heads(self) -> int:
        return len(self.decoder.layers[0].attention.key.weight) // self.head_width

    @property
    def activations(self) -> set[str]:
        stacks = filter(None, (self.encoder, self.decoder))
        return {layer.feed_forward.activation for stack in stacks for layer in stack.layers}

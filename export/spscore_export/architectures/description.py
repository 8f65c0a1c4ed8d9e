"""An encoder's weights under one set of names, which is all that a tuned graph is assembled from."""

from dataclasses import dataclass

from torch import nn

ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu")

HeadStep = nn.Linear | nn.Dropout | str
"""A layer, a dropout site or the name of an activation."""


@dataclass(frozen=True)
class Embeddings:
    words: nn.Embedding
    positions: nn.Embedding
    types: nn.Embedding | None
    norm: nn.LayerNorm
    dropout: float
    projection: nn.Linear | None
    position_pad: int | None
    """RoBERTa counts positions from this token id, and skips the tokens that have it."""


@dataclass(frozen=True)
class Layer:
    """Self-attention, then a feed-forward block. Each is followed by dropout, the residual and a norm."""

    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: float
    mix: nn.Linear
    mix_dropout: float
    mix_norm: nn.LayerNorm
    up: nn.Linear
    down: nn.Linear
    down_dropout: float
    down_norm: nn.LayerNorm


@dataclass(frozen=True)
class Description:
    embeddings: Embeddings
    layers: tuple[Layer, ...]
    heads: int
    activation: str
    """One of `ACTIVATIONS`."""
    head: tuple[HeadStep, ...]
    head_reads_every_token: bool
    """False for a head that reads the first token alone."""
    tags_tokens: bool = False
    """Whether such a head gives each token's tags, and not a span's start and end."""

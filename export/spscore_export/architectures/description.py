"""An encoder's weights under one set of names, which is all that a tuned graph is assembled from."""

from dataclasses import dataclass, replace

import torch
from torch import nn

from spscore.arrays import Floats32, Ints

ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu")
HEAD_ACTIVATIONS = ("gelu", "relu", "tanh")

HeadStep = nn.Linear | nn.Dropout | nn.LayerNorm | str
"""A layer, a dropout site, a norm, or one of `HEAD_ACTIVATIONS`."""
Rate = float | None
"""A dropout site's rate, which may be 0. It is None where the model has no site."""


@dataclass(frozen=True)
class Embeddings:
    words: nn.Embedding
    positions: nn.Embedding | None
    """None where the attention sees to the positions."""
    types: nn.Embedding | None
    norm: nn.LayerNorm
    dropout: float
    projection: nn.Linear | None = None
    position_pad: int | None = None
    """RoBERTa counts positions from this token id, and skips the tokens that have it."""


@dataclass(frozen=True)
class RelativePositions:
    """A table of vectors for the distances between tokens, which each layer projects as it does the tokens."""

    table: Floats32
    rows: Ints
    """The table's row for each distance from -n to n. A greater distance takes the row at the nearer end."""
    dropout: float


@dataclass(frozen=True)
class RotaryPositions:
    """Queries and keys are rotated by angles that grow with the position."""

    frequencies: Floats32
    length: int
    """The most positions that the model takes."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    """Self-attention, then a feed-forward block. Each has its dropout, its residual and its norm."""

    projections: tuple[nn.Linear, ...]
    """The layers whose outputs, side by side, are the queries, the keys and the values."""
    positions: RelativePositions | RotaryPositions | None = None
    window: int | None = None
    """With rotary positions, the greatest distance at which one token attends to another."""
    attention_dropout: float
    mix: nn.Linear
    mix_dropout: Rate
    mix_norm: nn.LayerNorm | None
    up: nn.Linear
    gated: bool = False
    """Whether the second half of `up`'s outputs multiplies the activation of the first half."""
    shrinkage: int = 1
    """A power of two that divides the gate and multiplies the block's output, so that the values between fit fp16."""
    inner_dropout: Rate = None
    down: nn.Linear
    down_dropout: Rate
    down_norm: nn.LayerNorm

    @property
    def has_dropout(self) -> bool:
        return any((self.attention_dropout, self.mix_dropout, self.inner_dropout, self.down_dropout))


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
    averages_tokens: bool = False
    """Whether such a head reads only the tokens' mean."""
    final_norm: nn.LayerNorm | None = None
    """A model that has one applies each layer's norms before their blocks, and not after the residuals."""

    def needs_every_token(self, layer: Layer) -> bool:
        """Return whether a layer's output is read for every token, and not only for the first."""
        return self.head_reads_every_token or layer is not self.layers[-1]

    @property
    def first_token_linears(self) -> tuple[nn.Linear, ...]:
        """The last layer's linear layers that are computed for the first token alone."""
        if self.needs_every_token(last := self.layers[-1]):
            return ()
        query = last.projections[:1] if last.positions is None else ()
        return (*query, last.mix, last.up, last.down)

    def with_one_token_type(self) -> "Description":
        """Describe the model as it runs without `token_type_ids`, when every token has the first type."""
        if self.embeddings.types is None:
            return self
        first = nn.Embedding.from_pretrained(self.embeddings.types.weight[:1])
        return replace(self, embeddings=replace(self.embeddings, types=first))

    def with_logit_of_no(self) -> "Description":
        """Put a logit of 0 before the model's only one. The softmax of the two is the sigmoid of that one."""
        widen = nn.Linear(1, 2, device="meta")
        widen.weight, widen.bias = nn.Parameter(torch.tensor([[0.0], [1.0]])), nn.Parameter(torch.zeros(2))
        return replace(self, head=(*self.head, widen))

    @property
    def has_known_activations(self) -> bool:
        in_head = {step for step in self.head if isinstance(step, str)}
        return self.activation in ACTIVATIONS and in_head <= set(HEAD_ACTIVATIONS)

    @property
    def width(self) -> int:
        return self.layers[0].mix.out_features

    @property
    def head_width(self) -> int:
        return self.width // self.heads

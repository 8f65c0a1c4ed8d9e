"""One call of a language model's encoder or decoder, and the cache that passes between calls.

The graphs take a batch's tokens end to end, so neither padding nor a finished row is multiplied by the weights.
Attention alone sees the batch as a rectangle of slots, with one row for each prompt.

The cache has two parts. The *context* holds what was read before: an encoder's output, a shared prefix or a whole
prompt. It is only read, so no step copies it. The *tail* holds the tokens that were generated since.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spscore.arrays import Bools, Floats32, Ints
from spscore.engine.keys import KEY_INPUT
from spscore.engine.language.sessions import DECODER, ENCODER, Sessions
from spscore.engine.sequences import real_places
from spscore.store.bundle import LanguageModel

Cache = list[Any]
"""Tables of one shape on the device, [rows, heads, slots, width]: each layer's keys and then its values, or whatever an
encoder gives."""


def cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}_{kind}_{layer}" for layer in range(layers) for kind in ("keys", "values")]


@dataclass(frozen=True)
class Context:
    """Its rows are those of the batch, or it has one row that all of them share."""

    cache: Cache
    lengths: Ints
    slots: int


@dataclass(frozen=True)
class Step:
    """The tokens of one call of the decoder."""

    real: Bools
    """Which slots hold a token: [rows, slots]."""
    ids: Ints
    """The tokens, in the order of their slots."""
    key_positions: Ints
    """The position of each slot of the tail, and then of each new slot: [rows, tail + slots]."""
    visible: Bools
    """Which of those each new slot attends to: [rows, slots, tail + slots]."""
    read: Ints
    """The tokens whose states are wanted, as indices into `ids`."""

    @classmethod
    def of_chains(cls, chains: Sequence[Ints], starts: Ints) -> "Step":
        """Each row is a plain sequence from the position in `starts`. Its last token is read."""
        lengths = np.array([len(chain) for chain in chains])
        real = real_places(lengths)
        places = np.arange(real.shape[1])
        visible = real[:, :, None] & (places <= places[:, None])
        return cls(real, np.concatenate(chains), starts[:, None] + places, visible, lengths.cumsum() - 1)


@dataclass(frozen=True)
class States:
    """The states of the tokens that were read: [tokens, width]."""

    final: Floats32
    middle: Floats32

    def stacked(self, tokens: Ints) -> Floats32:
        return np.stack([self.middle[tokens], self.final[tokens]], axis=1)


class Network:
    def __init__(self, model: LanguageModel, sessions: Sessions) -> None:
        self.model, self.sessions = model, sessions
        self._context_names = (
            sessions.outputs_of(ENCODER) if model.has_encoder else cache_names("context", model.layers)
        )
        self._tail_names = cache_names("tail", model.layers)
        # Some kernels refuse a matrix without columns, so an empty context has one slot that nothing attends to.
        self.no_context = Context(self._zeros(1, 1), np.zeros(1, np.int64), 1)

    def encode(self, prompts: Sequence[Ints], keys: Ints | None = None) -> Context:
        """Run the encoder. `keys` are the rows' dropout keys, for a pass with dropout."""
        lengths = np.array([len(prompt) for prompt in prompts])
        real = real_places(lengths)
        inputs = self._layout(real, np.concatenate(prompts), real.nonzero()[1], keys)
        inputs |= {"visible": real[:, None, None], "key_positions": np.arange(real.shape[1])[None]}
        return Context(self.sessions.part(ENCODER, keys is not None)(inputs, to_host=0), lengths, real.shape[1])

    def decode(
        self, step: Step, context: Context, tail: Cache | None = None, keys: Ints | None = None
    ) -> tuple[States, Cache]:
        """Run the decoder. Return the states that `step` reads, and the tail with the step's slots added."""
        (rows, slots), visible = step.real.shape, step.visible[:, None]
        in_context = (np.arange(context.slots) < context.lengths[:, None])[:, None, None]
        if not self.model.has_encoder:
            visible = np.concatenate([np.broadcast_to(in_context, (rows, 1, slots, context.slots)), visible], axis=-1)
        inputs = self._layout(step.real, step.ids, step.key_positions[:, -slots:][step.real], keys)
        inputs |= {"visible": visible, "context_visible": in_context, "key_positions": step.key_positions}
        inputs["read"] = step.read
        inputs |= zip(self._context_names, context.cache, strict=True)
        inputs |= zip(self._tail_names, tail or self._zeros(rows, 0), strict=True)
        final, middle, *grown = self.sessions.part(DECODER, keys is not None)(inputs, to_host=2)
        return States(final, middle), grown

    def joined(self, parts: Sequence[Context], prefix: Context | None = None) -> Context:
        """Return one context with the rows of all `parts`, each after the shared `prefix`."""
        _, count, _, width = parts[0].cache[0].shape()
        nothing = [np.zeros((1, count, 1, width), np.float32)] * len(parts[0].cache)
        prefix = prefix or Context(nothing, np.zeros(1, np.int64), 1)
        heads, shared = np.arange(count)[:, None], int(prefix.lengths[0])
        lengths = shared + np.concatenate([part.lengths for part in parts])
        index = np.zeros((len(lengths), len(heads), max(1, int(lengths.max()))), np.int64)
        index[:, :, :shared] = heads * prefix.slots + np.arange(shared)
        row, start = 0, len(heads) * prefix.slots
        for part in parts:
            places = start + np.arange(len(part.lengths) * len(heads) * part.slots).reshape(-1, len(heads), part.slots)
            index[row : row + len(places), :, shared : shared + part.slots] = places[..., : index.shape[2] - shared]
            row, start = row + len(places), start + places.size
        layers = zip(prefix.cache, *(part.cache for part in parts), strict=True)
        cache = [self.sessions.gather(tables, index, width) for tables in layers]
        return Context(cache, lengths, index.shape[2])

    def kept(self, cache: Cache, slots: int, rows: Ints, kept_slots: int) -> Cache:
        """Return the first `kept_slots` of some rows of a cache that has `slots`."""
        _, heads, _, width = cache[0].shape()
        index = (rows[:, None, None] * heads + np.arange(heads)[:, None]) * slots + np.arange(kept_slots)
        return [self.sessions.gather([table], index, width) for table in cache]

    def _zeros(self, rows: int, slots: int) -> Cache:
        shape = (rows, self.model.key_heads, slots, self.model.head_width)
        return [np.zeros(shape, np.float32)] * (2 * self.model.layers)

    def _layout(self, real: Bools, ids: Ints, positions: Ints, keys: Ints | None) -> dict[str, Any]:
        """Return the tokens, and the indices that move each head's vectors between the tokens and the slots."""
        (rows, slots), (row_of, slot_of) = real.shape, real.nonzero()
        heads, key_heads = np.arange(self.model.heads), np.arange(self.model.key_heads)
        # An empty slot takes the first token, which is finite. Nothing attends to it, and its output is dropped.
        token_at = np.zeros((rows, 1, slots), np.int64)
        token_at[row_of, 0, slot_of] = np.arange(len(ids))
        return {
            "input_ids": ids.astype(np.int64),
            "positions": np.ascontiguousarray(positions),
            "query_positions": positions[token_at[:, 0]],
            # The query heads that share a key head are stacked, so that its keys are read once for all of them.
            "query_slots": (token_at * len(heads) + heads[:, None]).reshape(rows, len(key_heads), -1),
            "key_slots": token_at * len(key_heads) + key_heads[:, None],
            "token_slots": (row_of[:, None] * len(heads) + heads) * slots + slot_of[:, None],
            "slot_tokens": token_at,
            "token_rows": np.ascontiguousarray(row_of),
            KEY_INPUT: keys,
        }

"""The decoding loop: one batch of prompts, token by token, until each of its answers has ended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Bools, Ints
from spscore.engine.language.network import Context, Network, States, Step

KEPT_SHARE = 0.75
"""A finished row leaves the products at once. It leaves the cache when no more than this share of rows is left."""

Choose = Callable[[States, Ints, Ints, int], Ints]
"""Takes the states, the row and the branch of each, and the step's number. Returns each one's next token."""


@dataclass(frozen=True)
class Ending:
    """What ends an answer, besides the model's own end tokens."""

    most_tokens: int
    has_stopped: Callable[[list[list[int]]], Sequence[bool]] | None = None
    """Takes answers so far, and returns whether each holds a stop string."""


@dataclass(frozen=True)
class Decoded:
    tokens: Ints
    """[rows, branches, most tokens]"""
    lengths: Ints
    cut_off: Bools


def decode(
    network: Network, context: Context, openings: Ints, branches: int, choose: Choose, ending: Ending
) -> Decoded:
    """Generate `branches` answers for each row of `context`. `openings` are the decoder's first tokens: [rows, n]."""
    count, opening = openings.shape
    tokens, lengths = np.zeros((count, branches, ending.most_tokens), np.int64), np.zeros((count, branches), np.int64)
    cut_off, rows, live = np.zeros((count, branches), bool), np.arange(count), np.ones((count, branches), bool)
    step = Step.of_chains(list(openings), np.zeros(count, np.int64) if network.model.has_encoder else context.lengths)
    states, tail = network.decode(step, context)
    states = States(states.final.repeat(branches, axis=0), states.middle.repeat(branches, axis=0))
    # Each branch is a column of slots, which sees the opening and its own earlier tokens.
    positions, visible = step.key_positions, np.ones((1, branches, opening), bool)
    for number in range(ending.most_tokens):
        places, columns = live.nonzero()
        owners = rows[places]
        tokens[owners, columns, number] = chosen = choose(states, owners, columns, number)
        lengths[owners, columns] = number + 1
        ended = np.isin(chosen, network.model.end_ids)
        if ending.has_stopped:
            ended |= np.array(ending.has_stopped(tokens[owners, columns, : number + 1].tolist()))
        live[places[ended], columns[ended]] = False
        if ended.all() or number + 1 == ending.most_tokens:
            break
        if len(kept := np.flatnonzero(live.any(axis=1))) <= KEPT_SHARE * len(rows):
            slots = max(1, int(context.lengths[kept].max()))
            context = Context(network.kept(context.cache, context.slots, kept, slots), context.lengths[kept], slots)
            tail = network.kept(tail, positions.shape[1], kept, positions.shape[1])
            rows, live, positions = rows[kept], live[kept], positions[kept]
        positions = np.hstack([positions, positions[:, -1:].repeat(branches, axis=1) + 1])
        visible = np.concatenate([visible, np.eye(branches, dtype=bool)[None]], axis=-1)
        step = Step(live, chosen[~ended], positions, visible.repeat(len(rows), axis=0), np.arange(live.sum()))
        states, tail = network.decode(step, context, tail)
    cut_off[rows] = live
    return Decoded(tokens, lengths, cut_off)

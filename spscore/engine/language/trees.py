"""A prompt and its answers as one tree of tokens, so that whatever they share is run once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spscore.arrays import Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.language.network import Step
from spscore.engine.sequences import real_places

Answers = tuple[tuple[int, ...], ...]
"""The tokens of each answer to one prompt. No answer is empty."""


@dataclass(frozen=True)
class Branches:
    """The answers' tokens in depth-first order. An answer's last token predicts nothing, so it is no node."""

    ids: Ints
    depths: Ints
    ends: Ints
    """For each node, the first later node that does not descend from it."""
    readers: Ints
    """For each token of each answer, the node that predicts it, or -1 for the prompt's last token."""
    targets: Ints
    """Those tokens."""


@lru_cache(maxsize=64)
def branches_of(answers: Answers) -> Branches:
    paths = sorted({answer[:length] for answer in answers for length in range(1, len(answer))})
    nodes = {(): -1} | {path: number for number, path in enumerate(paths)}
    ends = [0] * len(paths)
    for number, path in reversed(list(enumerate(paths))):
        ends[number] = ends[number] or number + 1
        if len(path) > 1:
            ends[nodes[path[:-1]]] = ends[nodes[path[:-1]]] or ends[number]
    columns = (
        [path[-1] for path in paths],
        [len(path) - 1 for path in paths],
        ends,
        [nodes[answer[:length]] for answer in answers for length in range(len(answer))],
        [token for answer in answers for token in answer],
    )
    return Branches(*(np.array(column, np.int64) for column in columns))


def tree_step(trunks: Sequence[Ints], branches: Sequence[Branches], start: int) -> tuple[Step, Ints]:
    """Return the step for some trees that begin at position `start`, and which of its reads predicts each target."""
    lengths = np.array([len(trunk) + len(tree.ids) for trunk, tree in zip(trunks, branches, strict=True)])
    real, firsts = real_places(lengths), offsets_of(lengths)
    depths, ends, places = np.zeros(real.shape, np.int64), np.zeros(real.shape, np.int64), np.arange(real.shape[1])
    ids, readers = [], []
    for row, (trunk, tree) in enumerate(zip(trunks, branches, strict=True)):
        fork, end = len(trunk), lengths[row]
        depths[row, :fork], depths[row, fork:end] = places[:fork], fork + tree.depths
        ends[row, :fork], ends[row, fork:end] = end, fork + tree.ends
        ids += [trunk, tree.ids]
        readers.append(firsts[row] + fork + tree.readers)
    # In depth-first order, a node's descendants are the nodes from itself to its end.
    visible = (places <= places[:, None]) & (places[:, None] < ends[:, None])
    read, read_by = np.unique(np.concatenate(readers), return_inverse=True)
    return Step(real, np.concatenate(ids), start + depths, visible, read), read_by

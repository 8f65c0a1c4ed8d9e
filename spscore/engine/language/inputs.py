"""What a language model is given and returns, and how its prompts and answers share their tokens."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.language.network import Context, Network, Step
from spscore.engine.sequences import real_places

KEPT_PREFIXES = 4
Answers = tuple[tuple[int, ...], ...]
"""The tokens of each answer to one prompt. No answer is empty."""


@dataclass(frozen=True)
class Prompts:
    tokens: list[Ints]
    """Each row's prompt, with its special tokens. None is empty."""
    shared: int = 0
    """The number of tokens that they all begin with. Each prompt has at least one more."""


@dataclass(frozen=True)
class Likelihoods:
    log_probabilities: Floats32
    """Those of every token of every answer of every row, in order."""
    states: Floats32 | None
    """The states that predict the first and the last token of each row's likeliest answer: [rows, 4, width]."""


@dataclass(frozen=True)
class Generated:
    """One row's greedy answer."""

    tokens: Ints
    """They include the one that ended it."""
    log_probabilities: Floats
    """Those of the likeliest tokens at each step, the chosen one first: [tokens, BEST_TOKENS]."""
    entropies: Floats
    cut_off: bool
    """Whether it reached the limit on its length without ending."""
    states: Floats32 | None
    """The states that predict its first token and its last: [4, width]."""
    samples: list[list[int]]
    """The tokens of each sampled answer."""


def shared_length(sequences: Sequence[Ints]) -> int:
    """Return the number of tokens that all the sequences begin with."""
    shared = sequences[0]
    for sequence in sequences[1:]:
        length = min(len(shared), len(sequence))
        differs = shared[:length] != sequence[:length]
        shared = shared[: differs.argmax() if differs.any() else length]
    return len(shared)


class Prefixes:
    """Runs a prefix once, and keeps its cache for later chunks."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._contexts: dict[bytes, Context] = {}
        self._lock = threading.Lock()

    def context(self, prefix: Ints) -> Context:
        if not len(prefix):
            return self._network.no_context
        with self._lock:
            if (context := self._contexts.pop(key := prefix.tobytes(), None)) is None:
                step = Step.of_chains([prefix], np.zeros(1, np.int64))
                _, cache = self._network.decode(step, self._network.no_context)
                context = Context(cache, np.array([len(prefix)]), len(prefix))
            self._contexts = dict([*self._contexts.items(), (key, context)][-KEPT_PREFIXES:])
            return context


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

"""The tokens that all of a file's prompts begin with, such as an instruction or worked examples."""

import threading
from collections.abc import Sequence

import numpy as np

from spscore.arrays import Ints
from spscore.engine.language.network import Context, Network, Step

KEPT_PREFIXES = 4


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

"""From the decoder's states to tokens and their probabilities. The logits never leave the device."""

import hashlib
from dataclasses import dataclass

import numpy as np

from spscore.arrays import Floats, Floats32, Ints
from spscore.engine.language.sessions import GREEDY, LIKELIHOOD, SAMPLE, Sessions

BEST_TOKENS = 5
CPU_LOGITS, CUDA_LOGITS = 2**23, 2**27
"""The most logits that are held at once."""


@dataclass(frozen=True)
class Greedy:
    tokens: Ints
    log_probabilities: Floats
    """Those of the `BEST_TOKENS` likeliest tokens, the chosen one first: [states, BEST_TOKENS]."""
    entropies: Floats


class Heads:
    def __init__(self, sessions: Sessions, vocabulary: int, on_cpu: bool) -> None:
        self._sessions, self._vocabulary = sessions, vocabulary
        self._most_states = max(1, (CPU_LOGITS if on_cpu else CUDA_LOGITS) // vocabulary)

    def log_probabilities(self, states: Floats32, read_by: Ints, targets: Ints) -> Floats32:
        """Return the log-probability of each of `targets`, under the state that `read_by` gives for it."""
        found = np.empty(len(targets), np.float32)
        for part in self._parts(states):
            mine = (read_by >= part.start) & (read_by < part.stop)
            places = (read_by[mine] - part.start) * self._vocabulary + targets[mine]
            (found[mine],) = self._sessions.part(LIKELIHOOD)({"states": states[part], "places": places})
        return found

    def greedy(self, states: Floats32) -> Greedy:
        parts = [self._sessions.part(GREEDY)({"states": states[part]}) for part in self._parts(states)]
        tokens, gaps, others, weighted = map(np.concatenate, zip(*parts, strict=True))
        # The graph sums the weights of all tokens but the best, so that a probability near 1 keeps its digits.
        others = others.astype(np.float64)
        log_total = np.log1p(others)
        return Greedy(tokens[:, 0], gaps - log_total[:, None], log_total - weighted / (1 + others))

    def sampled(self, states: Floats32, draws: Floats32) -> Ints:
        """Draw a token from each state's whole distribution. `draws` holds two uniform numbers for each."""
        sample = self._sessions.part(SAMPLE)
        return np.concatenate([sample({"states": states[p], "draws": draws[p]})[0] for p in self._parts(states)])

    def _parts(self, states: Floats32) -> list[slice]:
        size = -(-len(states) // -(-len(states) // self._most_states))
        return [slice(start, start + size) for start in range(0, len(states), size)]


def keyed_draws(prompt: Ints, seed: int, samples: int, steps: int) -> Floats32:
    """Return [samples, steps, 2] numbers between 0 and 1, which depend only on the seed, the prompt and the place."""
    tokens = prompt.astype("<i8").tobytes()
    messages = (f"{seed}:sample {number}:".encode() + tokens for number in range(samples))
    stream = b"".join(hashlib.shake_128(message).digest(8 * steps) for message in messages)
    return np.asarray(((np.frombuffer(stream, "<u4") >> 9) + 0.5) / 2**23, np.float32).reshape(samples, steps, 2)

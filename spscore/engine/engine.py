"""Runs a bundle's graphs over token sequences."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import onnxruntime as ort

from spscore.arrays import Floats32, Ints
from spscore.engine.batching import Tokens, pad, plan_batches
from spscore.engine.devices import available_cores, open_session, run_bound
from spscore.engine.keys import KEY_INPUT, dropout_keys
from spscore.errors import InputError, first_line
from spscore.store.bundle import Bundle, Graph

log = logging.getLogger(__name__)

BATCH_TOKENS = {"cpu": 512, "cuda": 16384}
UNPADDED_PASSES = 10

_OUT_OF_MEMORY = re.compile("alloc|out of memory", re.IGNORECASE)
_REMEDIES = {
    _OUT_OF_MEMORY: "\nMemory ran out on a single input. Lower --batch-tokens or --max-length.",
    re.compile("out of data bounds"): "\nA text holds a token that was added to the tokenizer but not to the model.",
}

OnTokens = Callable[[int], None]


class _Pass(NamedTuple):
    graph: Graph
    states: bool = False


class _Output(NamedTuple):
    logits: Floats32
    states: Floats32


class Engine:
    """Each sequence's output is the same whatever else is run with it. Threads that share it take turns."""

    def __init__(
        self,
        bundle: Bundle,
        device: str = "cpu",
        precision: str = "fp32",
        threads: int | None = None,
        batch_tokens: int | None = None,
        single_examples: bool = False,
    ) -> None:
        self.bundle, self.device, self.precision = bundle, device, precision
        cores = threads or available_cores()
        # A CPU runs one single-threaded batch a core, which spares the cores from waiting on each other.
        # One example makes too few batches for that, and shares each among the cores.
        self.streams, self._threads = (1, cores) if single_examples or device == "cuda" else (cores, 1)
        self.budget = batch_tokens or BATCH_TOKENS[device]
        self._too_many_tokens = math.inf
        self._pool = None if single_examples else ThreadPoolExecutor(self.streams)
        self._sessions: dict[_Pass, ort.InferenceSession] = {}

    def load(self, dropout: bool, states: bool = False) -> None:
        self._session(_Pass(self.bundle.graph(self.precision), states))
        if dropout:
            self._session(_Pass(self.bundle.graph(self.precision, dropout=True)))

    def run(self, sequences: Sequence[Tokens], on_tokens: OnTokens | None = None) -> list[Floats32]:
        """Each sequence's dropout-free logits: [classes], or [tokens, 2] for a span's start and end."""
        return self.run_plain(sequences, on_tokens, states=False)[0]

    def run_plain(
        self, sequences: Sequence[Tokens], on_tokens: OnTokens | None, states: bool
    ) -> tuple[list[Floats32], list[Floats32]]:
        """The logits as `run` gives them, and with `states` each sequence's hidden states: [vectors, width]."""
        plain = _Pass(self.bundle.graph(self.precision), states)
        outputs = self._run(plain, sequences, None, np.zeros(len(sequences), np.int64), on_tokens)
        return [output.logits for output in outputs], [output.states for output in outputs if states]

    def sample(
        self, sequences: Sequence[Tokens], passes: int, seed: int, on_tokens: OnTokens | None = None
    ) -> list[Floats32]:
        """Each sequence's logits with dropout on, with a leading axis of `passes`."""
        graph = self.bundle.graph(self.precision, dropout=True)
        keys = np.concatenate([dropout_keys(tokens, seed, passes) for tokens in sequences])
        repeated = [tokens for tokens in sequences for _ in range(passes)]
        numbers = np.tile(np.arange(passes), len(sequences))
        outputs = [output.logits for output in self._run(_Pass(graph), repeated, keys, numbers, on_tokens)]
        return [np.stack(outputs[start : start + passes]) for start in range(0, len(outputs), passes)]

    def _run(
        self,
        kind: _Pass,
        sequences: Sequence[Tokens],
        keys: Ints | None,
        sample_numbers: Ints,
        on_tokens: OnTokens | None,
    ) -> list[_Output]:
        self._session(kind)
        graph = kind.graph
        lengths = np.array([len(tokens) for tokens in sequences])
        budget = self.budget if graph.batching in ("any", "one_sample") else 1
        batches = list(plan_batches(lengths, self._kinds(graph, sequences, sample_numbers), budget))

        def run_batch(batch: Ints) -> list[_Output]:
            return self._run_batch(kind, [sequences[i] for i in batch], None if keys is None else keys[batch])

        by_index: dict[int, _Output] = {}
        futures = [self._pool.submit(run_batch, batch) for batch in batches] if self._pool else []
        try:
            results = (future.result() for future in futures) if self._pool else map(run_batch, batches)
            for batch, rows in zip(batches, results, strict=True):
                by_index.update(zip(batch.tolist(), rows, strict=True))
                if on_tokens:
                    on_tokens(int(lengths[batch].sum()))
        finally:
            for future in futures:
                future.cancel()
        return [by_index[i] for i in range(len(sequences))]

    def _run_batch(self, kind: _Pass, batch: Sequence[Tokens], keys: Ints | None) -> list[_Output]:
        """In halves, where it is as large as one that ran out of memory."""
        size = len(batch) * max(map(len, batch))
        if size >= self._too_many_tokens and len(batch) > 1:
            halves = slice(len(batch) // 2), slice(len(batch) // 2, None)
            return [row for h in halves for row in self._run_batch(kind, batch[h], None if keys is None else keys[h])]
        session = self._session(kind)
        padded = pad(batch, self.bundle.manifest.pad_id) | ({} if keys is None else {KEY_INPUT: keys})
        inputs = {value.name: padded[value.name] for value in session.get_inputs()}
        try:
            outputs = run_bound(session, inputs, self.device)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            if _OUT_OF_MEMORY.search(str(error)) and len(batch) > 1:
                self._too_many_tokens = min(self._too_many_tokens, 0.75 * size)
                log.warning("a batch of %s tokens ran out of memory, so batches are now smaller", f"{size:,}")
                return self._run_batch(kind, batch, keys)
            remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign.search(str(error))), "")
            problem = f"{self.bundle.path / kind.graph.file}: failed on {self.device}: {first_line(error)}"
            raise InputError(problem + remedy) from error
        states = outputs.pop() if kind.states else np.empty((len(batch), 0), np.float32)
        logits = list(outputs[0])
        if len(outputs) == 2:
            logits = [row[: len(tokens)] for row, tokens in zip(np.stack(outputs, -1), batch, strict=True)]
        return list(map(_Output, logits, states))

    def _kinds(self, graph: Graph, sequences: Sequence[Tokens], sample_numbers: Ints) -> Ints:
        """A number for each sequence; only those with equal numbers may share a batch."""
        kinds = sample_numbers if graph.batching == "one_sample" else np.zeros_like(sample_numbers)
        # Enough samples of one input fill a CPU's batch by themselves.
        if not graph.padded or (
            self.device == "cpu" and graph.batching == "any" and sample_numbers.max() + 1 >= UNPADDED_PASSES
        ):
            lengths = np.array([len(tokens) for tokens in sequences], np.int64)
            kinds = kinds * (int(lengths.max()) + 1) + lengths
        pooled_id = self.bundle.manifest.pooled_id
        if pooled_id is None:
            return kinds
        counts = np.array([np.count_nonzero(tokens.ids == pooled_id) for tokens in sequences], np.int64)
        return kinds * (int(counts.max()) + 1) + counts

    def _session(self, kind: _Pass) -> ort.InferenceSession:
        if kind not in self._sessions:
            path = self.bundle.path / kind.graph.file
            try:
                if kind.states:
                    from spscore.engine.states import with_states

                    tapped = with_states(path, self.bundle.manifest)
                    self._sessions[kind] = open_session(tapped, self.device, self._threads, self.bundle.path)
                else:
                    self._sessions[kind] = open_session(path, self.device, self._threads)
            except Exception as error:  # ONNX Runtime's errors share no base class.
                raise InputError(f"{path}: does not load on {self.device}: {first_line(error)}") from error
        return self._sessions[kind]

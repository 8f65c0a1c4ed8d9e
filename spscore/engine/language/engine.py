"""Runs a language model's graphs over prompts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from spscore.arrays import Floats32, Ints
from spscore.data.list_arrays import offsets_of
from spscore.engine.batching import MOST_ELEMENTS, batches_by_length, plan_batches, require_length_for_cuda
from spscore.engine.engine import Engine, Gradient, OnTokens, Outputs
from spscore.engine.failures import run_failure
from spscore.engine.keys import dropout_keys
from spscore.engine.language.decoding import Ending, decode
from spscore.engine.language.heads import BEST_TOKENS, Heads, keyed_draws
from spscore.engine.language.inputs import (
    Answers,
    Branches,
    Generated,
    Likelihoods,
    Prefixes,
    Prompts,
    branches_of,
    tree_step,
)
from spscore.engine.language.network import Context, Network, States, Step
from spscore.engine.language.sessions import DECODER, ENCODER, Sessions
from spscore.engine.sequences import Sequences, Tokens
from spscore.engine.sessions import LIBRARY_BYTES, available_cores, gpu_memory, gpu_number
from spscore.engine.streams import Job
from spscore.store.bundle import Bundle

TREE_TOKENS = 1024
"""Attention takes memory by the square of a tree's size, so answers with more tokens than this make several trees."""
TOKENS_PER_DECODED_ROW = 4
"""A decoding step has one token for each row, and a quarter as many rows as a batch has tokens."""
CPU_CACHE_BYTES = 2**28
"""The most that the cache of one batch of decoded rows should take on a CPU."""
CPU_SHARE_TOKENS = 6144
"""The most tokens of prompts in a batch that an encoder-decoder decodes on a CPU."""
CUDA_CACHE_SHARE = 0.25
"""On a GPU it takes this share of the memory that the weights leave. It is held twice while its parts are joined."""

Advance = Callable[[float], None]
"""Is told that a further share of the call's work is done."""
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Tree:
    row: int
    answers: Answers
    branches: Branches


class LanguageEngine(Engine):
    """Each row's output is the same, up to rounding, whatever else is run with it. Threads may share an engine."""

    cuda_streams = 1

    def __init__(
        self,
        bundle: Bundle,
        device: str = "cpu",
        precision: str = "fp32",
        threads: int | None = None,
        batch_tokens: int | None = None,
        single_examples: bool = False,
    ) -> None:
        # A GPU's sessions take one call at a time, which the pool's single thread ensures.
        super().__init__(bundle, device, precision, threads, batch_tokens, single_examples and device == "cpu")
        assert bundle.manifest.language_model is not None
        self.model = bundle.manifest.language_model
        if self.model.has_encoder:
            # In attention to the encoder, each head's query is as wide as the model, which is under twice all heads.
            self.budget = min(self.budget, MOST_ELEMENTS // (2 * self.model.heads**2 * self.model.head_width))
        self._sessions = Sessions(bundle, device, precision, (threads or available_cores()) // self.streams)
        self._network = Network(self.model, self._sessions)
        self._heads = Heads(self._sessions, self.model.vocabulary, device == "cpu")
        self._prefixes = Prefixes(self._network)

    def load(self, dropout: bool, states: bool = False, backward: bool = False) -> None:
        for part in (ENCODER, DECODER) if self.model.has_encoder else (DECODER,):
            for with_dropout in {False, dropout}:
                self._sessions.part(part, with_dropout)

    def score(
        self,
        sequences: Sequences,
        passes: int = 0,
        seed: int = 0,
        states: bool = False,
        on_tokens: OnTokens | None = None,
        gradient: Gradient | None = None,
    ) -> Outputs:
        """Return the log-probability of an end token after each sequence, which is enough to time the model."""
        prompts = Prompts([sequences[row].ids for row in range(len(sequences))])
        return Outputs(self.likelihoods(prompts, [(self.model.end_ids[:1],)] * len(sequences)).log_probabilities)

    def likelihoods(
        self, prompts: Prompts, answers: Sequence[Answers], states: bool = False, advance: Advance | None = None
    ) -> Likelihoods:
        """Score each row's answers without dropout. A prompt is run once for all of them."""
        trees = _trees(answers)
        run = partial(self._read_trees, prompts, trees, None, states)
        found = self._in_batches(run, *self._tree_batches(prompts, trees, 1), advance)
        log_probabilities = np.concatenate([values for values, _, _ in found])
        if not states:
            return Likelihoods(log_probabilities, None)
        rows = np.array([tree.row for tree in trees])
        order = np.lexsort((np.array([-best for _, best, _ in found]), rows))
        likeliest = order[np.searchsorted(rows, np.arange(len(answers)))]
        return Likelihoods(log_probabilities, np.stack([found[number][2] for number in likeliest]))

    def sampled_likelihoods(
        self, prompts: Prompts, answers: Sequence[Answers], passes: int, seed: int, advance: Advance | None = None
    ) -> Floats32:
        """Score them in each dropout pass: [tokens, passes]. Each row has its own masks, so no prefix is shared."""
        trees, prompts = _trees(answers), Prompts(prompts.tokens)
        run = partial(self._read_trees, prompts, trees, prompt_keys(prompts.tokens, seed, passes), False)
        found = self._in_batches(run, *self._tree_batches(prompts, trees, passes), advance)
        by_tree = (found[start : start + passes] for start in range(0, len(found), passes))
        return np.concatenate([np.column_stack([values for values, _, _ in tree]) for tree in by_tree])

    def generate(
        self,
        prompts: Prompts,
        ending: Ending,
        samples: int = 0,
        seed: int = 0,
        states: bool = False,
        advance: Advance | None = None,
    ) -> list[Generated]:
        """Generate each row's greedy answer, and `samples` sampled ones. A prompt is run once for all of them."""
        lengths, branches = np.array([len(tokens) for tokens in prompts.tokens]), max(1, samples)
        self._require_length(int(lengths.max()))
        cache_tokens = self._cache_tokens(branches)
        most_rows = self.budget // max(TOKENS_PER_DECODED_ROW, branches)

        def rows_that_fit(length: int) -> int:
            return min(most_rows, cache_tokens // (length + branches * ending.most_tokens))

        batches = list(batches_by_length(lengths, self._equal_shares(lengths), rows_that_fit))
        run = partial(self._generate, prompts, ending, samples, seed, states)
        return self._in_batches(run, batches, lengths, advance)

    def _equal_shares(self, lengths: Ints) -> Ints:
        """Number the rows by their share of the prompts' tokens, so that a CPU's streams end at about the same time.

        Most of an encoder-decoder's work is its prompts. A decoder's is its steps, which smaller batches would repeat.
        """
        shares = np.zeros_like(lengths)
        if self.model.has_encoder and self.device == "cpu" and (total := int(lengths.sum())) > self.budget:
            order, count = np.argsort(lengths, kind="stable"), 2 * -(-total // (2 * CPU_SHARE_TOKENS))
            shares[order] = (lengths[order].cumsum() - 1) * count // total
        return shares

    def _cache_tokens(self, branches: int) -> int:
        """Return how many tokens the cache of one batch may hold, if each row decodes `branches` answers."""
        model, gpu = self.model, gpu_number(self.device)
        if gpu is None:
            return CPU_CACHE_BYTES // model.cache_bytes
        weight_bytes = self.bundle.bytes_for(self.precision)
        # The card's size gives the same batches in every run, which its free memory would not.
        cache_bytes = int(CUDA_CACHE_SHARE * (gpu_memory(gpu).total - LIBRARY_BYTES - weight_bytes))
        # One tensor holds a layer's keys, and another the scores that every branch gives to them.
        elements_per_token = max(model.key_heads * model.head_width, model.heads * branches)
        return min(cache_bytes // model.cache_bytes, MOST_ELEMENTS // elements_per_token)

    def _require_length(self, tokens: int) -> None:
        if self.device != "cpu":
            require_length_for_cuda(tokens, self.model.heads, added=TREE_TOKENS)

    def _in_batches(
        self, run: Callable[[Ints], list[Result]], batches: Sequence[Ints], lengths: Ints, advance: Advance | None
    ) -> list[Result]:
        """Return what `run` gives for each item, in the items' order."""
        failure = partial(run_failure, self.bundle, self.bundle.graph(self.precision), self.device)
        results: dict[int, Result] = {}
        for items, found in self._streams.run(Job(run, lengths, failure), batches):
            results |= zip(items.tolist(), found, strict=True)
            if advance:
                advance(float(lengths[items].sum() / lengths.sum()))
        return [results[item] for item in range(len(results))]

    def _tree_batches(self, prompts: Prompts, trees: Sequence[_Tree], passes: int) -> tuple[list[Ints], Ints]:
        """Return the batches and each item's length. Item `i` is pass `i % passes` of tree `i // passes`."""
        shared = self._shared(prompts)
        lengths = np.repeat([len(prompts.tokens[tree.row]) - shared + len(tree.branches.ids) for tree in trees], passes)
        self._require_length(shared + int(lengths.max()))
        return list(plan_batches(lengths, np.zeros_like(lengths), self.budget, shared)), lengths

    def _shared(self, prompts: Prompts) -> int:
        """In an encoder, a prefix attends to the rest of its prompt, so it differs from row to row."""
        return 0 if self.model.has_encoder else prompts.shared

    def _read_trees(
        self, prompts: Prompts, all_trees: Sequence[_Tree], all_keys: Ints | None, states: bool, items: Ints
    ) -> list[tuple[Floats32, float, Floats32]]:
        """Return each tree's log-probabilities and, with `states`, the score and the states of its best answer."""
        numbers, passes = np.divmod(items, 1 if all_keys is None else all_keys.shape[1])
        trees, shared = [all_trees[number] for number in numbers], self._shared(prompts)
        keys = None if all_keys is None else all_keys[[tree.row for tree in trees], passes]
        trunks = [prompts.tokens[tree.row][shared:] for tree in trees]
        if self.model.has_encoder:
            context, trunks = self._network.encode(trunks, keys), [np.array(self.model.start_ids)] * len(trees)
        else:
            context = self._prefixes.context(prompts.tokens[0][:shared])
        step, read_by = tree_step(trunks, [tree.branches for tree in trees], shared)
        read, _ = self._network.decode(step, context, keys=keys)
        targets = [tree.branches.targets for tree in trees]
        values = self._heads.log_probabilities(read.final, read_by, np.concatenate(targets))
        cuts = np.cumsum([len(one) for one in targets])[:-1]
        return [
            (own, *(_best_answer(tree.answers, own, readers, read) if states else (0.0, np.empty(0, np.float32))))
            for tree, own, readers in zip(trees, np.split(values, cuts), np.split(read_by, cuts), strict=True)
        ]

    def _generate(
        self, prompts: Prompts, ending: Ending, samples: int, seed: int, states: bool, rows: Ints
    ) -> list[Generated]:
        tokens = [prompts.tokens[row] for row in rows]
        context, openings = self._read_prompts(tokens, self._shared(prompts))
        log_probabilities = np.zeros((len(rows), ending.most_tokens, BEST_TOKENS))
        entropies, vectors = np.zeros((len(rows), ending.most_tokens)), dict[tuple[int, bool], Floats32]()

        def likeliest(read: States, owners: Ints, _: Ints, step: int) -> Ints:
            greedy = self._heads.greedy(read.final)
            log_probabilities[owners, step], entropies[owners, step] = greedy.log_probabilities, greedy.entropies
            if states:
                for owner, pair in zip(owners.tolist(), read.stacked(np.arange(len(owners))), strict=True):
                    vectors.setdefault((owner, False), pair)
                    vectors[owner, True] = pair
            return greedy.tokens

        best = decode(self._network, context, openings, 1, likeliest, ending)
        sampled = self._sample(tokens, context, openings, ending, samples, seed) if samples else [[] for _ in rows]
        return [
            Generated(
                best.tokens[row, 0, :length],
                log_probabilities[row, :length],
                entropies[row, :length],
                bool(best.cut_off[row, 0]),
                np.concatenate([vectors[row, False], vectors[row, True]]) if states else None,
                sampled[row],
            )
            for row, length in enumerate(best.lengths[:, 0])
        ]

    def _sample(
        self, prompts: Sequence[Ints], context: Context, openings: Ints, ending: Ending, samples: int, seed: int
    ) -> list[list[list[int]]]:
        draws = np.stack([keyed_draws(prompt, seed, samples, ending.most_tokens) for prompt in prompts])

        def drawn(read: States, owners: Ints, branches: Ints, step: int) -> Ints:
            return self._heads.sampled(read.final, draws[owners, branches, step])

        found = decode(self._network, context, openings, samples, drawn, ending)
        return [
            [answer[:length].tolist() for answer, length in zip(answers, lengths, strict=True)]
            for answers, lengths in zip(found.tokens, found.lengths, strict=True)
        ]

    def _read_prompts(self, prompts: Sequence[Ints], shared: int) -> tuple[Context, Ints]:
        """Return the cache of some prompts, which come longest first, and the tokens that decoding opens with."""
        network = self._network
        if self.model.has_encoder:
            parts = [network.encode(part) for part in self._parts(prompts)]
            context = parts[0] if len(parts) == 1 else network.joined(parts)
            return context, np.tile(self.model.start_ids, (len(prompts), 1))
        prefix, parts = self._prefixes.context(prompts[0][:shared]), []
        # A prompt's last token opens the decoding. If it has no other, it is run here too, and then left unread.
        for part in self._parts([prompt[shared:] for prompt in prompts], shared):
            step = Step.of_chains([rest[: max(1, len(rest) - 1)] for rest in part], np.full(len(part), shared))
            lengths = np.array([len(rest) - 1 for rest in part])
            parts.append(Context(network.decode(step, prefix)[1], lengths, step.real.shape[1]))
        return network.joined(parts, prefix), np.array([prompt[-1:] for prompt in prompts])

    def _parts(self, sequences: Sequence[Ints], shared: int = 0) -> Iterator[list[Ints]]:
        lengths = np.array([len(sequence) for sequence in sequences])
        for batch in plan_batches(lengths, np.zeros_like(lengths), self.budget, shared):
            yield [sequences[number] for number in batch]


def prompt_keys(prompts: Sequence[Ints], seed: int, passes: int) -> Ints:
    """Return the dropout keys of each prompt, which all its answers share."""
    return dropout_keys(Sequences.of([Tokens(prompt, np.zeros_like(prompt)) for prompt in prompts]), seed, passes)


def _trees(answers: Sequence[Answers]) -> list[_Tree]:
    trees = []
    for row, own in enumerate(answers):
        start = size = 0
        for number, answer in enumerate(own):
            if size and size + len(answer) > TREE_TOKENS:
                trees.append(_Tree(row, own[start:number], branches_of(own[start:number])))
                start, size = number, 0
            size += len(answer)
        trees.append(_Tree(row, own[start:], branches_of(own[start:])))
    return trees


def _best_answer(answers: Answers, values: Floats32, read_by: Ints, read: States) -> tuple[float, Floats32]:
    offsets = offsets_of(np.array([len(answer) for answer in answers]))
    scores = np.add.reduceat(values.astype(np.float64), offsets[:-1])
    best = int(scores.argmax())
    return float(scores[best]), np.concatenate(read.stacked(read_by[[offsets[best], offsets[best + 1] - 1]]))

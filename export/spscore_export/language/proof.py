"""The checks that a language model's bundle must pass before it is kept. They run it through the engine that scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from transformers import PreTrainedModel

from spscore.arrays import Floats32, Ints
from spscore.engine.language.decoding import Ending
from spscore.engine.language.engine import LanguageEngine, prompt_keys
from spscore.engine.language.heads import BEST_TOKENS
from spscore.engine.language.inputs import Answers, Prompts
from spscore.errors import quoted
from spscore.store.bundle import Bundle, Proof
from spscore.tasks.encoder import Encoder
from spscore.tasks.language.prompts import PromptEncoder
from spscore.tasks.prompt import Prompt
from spscore_export import probes
from spscore_export.checkpoint import Checkpoint
from spscore_export.graphs.masks import Site
from spscore_export.language.checkpoint import in_chat, load_language_model
from spscore_export.loading import quietly
from spscore_export.proof import SPREAD_PASSES, checked_error, compare_spreads, failure, replaying, spread_of

OPENING = "Go on: "
"""All the prompts begin with this, so that the proof covers a shared prefix."""
ANSWERS = ("No, not one.", "No, two", "Yes")
LONGEST_PROOF = 2048
GENERATED_TOKENS = 4


class Reference:
    """A PyTorch model that is run on one unpadded sequence at a time, with no cache."""

    def __init__(self, model: PreTrainedModel, start_ids: Sequence[int]) -> None:
        self._model, self._start_ids = model, start_ids

    def distributions(self, prompt: Ints, answer: Sequence[int], passes: int = 0) -> torch.Tensor:
        """Return the log-probabilities at each of the answer's steps: [passes or 1, tokens, vocabulary]."""
        if self._start_ids:
            inputs = {"input_ids": prompt.tolist(), "decoder_input_ids": [*self._start_ids, *answer[:-1]]}
        else:
            inputs = {"input_ids": [*prompt.tolist(), *answer[:-1]]}
        tensors = {name: torch.tensor([ids] * max(1, passes)) for name, ids in inputs.items()}
        with torch.inference_mode(), quietly():
            logits: torch.Tensor = self._model.train(passes > 0)(**tensors, use_cache=False).logits
            return logits[:, -len(answer) :].log_softmax(-1)

    def likelihoods(self, prompt: Ints, answer: Sequence[int], passes: int = 0) -> Floats32:
        """Return the log-probability of each of the answer's tokens: [passes or 1, tokens]."""
        return self.distributions(prompt, answer, passes)[:, range(len(answer)), list(answer)].numpy()


def prove(bundle: Bundle, checkpoint: Checkpoint, model: PreTrainedModel, sites: Sequence[Site]) -> Proof:
    engine = LanguageEngine(bundle)
    prompts, answers = _prove_tokens(bundle, engine, checkpoint)
    count, saved = len(prompts.tokens), Reference(load_language_model(checkpoint, True), engine.model.start_ids)
    together = [engine.likelihoods(prompts, answers).log_probabilities]
    singles = [(prompt, answer) for prompt, own in zip(prompts.tokens, answers, strict=True) for answer in own]
    alone = [engine.likelihoods(Prompts([prompt]), [(answer,)]).log_probabilities for prompt, answer in singles]
    batch_error = checked_error(checkpoint, together, alone, "in a batch differ from its logits row by row")
    error = checked_error(checkpoint, together, [saved.likelihoods(*one) for one in singles], "differ from PyTorch's")
    short = replace(prompts, tokens=prompts.tokens[:-1])
    proof = Proof(count, batch_error, max(error, _prove_generation(engine, checkpoint, saved, short, answers)))
    if not sites:
        return proof
    merged, ordinary = Reference(model, engine.model.start_ids), len(probes.ORDINARY)
    sample_error = _prove_masks(engine, checkpoint, merged, short, answers[:-1], sites)
    spread, pytorch_spread = _prove_spread(engine, checkpoint, merged, singles, ordinary)
    return replace(proof, sample_error=sample_error, spread=spread, pytorch_spread=pytorch_spread)


def _prove_tokens(bundle: Bundle, engine: LanguageEngine, checkpoint: Checkpoint) -> tuple[Prompts, list[Answers]]:
    """Return the prompts and their answers. The last prompt is as long as the bundle allows."""
    tokenizer, model, limit = checkpoint.tokenizer, engine.model, min(bundle.manifest.max_length, LONGEST_PROOF)
    special = probes.spelling([t for t in tokenizer.all_special_tokens if tokenizer.vocab[t] < model.vocabulary])
    texts = [row[0] for row in (*probes.ORDINARY, *probes.AWKWARD, special)]
    whole, template = Encoder.of(bundle), Prompt.parse(OPENING + "{text}")
    whole.max_length = LONGEST_PROOF
    for chat in {False, model.chat_template is not None}:
        encoded = PromptEncoder(whole, model, template, chat, str).encode({"text": pa.array(texts)}, 1)
        for text, tokens in zip(texts, encoded.prompts.tokens, strict=True):
            filled = in_chat(tokenizer, OPENING + text) if chat else OPENING + text
            with quietly():
                expected = tokenizer(filled, add_special_tokens=not chat)["input_ids"]
            # A decoder continues its prompt, so it is not given the end token that a tokenizer may add.
            dropped = 0 if chat or model.has_encoder else len(whole.templates[1].specials[1])
            if tokens.tolist() != expected[: len(expected) - dropped]:
                raise failure(checkpoint, f"its tokens for {quoted(filled)} differ from transformers'")
    encoder = PromptEncoder(Encoder.of(bundle, limit), model, template, False, lambda _: checkpoint.source)
    options = tuple(encoder.answers(pa.array(ANSWERS), np.zeros(len(ANSWERS), np.int64)))
    rows = pa.array([*texts, probes.longer_than(limit)[0]])
    prompts = encoder.encode({"text": rows}, max(GENERATED_TOKENS, *map(len, options))).prompts
    return prompts, [options if row < 3 else options[:1] for row in range(len(rows))]


def _prove_generation(
    engine: LanguageEngine, checkpoint: Checkpoint, saved: Reference, prompts: Prompts, answers: Sequence[Answers]
) -> float:
    """The steps through the cache must give the best tokens and the entropy that PyTorch gives without a cache."""
    # Answers that end at different steps make rows leave the batch.
    ending = Ending(GENERATED_TOKENS, lambda so_far: [row % 3 == 0 for row in range(len(so_far))])
    got, expected = [], []
    for prompt, found in zip(prompts.tokens, engine.generate(prompts, ending), strict=True):
        steps = saved.distributions(prompt, found.tokens.tolist())[0]
        got += [found.log_probabilities[:, 0], found.log_probabilities, found.entropies]
        chosen, entropies = steps[range(len(steps)), found.tokens], -(steps.exp() * steps).sum(-1)
        expected += [chosen.numpy(), steps.topk(BEST_TOKENS).values.numpy(), entropies.numpy()]
    return checked_error(
        checkpoint, [one.astype(np.float32) for one in got], expected, "in generation differ from PyTorch's"
    )


def _prove_masks(
    engine: LanguageEngine,
    checkpoint: Checkpoint,
    merged: Reference,
    prompts: Prompts,
    answers: Sequence[Answers],
    sites: Sequence[Site],
) -> float:
    """PyTorch in training mode, handed the graphs' own masks, must give the graphs' samples."""
    samples, replayed = engine.sampled_likelihoods(prompts, answers, passes=2, seed=0)[:, 1], []
    for prompt, own, key in zip(prompts.tokens, answers, prompt_keys(prompts.tokens, 0, 2)[:, 1], strict=True):
        for answer in own:
            with replaying(checkpoint, key, sites):
                replayed.append(merged.likelihoods(prompt, answer, passes=1))
    return checked_error(checkpoint, [samples], replayed, "under dropout differ from PyTorch's under the same masks")


def _prove_spread(
    engine: LanguageEngine,
    checkpoint: Checkpoint,
    merged: Reference,
    singles: Sequence[tuple[Ints, tuple[int, ...]]],
    rows: int,
) -> tuple[float, float]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        theirs = [spread_of(merged.likelihoods(prompt, answer, SPREAD_PASSES)) for prompt, answer in singles[:rows]]
    ours = [
        spread_of(engine.sampled_likelihoods(Prompts([prompt]), [(answer,)], SPREAD_PASSES, seed=0).T)
        for prompt, answer in singles[:rows]
    ]
    return compare_spreads(checkpoint, np.array(ours), np.array(theirs))

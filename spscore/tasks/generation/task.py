"""Generating a short answer greedily. Its probability is the product of its tokens', the end token's included."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats
from spscore.data.dataset import Dataset
from spscore.data.example import Chunk
from spscore.data.layout import Layout
from spscore.data.list_arrays import list_lengths, lists_of, offsets_of
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.language.decoding import Ending
from spscore.engine.language.heads import BEST_TOKENS
from spscore.errors import InputError, quoted, require_at_least, storable
from spscore.store.bundle import Manifest
from spscore.store.conditions import Variant
from spscore.store.dump import SAMPLED_ANSWERS, TOKEN_LOGPROBS, Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.classification.task import Classification
from spscore.tasks.extractive_qa.answer_rule import by_squad, comment_on_rule
from spscore.tasks.extractive_qa.answers import normalised
from spscore.tasks.extractive_qa.layout import HEADER_ROLES
from spscore.tasks.extractive_qa.nested_questions import flatten_questions, is_nested
from spscore.tasks.extractive_qa.task import ExtractiveQA, judged_answers
from spscore.tasks.generation.answer_text import AnswerText
from spscore.tasks.generation.layout import GenerationLayout
from spscore.tasks.generation.slips import warn_of_cut_off, warn_of_misjudged, warn_of_no_right_answer
from spscore.tasks.model import Model, model_columns, ragged_column
from spscore.tasks.products import Factors, ProductTask
from spscore.tasks.prompted.task import GENERATION, PromptedTask, require_finite
from spscore.tasks.protocol import Exported

DEFAULT_NEW_TOKENS = 32
TOKEN_ENTROPIES, CUT_OFF = "token_entropies", "cut_off"


class Generation(PromptedTask, ProductTask):
    name = GENERATION
    header_roles = HEADER_ROLES
    losses = ("error", "f1")
    columns = (TOKEN_LOGPROBS, TOKEN_ENTROPIES, CUT_OFF, SAMPLED_ANSWERS)
    predicts_labels = False
    generates = True
    reads_files_of = (ExtractiveQA.name, Classification.name)
    example_prompt = "Question: {question} Answer:"

    def with_prompting(self, model: Exported, variant: Variant, asked: Variant) -> Variant:
        require_at_least("--max-new-tokens", asked.max_new_tokens, 1)
        if broken := [text for text in asked.stop if storable(text) != text]:
            raise InputError(f"--stop {quoted(broken[0])} is not valid Unicode.")
        stop = sorted(set(filter(None, asked.stop or model.prompting.stop)))
        return replace(
            super().with_prompting(model, variant, replace(asked, stop=(), max_new_tokens=None)),
            # An empty --stop is recorded only where it overrides the bundle's default.
            stop=tuple(stop or ([""] if model.prompting.stop else [])),
            max_new_tokens=asked.max_new_tokens or model.prompting.max_new_tokens or DEFAULT_NEW_TOKENS,
        )

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        table = flatten_questions(table, options.limit) if is_nested(table) else table
        layout = GenerationLayout(table, options, self.fields)
        return layout.table, layout

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        (engine, encoder), passes, seed = self.loaded(model), model.run.passes, model.run.conditions.seed or 0
        text = AnswerText(model.encoder.tokenizer, engine.model.end_ids, self.asked.stop)
        ending = Ending(self.asked.max_new_tokens or DEFAULT_NEW_TOKENS, text.has_stopped if text.stops else None)
        encoded, part = encoder.encode(self.field_values(chunk), ending.most_tokens), 1 / (1 + passes)
        found = engine.generate(
            encoded.prompts, ending, model.sampled_answers, seed, model.states, lambda s: model.advance(s * part)
        )
        tokens, lengths = [one.tokens.tolist() for one in found], np.array([len(one.tokens) for one in found])
        best, rows = np.concatenate([one.log_probabilities for one in found]), np.repeat(np.arange(len(chunk)), lengths)
        require_finite(best, rows, model)
        samples = None
        if passes:
            answers = [(tuple(answer),) for answer in tokens]
            forced = engine.sampled_likelihoods(
                encoded.prompts, answers, passes, seed, lambda s: model.advance(s * (1 - part))
            )
            require_finite(forced, rows, model)
            samples = ragged_column(forced.ravel(), lengths, np.full(len(rows), passes))
        predictions, states = text.of(tokens), [one.states for one in found if one.states is not None]
        columns = {
            "prediction": pa.array(predictions, pa.string()),
            **judged_answers(predictions, chunk["gold"]),
            CUT_OFF: pa.array([one.cut_off for one in found]),
            TOKEN_LOGPROBS: lists_of(pa.array(best[:, 0]), lengths),
            TOKEN_ENTROPIES: lists_of(pa.array(np.concatenate([one.entropies for one in found])), lengths),
        }
        if model.sampled_answers:
            sampled = pa.array(text.of([answer for one in found for answer in one.samples]), pa.string())
            columns[SAMPLED_ANSWERS] = lists_of(sampled, np.full(len(chunk), model.sampled_answers))
        logits = ragged_column(best.astype(np.float32).ravel(), lengths, np.full(len(rows), BEST_TOKENS))
        sizes = np.column_stack([encoded.lengths, lengths])
        return columns | model_columns(logits, samples, sizes, encoded.truncated, np.stack(states) if states else None)

    def factors(self, dump: Dump) -> Factors:
        """Each token is a factor. Only its likeliest rivals are recorded, so its entropy is recorded too."""
        own, entropies = (dump.column(name).combine_chunks() for name in (TOKEN_LOGPROBS, TOKEN_ENTROPIES))
        best = np.array(pc.list_flatten(dump.column("logits"), recursive=True), np.float64).reshape(-1, BEST_TOKENS)
        best[:, 0] = own.flatten()
        return Factors(np.exp(best), list_lengths(own), np.zeros(len(best), np.int64), np.asarray(entropies.flatten()))

    def sampled_factors(self, dump: Dump, passes: int) -> Factors:
        counts = list_lengths(dump.column(TOKEN_LOGPROBS).combine_chunks())
        flat = np.asarray(pc.list_flatten(dump.column("samples"), recursive=True), np.float64)
        forced = flat.reshape(counts.sum(), -1)[:, :passes].clip(max=0)
        return Factors(np.stack([np.exp(forced), -np.expm1(forced)], axis=-1), counts, np.zeros(len(forced), np.int64))

    def factors_like(self, member: Dump, dump: Dump) -> Factors:
        """Another model's probability of this answer is known only if it gave the same. Otherwise it counts as 0."""
        theirs, ours = (np.array(list(map(normalised, one.column("prediction").to_pylist()))) for one in (member, dump))
        probability = np.where(theirs == ours, self.probabilities(member)[:, 0], 0)
        return Factors.one_per_row(probability[:, None], np.zeros(len(dump), np.int64))

    def features(self, dump: Dump) -> Floats:
        """Return the prompt's length, the logarithm of the answer's probability, and `extra_features`."""
        lengths, logarithm = dump.padded("text_lengths", 0)[:, 0], self.factors(dump).log_product
        return np.column_stack([lengths, logarithm, self.extra_features(dump)])

    def extra_features(self, dump: Dump) -> Floats:
        """Return the answer's length, its first, mean and least log-probability, its entropy, and if it was cut off."""
        factors = self.factors(dump)
        logarithms, firsts = np.log(factors.of_chosen), offsets_of(factors.counts)[:-1]
        entropies = factors.entropy
        return np.column_stack(
            [
                np.log(factors.counts),
                logarithms[firsts],
                2 * factors.log_product / factors.counts,
                factors.least(logarithms),
                entropies[firsts] / 2,
                factors.summed(entropies) / factors.counts,
                dump.array(CUT_OFF),
            ]
        )

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        stops = ", ".join(map(repr, manifest.prompting.stop))
        most = manifest.prompting.max_new_tokens or DEFAULT_NEW_TOKENS
        answers = f"greedy, of at most {most} tokens" + (f", ending at {stops}" if stops else "")
        return super().export_notes(manifest) | {"answers": answers}

    def concluded(self, dump: DumpStream) -> Provenance:
        found = by_squad(dump)
        return replace(dump.provenance, answer_rule="mlqa", by_squad=found.figures) if found.needed else dump.provenance

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        comment_on_rule(dump)
        cut_off = sum(int(block.array(CUT_OFF).sum()) for block in dump.blocks())
        warn_of_cut_off(dump, cut_off, self.asked)
        warn_of_no_right_answer(dump)
        warn_of_misjudged(dump)

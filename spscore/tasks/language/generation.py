"""Generating a short answer greedily."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spscore.data.dataset import Layout
from spscore.data.example import Chunk
from spscore.data.list_arrays import lists_of, ragged_column
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.language.decoding import Ending
from spscore.engine.language.heads import BEST_TOKENS
from spscore.errors import InputError, quoted, require_at_least, storable
from spscore.store.bundle import Manifest
from spscore.store.conditions import Variant
from spscore.store.dump import SAMPLED_ANSWERS, TOKEN_LOGPROBS
from spscore.tasks.classification.task import CLASSIFICATION_TASK
from spscore.tasks.extractive_qa.layout import HEADER_ROLES, flatten_questions, is_nested
from spscore.tasks.extractive_qa.task import EXTRACTIVE_QA_TASK
from spscore.tasks.kinds.base import Arrays
from spscore.tasks.kinds.text import CUT_OFF, TOKEN_ENTROPIES, GeneratedText
from spscore.tasks.language.layout import GenerationLayout
from spscore.tasks.language.prompts import AnswerText
from spscore.tasks.language.runner import GENERATION, PromptedRunner, require_finite
from spscore.tasks.protocol import Exported, Model, Reader, Task, model_columns

DEFAULT_NEW_TOKENS = 32


class GenerationReader(Reader):
    header_roles = HEADER_ROLES
    reads_files_of = (EXTRACTIVE_QA_TASK.name, CLASSIFICATION_TASK.name)

    def layout(
        self, table: Table, options: ReadOptions, classes: tuple[str, ...], fields: Sequence[str]
    ) -> tuple[Table, Layout]:
        table = flatten_questions(table, options.limit) if is_nested(table) else table
        layout = GenerationLayout(table, options, fields)
        return layout.table, layout


class GenerationRunner(PromptedRunner):
    name = GENERATION
    generates = True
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

    def run(self, chunk: Chunk, model: Model) -> Arrays:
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

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        stops = ", ".join(map(repr, manifest.prompting.stop))
        most = manifest.prompting.max_new_tokens or DEFAULT_NEW_TOKENS
        answers = f"greedy, of at most {most} tokens" + (f", ending at {stops}" if stops else "")
        return super().export_notes(manifest) | {"answers": answers}


GENERATION_TASK = Task(GenerationReader(), GenerationRunner(), GeneratedText())

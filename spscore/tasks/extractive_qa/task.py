"""Extractive question answering. An example's logits are the scores of its best answers, best first."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats
from spscore.data.dataset import Dataset
from spscore.data.example import Example, Layout
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.engine.batching import Tokens
from spscore.errors import counted
from spscore.store.dump import Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.encoder import Encoder
from spscore.tasks.extractive_qa import answers
from spscore.tasks.extractive_qa.layout import UNANSWERABLE, ExtractiveLayout
from spscore.tasks.extractive_qa.nested_questions import flatten_questions, is_nested
from spscore.tasks.extractive_qa.passages import Question, encode_questions
from spscore.tasks.extractive_qa.spans import Answer, SpanSearch
from spscore.tasks.probabilities import best_probabilities, log_odds, softmax
from spscore.tasks.protocol import Chunk, Outputs, model_columns

log = logging.getLogger(__name__)

SHOWN_ANSWERS = 5
FEW_CANDIDATES = 5


class ExtractiveQA:
    name = "question-answering"
    losses = ("error", "f1")
    can_ensemble = False

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        table = flatten_questions(table, options.limit) if is_nested(table) else table
        return table, ExtractiveLayout(table, options)

    def encode(self, encoder: Encoder, examples: Sequence[Example]) -> Chunk:
        return _Chunk(examples, encode_questions(encoder, [example.texts for example in examples]))

    def features(self, dump: Dump) -> Floats:
        """The input's length, the answer's length, and the five best probabilities."""
        best = best_probabilities(softmax(dump.padded("logits", -np.inf)))
        return np.column_stack([dump.padded("text_lengths", 0).sum(axis=1), dump.array("answer_length"), best])

    def cues(self, dump: Dump) -> Floats:
        """The answer's length, and the odds of all the best answers that share a word with it.

        Where the rivals only cut the same answer differently, any of them may match a gold one.
        """
        probabilities = softmax(dump.padded("logits", -np.inf))
        overlapping = np.zeros(probabilities.shape, bool)
        overlapping[:, 0] = True
        for row, (best, *rivals) in zip(overlapping, self.candidates(dump), strict=True):
            row[1 : 1 + len(rivals)] = [not set(best.split()).isdisjoint(rival.split()) for rival in rivals]
        odds = log_odds(probabilities, overlapping)
        return np.column_stack([odds / 2, 1.5 * np.log(np.maximum(dump.array("answer_length"), 1))])

    def classes(self, dump: Dump) -> None:
        return None

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [list(map(answers.normalised, best)) for best in dump.column("best_answers").to_pylist()]

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        few = unanswerable = 0
        for table in dump.tables():
            few += int((pc.list_value_length(table["logits"]).to_numpy() < FEW_CANDIDATES).sum())
            unanswerable += int((~table["answerable"].fill_null(True).to_numpy()).sum())
        if few:
            log.warning(
                "%s: the passage is only a word or two for %s, so the confidence is high whatever the answer.",
                *(dump.name, counted(few, "question")),
            )
        if unanswerable and not dump.provenance.conditions.empty_answer:
            log.warning(
                "%s: %s have no answer, and this model always gives one, so they are wrong whenever answered.\n"
                "If it was trained on such questions, export it with --empty-answer.",
                dump.name,
                f"{unanswerable:,} of {dump.rows:,} questions",
            )


@dataclass(frozen=True)
class _Chunk:
    examples: Sequence[Example]
    questions: Sequence[Question]

    @property
    def sequences(self) -> Sequence[Sequence[Tokens]]:
        return [[window.tokens for window in question.windows] for question in self.questions]

    def decode(self, outputs: Outputs, run: Provenance) -> dict[str, pa.Array]:
        found, logits, samples, states = [], [], [], []
        for number, question in enumerate(self.questions):
            search = SpanSearch(question, run.conditions.empty_answer)
            best, scores = search.best(outputs.logits[number])
            found.append(best[:SHOWN_ANSWERS] or [Answer()])
            logits.append(scores)
            if outputs.states:
                states.append(outputs.states[number][search.window_of(found[-1][0])])
            if outputs.samples:
                passes = zip(*outputs.samples[number], strict=True)
                samples.append(np.stack([search.rescore(found[-1][0], windows) for windows in passes]))
        chosen = [best[0] for best in found]
        judged = [(answer.text, example.gold) for answer, example in zip(chosen, self.examples, strict=True)]
        lengths = [(q.length, sum(len(passage.ids) for passage in q.passages)) for q in self.questions]
        return {
            "prediction": pa.array([answer.text for answer in chosen], pa.string()),
            "label": pa.array([gold and gold[0] for _, gold in judged], pa.string()),
            "correct": pa.array([gold and answers.exact_match(text, gold) for text, gold in judged], pa.bool_()),
            "f1": pa.array([gold and answers.f1(text, gold) for text, gold in judged], pa.float64()),
            "answerable": pa.array([gold and gold != UNANSWERABLE for _, gold in judged], pa.bool_()),
            "gold_answers": pa.array([gold and list(filter(None, gold)) for _, gold in judged], pa.list_(pa.string())),
            "passage": pa.array([answer.passage for answer in chosen], pa.int32()),
            "start": pa.array([answer.start for answer in chosen], pa.int32()),
            "end": pa.array([answer.end for answer in chosen], pa.int32()),
            "answer_length": pa.array([answer.tokens for answer in chosen], pa.int32()),
            "best_answers": pa.array([[answer.text for answer in best] for best in found], pa.list_(pa.string())),
            **model_columns(logits, samples, lengths, [question.truncated for question in self.questions], states),
        }

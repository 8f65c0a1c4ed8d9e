"""Extractive question answering. An example's logits are the scores of its best answers, best first."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Floats, Floats32, Ints
from spscore.data.columns import CONTEXT, LABEL, QUESTION, Columns
from spscore.data.dataset import Dataset
from spscore.data.example import Chunk, Example
from spscore.data.layout import Layout
from spscore.data.list_arrays import first_items, lists_of
from spscore.data.options import ReadOptions
from spscore.data.table import Table
from spscore.errors import counted
from spscore.store.bundle import Manifest
from spscore.store.dump import NEARNESS, Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.store.hashes import text_hash
from spscore.tasks.extractive_qa.answer_rule import by_squad, comment_on_rule
from spscore.tasks.extractive_qa.answers import judge, normalised
from spscore.tasks.extractive_qa.layout import ANSWERS, HEADER_ROLES, UNANSWERABLE, ExtractiveLayout
from spscore.tasks.extractive_qa.long_passages import run_windows
from spscore.tasks.extractive_qa.nearness import APART, OVERLAPPING, SAME_SENTENCE, log_odds_within, nearness
from spscore.tasks.extractive_qa.nested_questions import flatten_questions, is_nested
from spscore.tasks.extractive_qa.search import CANDIDATES, EMPTY, LONGEST_ANSWER, Answers, SpanSearch
from spscore.tasks.extractive_qa.windows import encode_windows
from spscore.tasks.model import Model, model_columns, ragged_column
from spscore.tasks.probabilities import best_probabilities, log_odds, softmax
from spscore.tasks.protocol import Task

log = logging.getLogger(__name__)

SHOWN_ANSWERS = 5
FEW_CANDIDATES = 5
OPENING_CHARACTERS = 150
EMPTY_SCALE = 3.0
"""With this scale, the feature for an empty answer varies by about 1 if a tenth of the answers are empty."""


class ExtractiveQA(Task):
    name = "question-answering"
    header_roles = HEADER_ROLES
    losses = ("error", "f1")
    predicts_labels = False
    empty_abstains = True
    training_roles = ("context", "answers")
    imitable_features = 1

    def recognises(self, columns: Columns) -> bool:
        passages, answers, labels = columns.has(CONTEXT), columns.has(ANSWERS), columns.has(LABEL)
        fits = passages and answers if labels else passages or answers
        return is_nested(columns.table) or (columns.has(QUESTION) and fits)

    def layout(self, table: Table, options: ReadOptions, classes: tuple[str, ...]) -> tuple[Table, Layout]:
        table = flatten_questions(table, options.limit) if is_nested(table) else table
        return table, ExtractiveLayout(table, options)

    def score(self, chunk: Chunk, model: Model) -> dict[str, pa.Array]:
        windows, outputs = run_windows(encode_windows(model.encoder, chunk["texts"]), model)
        logits, samples, states = outputs.logits, outputs.samples, outputs.states
        search = SpanSearch(windows, model.run.conditions.empty_answer)
        best = search.best(logits)
        spans, found = best.spans[:, 0], np.isfinite(best.scores).sum(axis=1)
        cuts, starts = search.cut(spans)
        # Some tokenizers count the space before a word as part of it.
        starts += [len(cut) - len(cut.lstrip()) for cut in cuts]
        predictions, window, is_empty = list(map(str.strip, cuts)), search.windows_of(spans), spans == EMPTY
        return {
            "prediction": pa.array(predictions, pa.string()),
            **judged_answers(predictions, chunk["gold"]),
            "passage": pa.array(windows.passage[window], pa.int32(), mask=is_empty),
            "start": pa.array(starts, pa.int32(), mask=is_empty),
            "end": pa.array(starts + list(map(len, predictions)), pa.int32(), mask=is_empty),
            "answer_length": pa.array(np.where(is_empty, 0, spans % LONGEST_ANSWER + 1), pa.int32()),
            "best_answers": _shown_answers(search, best, found.clip(1, SHOWN_ANSWERS)),
            NEARNESS: _nearness_column(nearness(windows, search, best.spans), found),
            **model_columns(
                _scores_column(best.scores, found),
                None if samples is None else _scores_column(search.rescore(best, samples), found),
                windows.text_lengths,
                windows.truncated,
                None if states is None else states[window],
            ),
        }

    def features(self, dump: Dump) -> Floats:
        """Return the input's length, the answer's length, and the five best probabilities."""
        best = best_probabilities(softmax(dump.padded("logits", -np.inf)))
        return np.column_stack([dump.padded("text_lengths", 0).sum(axis=1), dump.array("answer_length"), best])

    def extra_features(self, dump: Dump) -> Floats:
        """Return the odds of the best answers that are near the prediction, whether it is empty, and its length.

        Where the rivals only cut the same answer differently, any of them may match a gold one.
        The calibrators that were fitted on dumps without nearness do not expect the column for an empty prediction.
        """
        probabilities, lengths = softmax(dump.padded("logits", -np.inf)), dump.array("answer_length")
        if dump.has_recorded(NEARNESS):
            near = dump.padded(NEARNESS, APART)
            features = [log_odds_within(probabilities, near, least) / 2 for least in (SAME_SENTENCE, OVERLAPPING)]
            features.append(EMPTY_SCALE * (lengths == 0))
        else:
            features = [self._log_odds_of_shared_words(dump, probabilities) / 2]
        return np.column_stack([*features, 1.5 * np.log(np.maximum(lengths, 1))])

    def _log_odds_of_shared_words(self, dump: Dump, probabilities: Floats) -> Floats:
        """A dump without their nearness can only tell which rivals share a word with the prediction."""
        overlapping = np.zeros(probabilities.shape, bool)
        overlapping[:, 0] = True
        for row, (best, *rivals) in zip(overlapping, self.candidates(dump), strict=True):
            row[1 : 1 + len(rivals)] = [not set(best.split()).isdisjoint(rival.split()) for rival in rivals]
        return log_odds(probabilities, overlapping)

    def candidates(self, dump: Dump) -> list[Sequence[str]]:
        return [list(map(normalised, best)) for best in dump.column("best_answers").to_pylist()]

    def shown_candidates(self, dump: Dump) -> Sequence[Sequence[str]]:
        return list(dump.column("best_answers").to_pylist())

    def related_hashes(self, example: Example) -> set[int]:
        """An adversarial copy of a passage has text appended, so it shares the passage's opening."""
        passages = (text for text in example.texts[1:] if len(text) >= OPENING_CHARACTERS)
        return {text_hash(["opening", text[:OPENING_CHARACTERS]]) for text in passages}

    def is_unanswerable(self, example: Example) -> bool:
        return example.gold == UNANSWERABLE

    def training_row(self, example: Example) -> dict[str, object]:
        question, *passages = example.texts
        # Each passage is an object, so that one which looks like JSON is not taken for a list.
        context, answers = [{"text": passage} for passage in passages], list(filter(None, example.gold or ()))
        return {"id": example.id, "question": question, "context": context, "answers": answers}

    def export_notes(self, manifest: Manifest) -> dict[str, str]:
        if manifest.empty_answer:
            return {"answers": "may be empty, as in SQuAD 2.0 (--no-empty-answer forbids that)"}
        return {"answers": "never empty, as in SQuAD 1.1 (--empty-answer allows it)"}

    def concluded(self, dump: DumpStream) -> Provenance:
        found = by_squad(dump)
        return replace(dump.provenance, answer_rule="mlqa", by_squad=found.figures) if found.needed else dump.provenance

    def comment_on(self, dump: DumpStream, dataset: Dataset) -> None:
        comment_on_rule(dump)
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


def judged_answers(predictions: Sequence[str], gold: pa.ListArray) -> dict[str, pa.Array]:
    answers, labels = gold.to_pylist(), first_items(gold)
    verdicts = [judge(text, row) if row else (None, None) for text, row in zip(predictions, answers, strict=True)]
    correct, f1 = zip(*verdicts, strict=True)
    return {
        "label": labels,
        "correct": pa.array(correct, pa.bool_()),
        "f1": pa.array(f1, pa.float64()),
        "answerable": pc.not_equal(labels, UNANSWERABLE[0]),
        "gold_answers": pa.array([row and list(filter(None, row)) for row in answers], gold.type),
    }


def _shown_answers(search: SpanSearch, best: Answers, counts: Ints) -> pa.Array:
    cuts, _ = search.cut(best.spans[np.arange(CANDIDATES) < counts[:, None]])
    return lists_of(pc.utf8_trim_whitespace(pa.array(cuts, pa.string())), counts)


def _nearness_column(near: Ints, found: Ints) -> pa.Array:
    counts = np.where(found > 0, found, CANDIDATES)
    return lists_of(pa.array(near[np.arange(CANDIDATES) < counts[:, None]], pa.int8()), counts)


def _scores_column(scores: Floats32, found: Ints) -> pa.Array:
    """Keep the first `found` scores of each question. `scores` is [questions, CANDIDATES], or has an axis of passes."""
    passes = scores.shape[1] if scores.ndim == 3 else 1
    rows, counts = scores.reshape(-1, CANDIDATES), np.repeat(found, passes)
    # With nothing to choose from, equal scores give the lowest confidence that there is.
    rows, counts = np.where(counts[:, None] > 0, rows, 0), np.where(counts > 0, counts, CANDIDATES)
    outer = [np.full(len(found), passes)] if scores.ndim == 3 else []
    return ragged_column(rows[np.arange(CANDIDATES) < counts[:, None]], *outer, counts)

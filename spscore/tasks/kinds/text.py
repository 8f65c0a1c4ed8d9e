"""A text: an answer that was cut from a passage, or one that was generated."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Bools, Floats, Ints
from spscore.data.labels.gold import NOTHING
from spscore.data.list_arrays import first_items, list_lengths, offsets_of
from spscore.engine.language.heads import BEST_TOKENS
from spscore.store.dump import NEARNESS, SAMPLED_ANSWERS, TOKEN_LOGPROBS, Dump, Provenance
from spscore.store.dump_stream import DumpStream
from spscore.tasks.kinds.base import Arrays, OutputKind, ProductKind, verdict_columns
from spscore.tasks.kinds.choice import ClassChoice
from spscore.tasks.kinds.squad import by_squad, judge_extracted, normalised
from spscore.tasks.kinds.text_rule import judge_text, same_text
from spscore.tasks.probabilities import Factors, best_probabilities, log_odds, softmax

TOKEN_ENTROPIES, CUT_OFF = "token_entropies", "cut_off"
EMPTY_SCALE = 3.0
"""With this scale, the feature for an empty answer varies by about 1 if a tenth of the answers are empty."""
APART, SAME_SENTENCE, OVERLAPPING = 0, 1, 2


class Answer(OutputKind):
    """An answer is right if it equals any of the row's gold answers."""

    family = "a text"
    losses = ("error", "f1")
    predicts_labels = False

    @abstractmethod
    def verdict(self, prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
        """Return whether the prediction equals a gold answer, and its best F1 with one."""

    def is_same(self, prediction: str, other: str) -> bool:
        return prediction == other or self.verdict(prediction, [other])[0]

    def judge(self, outputs: Arrays, gold: pa.ListArray, run: Provenance) -> Arrays:
        def verdict(prediction: str, answers: list[str] | None) -> tuple[bool | None, float | None]:
            if not answers:
                return None, None
            return (False, 0.0) if None in answers else self.verdict(prediction, answers)

        rows, labels = gold.to_pylist(), first_items(gold)
        correct, f1 = zip(*map(verdict, outputs["prediction"].to_pylist(), rows), strict=True)
        verdicts = {
            "label": labels,
            "correct": pa.array(correct, pa.bool_()),
            "f1": pa.array(f1, pa.float64()),
            "answerable": pc.not_equal(labels, NOTHING[0]),
            "gold_answers": pa.array([row and list(filter(None, row)) for row in rows], gold.type),
        }
        return verdict_columns(verdicts, outputs)


class ExtractedAnswer(Answer):
    """It is judged by SQuAD's rule, so that its figures are the published ones. Its logits score the best answers."""

    empty_abstains = True
    imitable_features = 1

    def verdict(self, prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
        return judge_extracted(prediction, gold)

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
            features = [_log_odds_within(probabilities, near, least) / 2 for least in (SAME_SENTENCE, OVERLAPPING)]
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

    def summarised(self, dump: DumpStream) -> Provenance:
        found = by_squad(dump)
        return replace(dump.provenance, answer_rule="mlqa", by_squad=found.figures) if found.needed else dump.provenance


class GeneratedText(Answer, ProductKind):
    """Its probability is the product of its tokens', the end token's included."""

    columns = (TOKEN_LOGPROBS, TOKEN_ENTROPIES, CUT_OFF, SAMPLED_ANSWERS)

    def verdict(self, prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
        return judge_text(prediction, gold)

    def summarised(self, dump: DumpStream) -> Provenance:
        return replace(dump.provenance, answer_rule="value")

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
        theirs, ours = (one.column("prediction").to_pylist() for one in (member, dump))
        probability = np.where(list(map(same_text, theirs, ours)), self.probabilities(member)[:, 0], 0)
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


class TextChoice(ClassChoice):
    """A table's prediction that comes without classes. It may be any text, so it is judged as a generated one is."""

    def matches(self, predictions: pa.StringArray, labels: pa.StringArray, run: Provenance) -> Bools:
        equal = super().matches(predictions, labels, run).copy()
        others = np.flatnonzero(~equal & np.asarray(labels.is_valid()))
        pairs = (column.take(others).to_pylist() for column in (predictions, labels))
        equal[others] = list(map(cache(same_text), *pairs))
        return equal


def _log_odds_within(probabilities: Floats, near: Ints, least: int) -> Floats:
    """Return the log-odds of the candidates whose nearness is `least` or more.

    The answers beyond the listed ones count against it as much as the last listed one. Without that, the odds would be
    infinite wherever all the listed ones are near.
    """
    last = np.where(probabilities > 0, probabilities, 1).min(axis=1)
    inside, outside = (np.sum(probabilities, axis=1, where=side) for side in (near >= least, near < least))
    return np.asarray(np.log(inside) - np.log(outside + last))

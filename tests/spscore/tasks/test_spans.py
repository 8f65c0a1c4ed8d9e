"""The span search, against a brute-force search over made-up logits."""

import copy
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from spscore.engine.engine import Outputs
from spscore.store.bundle import open_bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.extractive_qa.search import EMPTY, SpanSearch, nearness
from spscore.tasks.extractive_qa.task import EXTRACTIVE_QA_TASK
from spscore.tasks.extractive_qa.windows import encode_windows
from spscore.tasks.kinds.squad import character_sums, judge_extracted, normalised, normalised_column
from tests import tiny

words = st.lists(st.sampled_from([*tiny.WORDS[:8], "The", "Café", "zebra", ",", "\n "]), max_size=70).map(" ".join)


@pytest.fixture(scope="module")
def encoder(bundle):
    return Encoder.of(open_bundle(bundle))


def noise(windows, seed, passes=(), levels=None):
    """With few `levels`, many spans tie."""
    generator, shape = np.random.default_rng(seed), (len(windows.sequences.ids), *passes, 2)
    return (generator.integers(-levels, levels + 1, shape) if levels else generator.normal(size=shape)).astype("f4")


def every_span(windows, number, passages, logits):
    """Each span of one question as its score, normalised text and place, in the order of the windows."""
    for window in windows.of_question(number):
        output = logits[windows.sequences.offsets[window] + windows.position[window] :]
        characters = windows.characters[windows.first_token[window] :][: windows.length[window]].tolist()
        for i, (start, _) in enumerate(characters):
            for j, (_, end) in enumerate(characters[i : i + 30], i):
                key = normalised(passages[windows.passage[window]][start:end])
                yield output[i, 0] + output[j, 1], key, (window, start, j - i)


def empty_score(windows, number, logits):
    return min(logits[windows.sequences.offsets[window]].sum() for window in windows.of_question(number))


def brute_force(windows, number, passages, logits, empty_answer):
    best = {}
    for score, key, place in sorted(every_span(windows, number, passages, logits), key=lambda span: -span[0]):
        if key:
            best.setdefault(key, (score, key, place))
    empty = [(empty_score(windows, number, logits), "", None)] if empty_answer else []
    return sorted([*best.values(), *empty], key=lambda span: -span[0])[:20]


def windows_for(encoder, questions):
    return encode_windows(encoder, pa.array([("who sleeps?", *passages) for passages in questions]))


questions = st.lists(st.lists(words, min_size=1, max_size=3), min_size=1, max_size=3)
levels = st.sampled_from([None, 1, 5])


@given(questions, st.integers(0, 99), levels, st.booleans())
@example([["the , " * 60 + "red cat"], [""], ["the , " * 60 + "red cat"]], 0, None, False)
def test_the_best_answers_are_those_of_a_brute_force_search(encoder, questions, seed, levels, empty_answer):
    windows = windows_for(encoder, questions)
    logits, search = noise(windows, seed, levels=levels), SpanSearch(windows, empty_answer)
    best = search.best(logits)
    for number, passages in enumerate(questions):
        found = []
        for column in np.flatnonzero(np.isfinite(best.scores[number])):
            spans = best.spans[:, column]
            (cuts, starts), window = search.cut(spans), search.windows_of(spans)[number]
            place = None if spans[number] == EMPTY else (window, starts[number], spans[number] % 30)
            found.append((best.scores[number, column], normalised(cuts[number]), place))
        assert found == brute_force(windows, number, passages, logits, empty_answer)


@settings(max_examples=40)
@given(questions, st.integers(0, 99), levels, st.booleans())
def test_a_dropout_pass_scores_the_given_answer_first_and_then_its_rivals(encoder, questions, seed, levels, empty):
    windows = windows_for(encoder, questions)
    logits, samples = noise(windows, seed), noise(windows, seed + 100, [2], levels)
    search = SpanSearch(windows, empty)
    rescored = search.rescore(search.best(logits), samples)
    for number, passages in enumerate(questions):
        for _, key, place in brute_force(windows, number, passages, logits, empty)[:1]:
            for scores, sample in zip(rescored[number], samples.swapaxes(0, 1), strict=True):
                ranked = {key: score for score, key, _ in brute_force(windows, number, passages, sample, empty)}
                by_place = {place: score for score, _, place in every_span(windows, number, passages, sample)}
                own = ranked.pop(key, by_place.get(place, empty_score(windows, number, sample)))
                assert scores[np.isfinite(scores)].tolist() == [own, *ranked.values()][:20]


sentences = st.lists(
    st.lists(st.sampled_from(tiny.WORDS[:8]), min_size=1, max_size=9).map(" ".join), min_size=1, max_size=12
)


@settings(max_examples=40)
@given(
    st.lists(st.lists(sentences.map(". ".join), min_size=1, max_size=2), min_size=1, max_size=2),
    st.integers(0, 99),
    st.booleans(),
)
def test_a_rival_overlaps_the_answer_or_ends_in_its_sentence_or_lies_elsewhere(encoder, questions, seed, empty_answer):
    windows = windows_for(encoder, questions)
    search = SpanSearch(windows, empty_answer)
    best = search.best(noise(windows, seed))
    found = nearness(windows, search, best.spans)
    for number, passages in enumerate(questions):
        places = []
        for column in np.flatnonzero(np.isfinite(best.scores[number])):
            spans = best.spans[:, column]
            (cuts, starts), passage = search.cut(spans), windows.passage[search.windows_of(spans)[number]]
            start, end = starts[number], starts[number] + len(cuts[number])
            sentence = passage, passages[passage][: end - 1].count(".")
            places.append((sentence if cuts[number] else None, {(passage, place) for place in range(start, end)}))
        if not places:
            continue
        (sentence, characters), *rivals = places
        expected = [
            2 if characters & others else int(sentence is not None and sentence == theirs) for theirs, others in rivals
        ]
        assert found[number, : len(places)].tolist() == [2, *expected]


@given(st.integers(0, 400), st.integers(1, 200))
def test_windows_fit_the_limit_and_hold_every_possible_answer_whatever_the_question(encoder, length, asked):
    windows = encode_windows(encoder, pa.array([("who " * asked, "cat " * length)]))
    assert windows.sequences.lengths.max() <= 96
    assert windows.truncated.tolist() == [asked > 31]
    for first in range(length):
        last = min(first + 29, length - 1)
        assert ((windows.first_token <= first) & (last < windows.first_token + windows.length)).any()


def test_a_long_question_keeps_its_beginning_and_its_end(encoder):
    windows = encode_windows(encoder, pa.array([("red " * 15 + "cat " * 50 + "dog " * 16, "bird")]))
    assert windows.sequences.ids.tolist() == tiny.tokenizer()("red " * 15 + "dog " * 16, "bird")["input_ids"]


def test_windows_are_those_of_transformers_with_the_same_stride(encoder):
    passage = " ".join(tiny.WORDS * 9)
    sequences = windows_for(encoder, [[passage]]).sequences
    expected = tiny.tokenizer()(
        "who sleeps?", passage, truncation="only_second", max_length=96, stride=32, return_overflowing_tokens=True
    )
    assert [sequences[window].ids.tolist() for window in range(len(sequences))] == expected["input_ids"]


@given(st.lists(st.lists(st.sampled_from(["a", "An", "THE", "Σ", "é"]) | st.characters(codec="ascii")).map("".join)))
def test_a_column_of_answers_is_normalised_as_each_is_alone(answers):
    assert normalised_column(answers).to_pylist() == list(map(normalised, answers))


@pytest.mark.parametrize(
    ("prediction", "gold", "exact", "overlap"),
    [
        ("The  Red-Fox.", ["a wolf", "redfox"], True, 1),
        ("red red fox", ["the red fox", "fox"], False, 0.8),
        ("theatre", ["atre"], False, 0),
        ("", [""], True, 1),
        ("fox", [""], False, 0),
        ("", [".", "fox"], False, 0),
        ("Paper Boats", ["“Paper Boats”"], True, 1),
        ("l'été", ["« L’été »"], True, 1),
        ("cafe\u0301", ["¡Café!"], True, 1),
        ("cafe", ["café"], False, 0),
        ("भारत।", ["भारत"], True, 1),
        ("القاهرة،\u200f", ["القاهرة"], True, 1),
        ("《北京大学》。", ["北京 大学"], True, 1),
        ("北京", ["北京大学"], False, 2 / 3),
        ("１９９８年", ["1998年5月"], False, 2 / 3),
        ("iPhone 15手机", ["ｉＰｈｏｎｅ手机"], False, 6 / 7),
        ("维生素 A", ["维生素"], False, 6 / 7),
        ("ﾀﾜｰ", ["東京タワー"], False, 0.75),
        ("ไทย", ["คนไทย"], False, 0.75),
        ("서울", ["서울 특별시"], False, 2 / 3),
        ("el gato", ["gato"], False, 2 / 3),
    ],
)
def test_exact_match_and_f1_of_worked_examples(prediction, gold, exact, overlap):
    assert judge_extracted(prediction, gold) == (exact, pytest.approx(overlap))


@pytest.mark.parametrize("splitter", [pre_tokenizers.ByteLevel(), pre_tokenizers.Metaspace()])
def test_an_answer_has_no_space_before_it_where_tokens_do(encoder, splitter):
    passage = "the café  cat sees a 🙂 dog"
    spacious = copy.copy(encoder)
    spacious.tokenizer = Tokenizer(models.BPE())
    spacious.tokenizer.pre_tokenizer = splitter
    spacious.tokenizer.train_from_iterator([passage], trainers.BpeTrainer(show_progress=False))
    texts = pa.array([("cat", passage)] * 50)
    logits = noise(encode_windows(spacious, texts), 0)
    run = SimpleNamespace(conditions=SimpleNamespace(empty_answer=False))
    model = SimpleNamespace(encoder=spacious, run=run, spread=False, score=lambda *_: Outputs(logits))
    chunk = pa.record_batch({"texts": texts, "gold": pa.nulls(50, texts.type)})
    rows = pa.table(EXTRACTIVE_QA_TASK.score(chunk, model)).to_pylist()
    assert all(row["prediction"] == row["best_answers"][0] == passage[row["start"] : row["end"]] for row in rows)
    assert all(answer == answer.strip() for row in rows for answer in row["best_answers"])
    assert any(row["prediction"].startswith("cat") for row in rows)


@given(st.lists(st.sampled_from(["a", "An", "THE", "Σ", "İ", "\u212a", " ", "."]) | st.characters(codec="utf-8")))
def test_a_texts_characters_add_up_to_those_of_its_normalised_form(parts):
    text = "".join(parts)
    assert character_sums(text)[-1] == character_sums(normalised(text))[-1]
    assert character_sums(f"{text}x")[-1] > character_sums(text)[-1]


def test_a_chunks_very_first_span_can_be_a_rival_in_a_dropout_pass(encoder):
    windows = encode_windows(encoder, pa.array([("who", "dog")]))
    logits = np.zeros((len(windows.sequences.ids), 2), np.float32)
    logits[0] = 1
    search = SpanSearch(windows, empty_answer=True)
    assert search.rescore(search.best(logits), logits[:, None])[0, 0, :2].tolist() == [2, 0]

"""The span search, against a brute-force search over made-up logits."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from spscore.store.bundle import open_bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.extractive_qa.answers import exact_match, f1, normalised
from spscore.tasks.extractive_qa.passages import encode_questions
from spscore.tasks.extractive_qa.spans import SpanSearch
from tests import tiny

words = st.lists(st.sampled_from([*tiny.WORDS[:8], "The", "Café", "zebra", ",", "\n "]), max_size=70).map(" ".join)


@pytest.fixture(scope="module")
def encoder(bundle):
    return Encoder.of(open_bundle(bundle))


def noise(question, seed):
    generator = np.random.default_rng(seed)
    return [generator.normal(size=(len(window.tokens), 2)).astype(np.float32) for window in question.windows]


def brute_force(question, logits, empty_answer):
    best = {"": min(output[0, 0] + output[0, 1] for output in logits)} if empty_answer else {}
    for window, output in zip(question.windows, logits, strict=True):
        passage = question.passages[window.passage]
        for i, first in enumerate(window.stretch):
            for j, last in enumerate(window.stretch):
                key = normalised(passage.text[passage.offsets[first][0] : passage.offsets[last][1]])
                if 0 <= j - i < 30 and key:
                    score = output[window.position + i, 0] + output[window.position + j, 1]
                    best[key] = max(best.get(key, -np.inf), score)
    return best


@given(st.lists(words, min_size=1, max_size=3), st.integers(0, 99), st.booleans())
def test_the_best_answers_are_those_of_a_brute_force_search(encoder, passages, seed, empty_answer):
    (question,) = encode_questions(encoder, [("who sleeps?", *passages)])
    logits = noise(question, seed)
    expected = sorted(brute_force(question, logits, empty_answer).items(), key=lambda item: -item[1])[:20]
    answers, scores = SpanSearch(question, empty_answer).best(logits)
    assert [(normalised(answer.text), score) for answer, score in zip(answers, scores, strict=False)] == expected
    assert all(a.text == passages[a.passage][a.start : a.end] for a in answers if a.text)


@pytest.mark.parametrize("seed", range(5))
def test_a_dropout_pass_scores_the_given_answer_first_and_then_its_rivals(encoder, seed):
    (question,) = encode_questions(encoder, [("who?", "the cat sees a dog and the dog sees a bird")])
    search = SpanSearch(question, empty_answer=False)
    answer = search.best(noise(question, seed))[0][0]
    sampled = brute_force(question, noise(question, seed + 100), False)
    own = sampled.pop(answer.key)
    scores = search.rescore(answer, noise(question, seed + 100))
    assert scores[1:].tolist() == sorted(sampled.values(), reverse=True)[:19]
    window, other = question.windows[0], noise(question, seed + 100)[0]
    first = window.position + [start for start, _ in question.passages[0].offsets].index(answer.start)
    same_span = other[first, 0] + other[first + answer.tokens - 1, 1]
    assert scores[0] == (own if sum(score > own for score in sampled.values()) < 20 else same_span)


@given(st.integers(0, 400), st.integers(1, 200))
def test_windows_fit_the_limit_and_hold_every_possible_answer_whatever_the_question(encoder, length, asked):
    (question,) = encode_questions(encoder, [("who " * asked, "cat " * length)])
    assert max(len(window.tokens) for window in question.windows) <= 96
    assert question.truncated == (asked > 31)
    for first in range(length):
        last = min(first + 29, length - 1)
        assert any(first in window.stretch and last in window.stretch for window in question.windows)


def test_windows_are_those_of_transformers_with_the_same_stride(encoder):
    passage = " ".join(tiny.WORDS * 9)
    (question,) = encode_questions(encoder, [("who sleeps?", passage)])
    expected = tiny.tokenizer()(
        "who sleeps?", passage, truncation="only_second", max_length=96, stride=32, return_overflowing_tokens=True
    )
    assert [window.tokens.ids.tolist() for window in question.windows] == expected["input_ids"]


@pytest.mark.parametrize(
    ("prediction", "gold", "exact", "overlap"),
    [
        ("The  Red-Fox.", ["a wolf", "redfox"], True, 1),
        ("red red fox", ["the red fox", "fox"], False, 0.8),
        ("theatre", ["atre"], False, 0),
        ("", [""], True, 1),
        ("fox", [""], False, 0),
        ("", [".", "fox"], False, 0),
    ],
)
def test_exact_match_and_f1_of_worked_examples(prediction, gold, exact, overlap):
    assert (exact_match(prediction, gold), f1(prediction, gold)) == (exact, pytest.approx(overlap))


@pytest.mark.parametrize("splitter", [pre_tokenizers.ByteLevel(), pre_tokenizers.Metaspace()])
def test_an_answer_has_no_space_before_it_where_tokens_do(encoder, splitter):
    passage = "the café  cat sees a 🙂 dog"
    spacious = copy.copy(encoder)
    spacious.tokenizer = Tokenizer(models.BPE())
    spacious.tokenizer.pre_tokenizer = splitter
    spacious.tokenizer.train_from_iterator([passage], trainers.BpeTrainer(show_progress=False))
    (question,) = encode_questions(spacious, [("cat", passage)])
    answers, _ = SpanSearch(question, empty_answer=False).best(noise(question, 0))
    assert all(answer.text == answer.text.strip() == passage[answer.start : answer.end] for answer in answers)
    assert "cat" in [answer.text for answer in answers]

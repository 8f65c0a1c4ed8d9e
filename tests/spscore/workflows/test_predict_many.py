"""`Predictor` in a service: batches, the parts of a decision, and drift."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import special

import spscore
from tests import tiny


@pytest.fixture
def predictor(own_bundle, heldout_rows):
    spscore.calibrate(heldout_rows, target_coverage=0.6)
    return spscore.Predictor()


@pytest.mark.parametrize("container", [list, iter, pd.DataFrame, pa.Table.from_pylist])
def test_a_batch_gives_what_score_gives(predictor, rows, container):
    frame, decisions = spscore.score(rows[:40]).table.to_pandas(), predictor.predict_many(container(rows[:40]))
    for name in ("prediction", "abstain", "truncated"):
        assert [getattr(decision, name) for decision in decisions] == frame[name].tolist()
    np.testing.assert_allclose([one.confidence for one in decisions], frame.conf_maxprob, atol=1e-5)
    np.testing.assert_allclose([one.p_correct for one in decisions], frame.p_correct, atol=1e-3)
    probabilities = [[one.probabilities[label] for label in tiny.NLI] for one in decisions]
    np.testing.assert_allclose(probabilities, special.softmax(np.stack(frame.logits), axis=1), atol=1e-5)


def test_examples_with_different_keys_are_each_read_as_they_would_be_alone(predictor):
    first, second = tiny.pairs(2)
    examples = [first, {"sentence1": "the cat", "sentence2": "a dog " * 400}, second]
    decisions = predictor.predict_many(examples)
    assert [one.confidence for one in decisions] == pytest.approx(
        [predictor.predict(one).confidence for one in examples], abs=1e-5
    )
    assert [one.truncated for one in decisions] == [False, True, False]
    assert predictor.predict_many([]) == []


def test_the_runners_up_are_the_other_labels_from_the_likeliest_down(predictor, rows):
    decision = predictor.predict(rows[0])
    (second, more), (third, less) = decision.runners_up
    assert ({decision.prediction, second, third}, decision.confidence > more > less) == (set(tiny.NLI), True)


def test_a_bad_example_is_named_by_its_place(predictor, rows):
    with pytest.raises(spscore.InputError, match="row 3"):
        predictor.predict_many([*rows[:2], rows[2] | {"premise": None}])
    with pytest.raises(spscore.InputError, match="list"):
        predictor.predict_many("one text")


def test_drifted_follows_the_recent_examples(predictor):
    assert predictor.drifted is None
    examples = tiny.pairs(500, seed=7)
    decisions = predictor.predict_many(examples)
    assert predictor.drifted is False
    predictor.predict_many(3 * [example for example, one in zip(examples, decisions, strict=True) if one.abstain])
    assert predictor.drifted is True


pieces = st.sampled_from([*tiny.WORDS[:8], " ", "\n", "\u200b", "\x1c", "[SEP]", "\ud800", "é", "cat " * 40])
texts = st.lists(pieces, max_size=4).map(" ".join)
keys = st.sampled_from([("premise", "hypothesis"), ("Text2", "text"), ("premise", "hypothesis", "label"), ("text",)])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(keys, st.lists(texts | st.sampled_from([7, None]) | texts, min_size=3, max_size=3))
def test_one_example_alone_gets_the_decision_or_the_error_that_it_gets_in_a_list(predictor, keys, values):
    def outcome(predict):
        try:
            return predict(dict(zip(keys, values, strict=False))).to_dict()
        except spscore.InputError as error:
            return str(error)

    assert outcome(predictor.predict) == outcome(lambda row: predictor.predict_many([row])[0])


def test_a_decision_as_a_dict_is_json_and_has_the_answer(predictor, rows):
    for decision in predictor.predict_many(rows[:10]):
        sent = json.loads(json.dumps(decision.to_dict()))
        assert sent["answer"] == (None if decision.abstain else decision.prediction)
        assert (sent["confidence"], sent["probabilities"]) == (decision.confidence, decision.probabilities)

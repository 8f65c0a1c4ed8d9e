import random
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import spscore
from tests import tiny

pytestmark = pytest.mark.usefixtures("small_forests")


def questions(count):
    generator = random.Random(0)
    return [
        {
            "question": tiny.sentence(generator),
            "choices": [tiny.sentence(generator) for _ in range(2 + n % 4)],
            "label": n % 2,
        }
        for n in range(count)
    ]


def pytorch_probabilities(source, row):
    network = transformers.AutoModelForMultipleChoice.from_pretrained(source)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    inputs = tokenizer([row["question"]] * len(row["choices"]), row["choices"], padding=True, return_tensors="pt")
    with torch.no_grad():
        return network(**{name: value[None] for name, value in inputs.items()}).logits[0].softmax(0).numpy()


@pytest.mark.parametrize("settings", [{"head": "MultipleChoice"}, {"labels": ["relevance"]}])
def test_the_softmax_is_over_each_rows_own_options_as_in_pytorch(settings):
    source, rows = tiny.checkpoint(Path("source"), **settings), questions(8)
    table = spscore.score(rows, model=spscore.export(source, task="multiple-choice")).table
    for row, scored in zip(rows, table.to_pylist(), strict=True):
        expected = pytorch_probabilities(source, row)
        assert scored["conf_maxprob"] == pytest.approx(expected.max(), abs=1e-5)
        assert (scored["prediction"], scored["choice"]) == (str(expected.argmax()), row["choices"][expected.argmax()])
        assert scored["correct"] == (expected.argmax() == row["label"])


@pytest.mark.parametrize("predict", ["plain", "ensemble"])
def test_every_method_works_where_rows_have_different_numbers_of_options(choice_bundle, predict):
    result = spscore.score(
        questions(120),
        model=choice_bundle,
        method="mcd,calib_r,calib_mcd",
        samples=3,
        predict=predict,
        out="dump.parquet",
    )
    for row in result.table.to_pylist():
        samples = np.exp(row["samples"])
        mean = (samples / samples.sum(1, keepdims=True)).mean(0)
        assert int(row["prediction"]) == np.argmax(mean if predict == "ensemble" else row["logits"])
        assert row["conf_mcd"] == pytest.approx(mean[int(row["prediction"])])
    assert spscore.eval("dump.parquet", method="calib_c").methods["calib_c"].auc > 0


def test_the_order_of_the_options_does_not_change_the_choice(choice_bundle):
    rows = questions(10)
    forward, backward = (
        spscore.score(part, model=choice_bundle, method="mcd_lite").table
        for part in (rows, [row | {"choices": row["choices"][::-1]} for row in rows])
    )
    assert forward["choice"] == backward["choice"]
    np.testing.assert_allclose(forward["conf_mcd_lite"], backward["conf_mcd_lite"], atol=1e-5)


def test_a_long_context_is_cut_and_the_question_after_it_is_not(choice_bundle):
    row = {"context": "the cat sleeps " * 90, "choices": ["cat", "dog"]}
    table = spscore.score([row | {"question": asked} for asked in ("who sleeps", "where")], model=choice_bundle).table
    assert table["logits"][0] != table["logits"][1]

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import spscore
from tests import tiny
from tests.spscore.tasks.test_multiple_choice import questions


def pytorch_outputs(source, head, *texts):
    network = getattr(transformers, f"AutoModelFor{head}").from_pretrained(source)
    inputs = transformers.AutoTokenizer.from_pretrained(source)(*([text] for text in texts), return_tensors="pt")
    with torch.no_grad():
        return network(**inputs, output_hidden_states=True)


def states(rows, bundle, **options):
    return np.array(spscore.score(rows, model=bundle, store="hidden", **options).table["hidden"].to_pylist())


def test_a_classifiers_states_are_pytorchs_token_means_from_half_way_up_and_its_last_first_token():
    source, rows = tiny.checkpoint(Path("deep"), num_hidden_layers=6), tiny.pairs(6)
    layers = [pytorch_outputs(source, "SequenceClassification", *row.values()).hidden_states for row in rows]
    expected = [[*(states[n][0].mean(0).numpy() for n in (3, 4, 5)), states[6][0, 0].numpy()] for states in layers]
    bundle = spscore.export(source)
    for precision, tolerance in (("fp32", 1e-4), ("fp16", 0.1), ("int8", 0.5)):
        np.testing.assert_allclose(states(rows, bundle, precision=precision), expected, atol=tolerance)


def test_a_readers_states_are_pytorchs_means_under_the_start_and_end_probabilities():
    source, rows = tiny.checkpoint(Path("reader"), head="QuestionAnswering"), tiny.pairs(6)
    expected = []
    for row in rows:
        outputs = pytorch_outputs(source, "QuestionAnswering", row["hypothesis"], row["premise"])
        ends = torch.cat([outputs.start_logits, outputs.end_logits]).softmax(-1)
        expected.append((ends @ outputs.hidden_states[2][0]).numpy())
    asked = [{"question": row["hypothesis"], "context": row["premise"]} for row in rows]
    np.testing.assert_allclose(states(asked, spscore.export(source)), expected, atol=1e-4)


@pytest.mark.parametrize("before", [0, 70, 150, 300])
def test_a_long_passages_states_are_those_of_the_window_with_the_answer(qa_bundle, before):
    passages = ["cat " * before + "bird" + " dog" * (300 - before), "cat " * 300]
    with_bird, without = states([{"question": "a man", "context": passage} for passage in passages], qa_bundle)
    # The model marks "bird" in its first channel.
    assert with_bird[0, 0] > without[0, 0] + 1


def test_the_states_of_a_choice_are_the_chosen_options(choice_bundle):
    rows = questions(8)
    table = spscore.score(rows, model=choice_bundle, store="hidden").table
    twice = [row | {"choices": [choice, choice]} for row, choice in zip(rows, table["choice"].to_pylist(), strict=True)]
    np.testing.assert_allclose(states(twice, choice_bundle), table["hidden"].to_pylist(), atol=1e-4)


def test_only_store_hidden_keeps_them_and_pandas_opens_them(cli, own_bundle, data):
    assert cli("score", data, "--method", "auto,mahalanobis").status == 0
    assert "hidden" not in pd.read_parquet("artifacts/test.parquet")
    assert cli("score", data, "--store", "hidden", "--out", "a.csv").refused("hidden states", ".parquet")
    assert cli("score", data, "--store", "hidden").status == 0
    assert np.stack(pd.read_parquet("artifacts/test.parquet")["hidden"][0]).shape == (2, 32)


def test_a_bundle_without_them_refuses_what_needs_them_and_lets_auto_go_without(cli, own_bundle, data, heldout):
    manifest = json.loads((own_bundle / "manifest.json").read_text())
    manifest["route"], manifest["graphs"][0]["hidden_states"] = "wrapped", False
    (own_bundle / "manifest.json").write_text(json.dumps(manifest))
    assert cli("score", data, "--store", "hidden").refused("no hidden states", "--store hidden")
    assert cli("score", data, "--method", "mahalanobis").refused("no hidden states", "mahalanobis")
    assert spscore.score(data, method="auto", heldout=heldout).methods["auto"].fit == "heldout"

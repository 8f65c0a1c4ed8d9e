"""The project's own gate: a real model against the committed baseline."""

from pathlib import Path

import pytest
import torch
import transformers

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[2]
NLI = "cross-encoder/nli-MiniLM2-L6-H768"


def gate(cli, bundle):
    assert cli("score", ROOT / "examples/nli.jsonl", "--model", bundle).status == 0
    return cli(
        "check", "artifacts/nli.parquet", "--baseline", ROOT / "artifacts/baselines/nli.json", "--method", "maxprob"
    )


def test_the_published_model_passes(cli, exported):
    assert gate(cli, exported(NLI)).status == 0


@pytest.mark.usefixtures("fp32_only")
def test_the_model_with_half_of_its_attention_zeroed_fails(cli):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(NLI)
    with torch.no_grad():
        for layer in model.base_model.encoder.layer[::2]:
            layer.attention.output.dense.weight.zero_()
    model.save_pretrained("damaged")
    transformers.AutoTokenizer.from_pretrained(NLI).save_pretrained("damaged")
    assert cli("export", "damaged").status == 0
    run = gate(cli, "artifacts/model")
    print(run.out)
    assert run.status == 1
    assert "a regression" in run.out

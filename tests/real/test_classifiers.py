"""Published models. The expected figures are PyTorch's, in fp32."""

import gzip
import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import spscore
from spscore.store.bundle import open_bundle
from tests import tiny

pytestmark = pytest.mark.real

NLI = "cross-encoder/nli-MiniLM2-L6-H768"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SNLI = "snli/snli_1.0_test.jsonl.gz"
EXAMPLE = Path(__file__).parents[2] / "examples" / "nli.jsonl"


@pytest.mark.parametrize(
    ("model", "path", "rows", "labelled", "accuracy", "auc"),
    [
        (NLI, SNLI, 10_000, 9824, 0.91368, 2.1403),
        (NLI, SNLI, 2000, 1966, 0.91404, 2.1167),
        (NLI, "glue_diagnostic/diagnostic.jsonl", 1104, 1104, 0.60145, 28.1360),
        (SST2, "sst2/dev.tsv", 872, 872, 0.91055, 1.9164),
    ],
)
def test_accuracy_and_auc_are_pytorchs(shared, exported, model, path, rows, labelled, accuracy, auc):
    result = spscore.score(shared / path, model=exported(model), limit=rows)
    assert (result.rows, result.labelled) == (rows, labelled)
    assert result.accuracy == pytest.approx(accuracy, abs=1e-5)
    assert result.methods["maxprob"].auc == pytest.approx(auc, abs=0.01)


def snli(shared, count):
    with gzip.open(shared / SNLI) as file:
        return [{name: json.loads(line)[name] for name in ("sentence1", "sentence2")} for line in islice(file, count)]


def test_samples_spread_within_a_twentieth_of_pytorchs_over_100_rows(shared, exported):
    rows, passes = snli(shared, 100), 40
    network = transformers.AutoModelForSequenceClassification.from_pretrained(NLI).train()
    encode = transformers.AutoTokenizer.from_pretrained(NLI)
    torch.manual_seed(0)
    with torch.no_grad():
        batches = (encode(*([text] * passes for text in row.values()), return_tensors="pt") for row in rows)
        theirs = np.mean([network(**batch).logits.std(0).mean().item() for batch in batches])
    samples = spscore.score(rows, model=exported(NLI), store="samples", samples=passes).table["samples"].to_pylist()
    ours = np.std(samples, axis=1, ddof=1).mean()
    print(f"spread: {ours:.4f}, PyTorch {theirs:.4f}")
    assert ours == pytest.approx(theirs, rel=0.05)


def test_confidences_do_not_depend_on_batches_order_threads_or_splits(shared, exported):
    def confidences(rows, **options):
        table = spscore.score(rows, model=exported(NLI), method="mcd", samples=3, **options).table
        return np.column_stack([table["conf_maxprob"], table["conf_mcd"]])

    rows = snli(shared, 60)
    whole = confidences(rows)
    others = [
        confidences(rows, batch_tokens=1),
        confidences(rows[::-1], batch_tokens=4096, threads=1)[::-1],
        np.vstack([confidences(rows[:13]), confidences(rows[13:])]),
    ]
    print(f"largest change: {np.abs(others - whole).max():.1e}")
    assert np.abs(others - whole).max() < 1e-5


@pytest.mark.parametrize(
    ("model", "route"), [("cross-encoder/nli-deberta-v3-xsmall", "tuned"), ("facebook/bart-large-mnli", "traced")]
)
def test_other_architectures_score_the_example_file(exported, model, route):
    assert open_bundle(exported(model)).manifest.route == route
    result = spscore.score(EXAMPLE, model=exported(model), method="mcd", samples=2, limit=45)
    assert result.accuracy > 0.7
    assert result.table["conf_mcd"] != result.table["conf_maxprob"]


def test_modernbert_is_refused_without_a_head_and_exported_with_one_and_a_dropout_rate():
    base = "answerdotai/ModernBERT-base"
    with pytest.raises(spscore.InputError, match="no trained head"):
        spscore.export(base)
    transformers.AutoModelForSequenceClassification.from_pretrained(base).save_pretrained("headed")
    transformers.AutoTokenizer.from_pretrained(base).save_pretrained("headed")
    # Longer than ModernBERT's window of local attention.
    rows = [*tiny.pairs(5), {"premise": "the old dog sleeps " * 60, "hypothesis": "a dog"}]
    table = spscore.score(rows, model=spscore.export("headed", dropout=0.1), method="mcd", samples=2).table
    np.testing.assert_allclose(table["logits"].to_pylist(), tiny.pytorch_logits("headed", rows), atol=1e-3)
    assert table["conf_mcd"] != table["conf_maxprob"]

"""`finetune` and `study` with a tagger."""

import json
from pathlib import Path

import spscore
from tests import tiny
from tests.spscore.tasks.token_classification import tagging


def test_a_trained_tagger_finds_what_it_was_taught_and_a_study_measures_it(encoder):
    rows = [
        {"tokens": words, "ner_tags": [{"cat": "S-ANIMAL", "zoe": "S-PER"}.get(word, "O") for word in words]}
        for words in tagging.sentences(400)
    ]
    settings = {"epochs": 4, "learning_rate": 5e-3, "max_length": 8}
    folder = spscore.finetune(encoder, rows, out="trained", task="token-classification", **settings)
    assert json.loads((folder / "config.json").read_text())["id2label"]["3"] == "B-PER"
    tiny.write_jsonl(Path("test.jsonl"), [{"text": f"a zoe sees {n} cat", "label": [[2, 5, "PER"]]} for n in range(9)])
    Path("study.toml").write_text(
        'methods = ["entropy"]\nunit = "entity"\n[[models]]\nmodel = "trained"\n'
        '[[sets]]\nfile = "trained-heldout.jsonl"\nsetting = "IID"\n[[sets]]\nfile = "test.jsonl"\nsetting = "OOD"\n'
    )
    accuracies = {figure.set: figure.accuracy for figure in spscore.study("study.toml").figures}
    assert (accuracies["trained-heldout"], accuracies["test"]) == (1, 0.5)

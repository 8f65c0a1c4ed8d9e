"""What a study makes again under another release or kind of device, which only a patch can pretend to be."""

import shutil
from pathlib import Path

import pytest

import spscore
from spscore.models import cache
from spscore.scoring import runner
from spscore.store.dump import ModelRun, Provenance
from tests import tiny
from tests.spscore.studies.test_study import ONE_SET, no_report, write  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.mark.parametrize(("name", "value"), [("spscore_version", "9.0"), ("scored_by", ModelRun("model", "cuda:1"))])
def test_rows_are_not_reused_across_releases_or_kinds_of_device(bundle, rows, batches, monkeypatch, name, value):
    shutil.copytree(bundle, "model")
    tiny.write_jsonl(Path("a.jsonl"), rows[:60])
    spscore.study(write(ONE_SET.format("model")))
    batches.plain.clear()
    monkeypatch.setattr(runner, "Provenance", lambda **fields: Provenance(**fields | {name: value}))
    spscore.study("study.toml")
    assert sum(batches.plain) == 60


@pytest.mark.usefixtures("fp32_only")
def test_a_model_is_made_again_by_another_release_and_trained_again_on_another_kind_of_device(encoder, monkeypatch):
    tiny.write_jsonl(Path("train.jsonl"), tiny.animal_rows(20))
    tiny.write_jsonl(Path("a.jsonl"), tiny.animal_rows(20, seed=1))
    tiny.checkpoint(Path("ready"), labels=("cat", "dog"))
    write(ONE_SET.format("./ready") + f'\n[[models]]\nbase = "{encoder}"\ntrain = "train.jsonl"\nepochs = 1\n')

    def bundles():
        spscore.study("study.toml", out="out")
        return len(list(Path("out/work/bundles").iterdir()))

    assert bundles() == bundles() == 2
    monkeypatch.setattr(cache, "training_device", lambda _: "cuda")
    assert bundles() == 3
    monkeypatch.setattr(cache, "__version__", "9.0")
    assert bundles() == 5

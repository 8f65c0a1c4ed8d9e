"""What a file to train on is refused for, and whether the advice works."""

import json

import pytest

import spscore
from tests.spscore.data.test_hints import suggested


@pytest.fixture
def trained(encoder, tmp_path_factory):
    """Return the classes that a model was trained on."""

    def train(labels, **options):
        rows = [{"text": f"text {n}", "label": label} for n, label in enumerate(labels * 10)]
        out = tmp_path_factory.mktemp("trained") / "model"
        spscore.finetune(encoder, rows, out=out, epochs=1, heldout_share=0.2, **options)
        return json.loads((out / "finetune.json").read_text())["classes"]

    return train


@pytest.mark.parametrize("other", ["1", "negative"])
def test_the_hint_for_minus_one_makes_it_a_class_of_its_own(trained, other):
    with pytest.raises(spscore.InputError, match="--label-map") as refusal:
        trained([-1, other])
    (hint,) = suggested(str(refusal.value))
    assert trained([-1, other], **hint) == ["-1", other]


def test_the_advice_for_several_labels_is_one_that_training_can_follow(trained):
    labels = [["a"], ["b"], ["a", "b"]]
    with pytest.raises(spscore.InputError, match=r"--skip-bad-rows.*--task multi-label-classification"):
        trained(labels)
    assert trained(labels, skip_bad_rows=True) == ["a", "b"]


@pytest.mark.parametrize("keyword", ["seed", "epochs", "batch_size", "max_length"])
@pytest.mark.parametrize("value", [True, 16.5])
def test_a_count_or_a_seed_must_be_a_whole_number(keyword, value):
    with pytest.raises(spscore.InputError, match=f"^--{keyword.replace('_', '-')}.*{value}"):
        spscore.finetune("unread", "unread.csv", out="out", **{keyword: value})

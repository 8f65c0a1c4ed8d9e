"""A cascade for every kind of output. The small model is the large one with its inputs cut short."""

import json
import shutil
from pathlib import Path

import pytest

import spscore
from tests import tiny

FIXTURES = Path(__file__).parents[2] / "fixtures"
WORKFLOWS = FIXTURES / "v3" / "workflows"


def without_deployment(bundle):
    stored = shutil.ignore_patterns("threshold.json", "calibrators", "probabilities", "variants")
    return Path(shutil.copytree(bundle, "small", ignore=stored))


def require_stages_as_alone(both, small, large, columns):
    """Each row is as the model of its stage has it in a run of its own."""
    stages = both.table["stage"].to_pylist()
    alone = {1: small.table.select(columns).to_pylist(), 2: large.table.select(columns).to_pylist()}
    assert 2 in stages
    assert both.table.select(columns).to_pylist() == [alone[stage][row] for row, stage in enumerate(stages)]


@pytest.mark.parametrize(
    ("task", "large", "columns"),
    [
        ("multi-label", WORKFLOWS / "multi-label/bundle", ["f1", "false_negatives"]),
        ("tagging", WORKFLOWS / "tagging/bundle", ["f1", "gold_entities"]),
        ("choices", FIXTURES / "v1/tasks/choices/bundle", ["choice"]),
        ("answers", FIXTURES / "v1/tasks/answers/bundle", ["f1", "start", "end"]),
    ],
)
def test_each_kind_of_output_is_handed_on_whole(task, large, columns):
    small, (dev, test) = without_deployment(large), (WORKFLOWS / task / f"{name}.jsonl" for name in ("dev", "test"))
    length = 48 if task == "answers" else 8
    spscore.calibrate(dev, model=small, max_length=length, then=large, target_agreement=0.9)
    both = spscore.score(test, model=small, then=large, limit=60)
    first = spscore.score(test, model=small, max_length=length, ignore_threshold=True, limit=60)
    require_stages_as_alone(
        both,
        first,
        spscore.score(test, model=large, ignore_threshold=True, limit=60),
        ["prediction", "correct", *columns],
    )
    rows = [json.loads(line) for line in test.read_text().splitlines()[:60]]
    decisions = spscore.Predictor(small, then=large).predict_many(rows)
    assert [one.prediction for one in decisions] == both.table["prediction"].to_pylist()


def test_a_language_model_reads_its_own_columns_of_the_rows_that_were_not_skipped(own_bundle, rows):
    large, prompt = WORKFLOWS / "generation/bundle", "{hypothesis} {topic}"
    rows = [row | {"topic": tiny.WORDS[number % 7]} for number, row in enumerate(rows[:120])]
    spscore.calibrate(rows, then=large, then_prompt=prompt, target_agreement=0.6)
    good = rows[:3] + rows[4:41]
    both = spscore.score([*rows[:3], rows[3] | {"label": "maybe"}, *rows[4:]], then=large, skip_bad_rows=True, limit=40)
    alone = spscore.score(good, model=large, labels=tiny.NLI, prompt=prompt, ignore_threshold=True)
    require_stages_as_alone(both, spscore.score(good, ignore_threshold=True), alone, ["prediction", "correct"])


@pytest.mark.parametrize("method", ["mcd_linear", "mcd_lite", "mahalanobis"])
def test_the_first_stage_may_need_gradients_dropout_or_states(own_bundle, bundle, rows, heldout_rows, method):
    settings = {"method": method, "max_length": 12}
    done = spscore.calibrate(heldout_rows[:450], then=bundle, target_agreement=0.9, **settings)
    both, first = spscore.score(rows[:60], then=bundle), spscore.score(rows[:60], ignore_threshold=True, **settings)
    assert both.table["stage"].to_pylist() == (1 + (first.table[f"conf_{method}"].to_numpy() < done.threshold)).tolist()
    assert list(both.methods) == ["maxprob"]
    require_stages_as_alone(both, first, spscore.score(rows[:60], model=bundle), ["prediction"])
    assert [one.stage for one in spscore.Predictor(then=bundle).predict_many(rows[:60])] == both.table[
        "stage"
    ].to_pylist()


def test_a_zero_shot_models_prompt_is_not_given_to_a_language_model(own_bundle):
    data, large = WORKFLOWS / "zero-shot/dev.jsonl", WORKFLOWS / "generation/bundle"
    options = {"labels": "bird,cat,dog", "then": large, "target_agreement": 0.7, "limit": 40}
    done = spscore.calibrate(data, then_prompt="{text}", **options)
    assert done.cascade.rule.conditions.prompt == "{text}"
    with pytest.raises(spscore.InputError, match="--then-prompt"):
        spscore.calibrate(data, **options)


def test_a_two_way_file_is_judged_two_way_in_both_stages(own_bundle, bundle, rows):
    spscore.calibrate(rows, max_length=8, then=bundle, target_agreement=0.96)
    two_way = [row | {"label": row["label"] if row["label"] == "entailment" else "non-entailment"} for row in rows[:60]]
    first = spscore.score(two_way, max_length=8, ignore_threshold=True)
    require_stages_as_alone(
        spscore.score(two_way, then=bundle),
        first,
        spscore.score(two_way, model=bundle),
        ["prediction", "label", "correct"],
    )


def test_a_stored_cascade_and_its_dumps_still_open():
    stored, small = FIXTURES / "v4" / "cascade", without_deployment(WORKFLOWS / "classes/bundle")
    shutil.copy(stored / "threshold.json", small)
    joined, columns = spscore.eval(stored / "joined.parquet"), ["id", "prediction", "stage", "abstain"]
    assert set(joined.table["stage"].to_pylist()) == {1, 2}
    for first in (stored / "first.parquet", spscore.score(WORKFLOWS / "classes/test.jsonl", model=small, limit=40)):
        assert (
            spscore.eval(first, then=stored / "answers.csv").table.select(columns).equals(joined.table.select(columns))
        )

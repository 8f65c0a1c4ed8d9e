"""Small tables, in the shapes of public files and bug reports, that once gave a wrong number in silence."""

import json
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "fixtures" / "cases"


@pytest.mark.parametrize(
    ("name", "flags", "labelled", "accuracy"),
    [
        ("numbers_as_answers.csv", [], 3, 1 / 3),
        ("list_labels.jsonl", [], 3, 1),
        ("na_labels.csv", [], 20, 1),
        ("probabilities_and_prediction.csv", ["--label-map", "0=1,1=0"], 20, 1),
        ("out_of_scope_prediction.csv", ["--out-of-scope", "other"], 20, 0.5),
        ("pred_label.csv", [], 3, 2 / 3),
    ],
)
def test_a_table_has_its_right_accuracy(cli, name, flags, labelled, accuracy):
    result = json.loads(cli("eval", CASES / name, "--json", *flags).out)
    assert (result["labelled"], result["accuracy"]) == (labelled, pytest.approx(accuracy))


def test_the_user_chooses_between_label_and_y_true(cli):
    assert cli("eval", CASES / "label_and_y_true.csv").refused("--columns label=y_true", "--columns label=label")


def test_a_method_that_starts_with_nan_does_not_slip_through_the_gate(cli):
    assert cli("check", CASES / "nan_in_first_row.csv", "--max-auc", 20).refused("line 2", "conf_b")


def test_the_probability_of_class_1_is_pointed_out(cli):
    assert "--columns probabilities=prob" in cli("eval", CASES / "class1_probability.csv", "--quiet").err


def test_two_groups_guarantee_nothing(cli):
    run = cli("calibrate", CASES / "two_groups.csv", "--target-risk", 0.02)
    assert (run.status, "unguaranteed" in run.out, "2 groups" in run.out) == (1, True, True)


def test_a_renamed_table_is_not_compared_with_another_set(cli):
    assert cli("check", CASES / "easy.csv", CASES / "hard.csv", "--baseline", "baseline.json", "--update").status == 0
    run = cli("check", CASES / "easy_v2.csv", CASES / "hard.csv", "--baseline", "baseline.json", "--json")
    assert run.refused('"easy"', "--update")

"""Which columns a table's verdicts rest on, and which labels are equal."""

import numpy as np
import pandas as pd
import pytest

import spscore
from tests.spscore.adapters.tables import advised, table


def verdicts(data, **options):
    return spscore.eval(data, **options).table["correct"].to_pylist()


def compared(*pairs, **options):
    """Each pair is a label and a prediction. They are judged as Python values and as pandas writes them to CSV."""
    rows = [{"confidence": 0.5, "label": label, "prediction": prediction} for label, prediction in pairs]
    pd.DataFrame(rows, dtype=object).to_csv("scores.csv", index=False)
    found = verdicts("scores.csv", **options)
    assert verdicts(rows, **options) == found
    return found


@pytest.mark.parametrize(
    ("label", "prediction", "equal"),
    [
        ("1,000", 1, False),
        ("1,000", 1000, True),
        ("B-", "B", False),
        ("C++", "C", False),
        ("-5", "5", False),
        ("0.50", 0.5, True),
        ("10²", "102", False),
        ("Card_Arrival", "card arrival", True),
        ("N", "neutral", False),
        ("\ufeffcat\u200b", "cat", True),
        ("-", "+", False),
        (["joy", "love"], ["love", "joy"], True),
        (["joy", "love"], ["joy"], False),
        ([], [], True),
        (["cat"], "cat", True),
        ("cat", ["cat"], True),
        (["New York", "NYC"], "NYC", True),
    ],
)
def test_a_label_and_a_prediction_are_equal_only_if_they_mean_the_same(label, prediction, equal):
    assert compared((label, prediction), ("x", "x")) == [equal, True]


def test_a_list_without_quotes_is_split_at_its_commas():
    cities = "[New York, Washington]"
    assert compared((cities, "[Washington, New York]"), (cities, "[York New, Washington]")) == [True, False]
    assert compared((cities, "New York"), (cities, "York")) == [True, False]


@pytest.mark.parametrize(
    ("label", "other"), [([1, 0, 0], [0, 1, 0]), ([1, 0], [0, 1]), (["B-PER", "O", "O"], ["O", "O", "B-PER"])]
)
def test_lists_with_an_entry_per_position_keep_their_order(label, other):
    assert compared((label, label), (label, other)) == [True, False]


@pytest.mark.parametrize("marker", ["NA", "N/A", "nan", "NULL", "None", "#N/A", "<NA>"])
def test_a_missing_label_is_no_mistake(marker, caplog):
    assert compared(("cat", "cat"), (marker, "cat"), ("dog", "cat")) == [True, None, False]
    assert f'"{marker}", on 1 row, means unlabelled' in caplog.text
    assert verdicts(table("confidence,correct", (0.9, 1), (0.8, marker))) == [True, None]


def test_na_is_a_class_where_it_is_predicted():
    assert compared(("NA", "NA"), ("NA", "EU"), ("EU", "EU")) == [True, False, True]


def test_a_label_map_leaves_predictions_that_name_the_classes():
    path = table("p0,p1,prediction,label", (0.2, 0.8, 1, 0), (0.9, 0.1, 0, 1))
    assert verdicts(path, label_map="0=1,1=0") == [True, True]
    assert compared((0, 1), (1, 0), label_map="0=1,1=0") == [True, True]


@pytest.mark.parametrize(("cat", "dog", "label_map"), [(1, 2, "1=cat,2=dog"), ("c", "d", "c=cat,d=dog")])
def test_a_label_map_reads_predictions_that_are_in_the_labels_terms(cat, dog, label_map):
    path = table("p_cat,p_dog,prediction,label", (0.8, 0.2, cat, cat), (0.1, 0.9, dog, cat), (0.3, 0.7, dog, dog))
    result = spscore.eval(path, label_map=label_map).table
    assert result["correct"].to_pylist() == [True, False, True]
    assert result["conf_maxprob"].to_pylist() == [0.8, 0.9, 0.7]


@pytest.mark.parametrize(("cat", "dog", "words"), [(1, 0, "as the labels"), (0, 1, "positions")])
@pytest.mark.parametrize("role", ["label", "label_set"])
def test_predictions_that_may_be_labels_or_positions_are_refused_until_a_hint_is_followed(cli, cat, dog, words, role):
    path = table("p_cat,p_dog,prediction,label", (0.8, 0.2, cat, 1), (0.1, 0.9, dog, 1), (0.3, 0.7, dog, 0))
    command = ("eval", path, "--label-map", "1=cat,0=dog")
    refusal = cli(*command, "--columns", f"{role}=label")
    assert refusal.refused("predicted_label", "predicted_class")
    _, columns = advised(refusal.err, words)
    found = spscore.eval(path, label_map="1=cat,0=dog", columns=columns).table
    assert found["correct"].to_pylist() == [True, False, True]
    sure = np.array([0.8, 0.9, 0.7])
    assert found["conf_maxprob"].to_pylist() == pytest.approx(sure if role == "label" else sure**2)


@pytest.mark.parametrize(("scored", "other"), [("ham", "spam"), ("spam", "ham"), (0, 1), ("negative", "positive")])
def test_one_score_whose_class_the_names_do_not_tell_is_refused_until_the_hint_is_followed(cli, scored, other):
    path = table("p,prediction,label", (0.9, scored, scored), (0.2, other, other), (0.4, other, scored))
    refusal = cli("eval", path, "--columns", "probabilities=p")
    assert refusal.refused(f"p_{scored}=p")
    found = spscore.eval(path, columns=advised(refusal.err)[1]).table
    assert found["correct"].to_pylist() == [True, True, False]
    assert found["conf_maxprob"].to_pylist() == pytest.approx([0.9, 0.8, 0.6])


def test_a_role_names_the_class_of_one_score_or_of_each_column(cli):
    path = table("a,b,label", (0.9, 0.1, "spam"), (0.2, 0.8, "ham"), (0.4, 0.6, "spam"))
    for columns in ("p_spam=a", "p_ham=b", "p_spam=a,p_ham=b"):
        assert verdicts(path, columns=columns) == [True, True, False]
    assert cli("eval", path, "--columns", "p_eggs=a").refused('"eggs"', '"ham"', '"spam"')


def test_a_prediction_out_of_scope_is_a_mistake_and_a_missing_one_is_the_likeliest_class(caplog):
    path = table("p_cat,p_dog,prediction,label", *[(0.6, 0.4, name, "cat") for name in ("cat", "other", "", "NA")])
    assert verdicts(path, out_of_scope="other") == [True, False, True, True]
    assert "no prediction on 2 rows" in caplog.text


@pytest.mark.parametrize("rival", ["y_true", "gold", "target", "ground_truth", "actual"])
def test_a_second_gold_column_is_refused_only_if_it_disagrees(cli, rival):
    header, agreeing = f"p_cat,p_dog,label,{rival}", [(0.9, 0.1, "cat", "cat"), (0.9, 0.1, "dog", "dog")]
    assert verdicts(table(header, *agreeing)) == [True, False]
    assert verdicts(table(header, (0.9, 0.1, "cat", 0), (0.9, 0.1, "dog", 1))) == [True, False]
    assert cli("eval", table(header, *agreeing, (0.9, 0.1, "cat", "dog"))).refused(f'"label" or "{rival}"', "1 row")


@pytest.mark.parametrize("first", ["NaN", "NA", "inf", "", "error"])
def test_a_method_is_not_typed_by_its_first_row(cli, first):
    path = table("conf_a,conf_b,correct", (0.9, first, 1), (0.5, 0.4, 0), (0.7, 0.3, 1))
    assert cli("check", path, "--max-auc", 20).refused("line 2", '"conf_b"')
    assert list(spscore.eval(path, skip_bad_rows=True).methods) == ["a", "b"]


def test_a_column_of_words_is_no_method_even_if_it_starts_with_a_number(caplog):
    path = table("conf_a,confidence_level,correct", (0.9, 1, 1), (0.5, "low", 0), (0.7, "high", 1))
    assert list(spscore.eval(path).methods) == ["a"]
    assert "not measured, because most cells are not numbers: confidence_level" in caplog.text


@pytest.mark.parametrize(
    "header", ["true_label,pred_label", "ground_truth,predicted_class", "labels,preds", "Actual,Predicted"]
)
def test_the_usual_names_of_the_label_and_the_prediction_are_known(header):
    assert verdicts(table(f"{header},confidence", (0, 0, 0.9), (1, 0, 0.6), (1, 1, 0.8))) == [True, False, True]


def test_one_classs_probability_is_noticed_where_the_threshold_was_not_always_followed(caplog):
    spscore.eval(table("prob,pred,label", *[(0.9, 1, 1), (0.1, 0, 0), (0.6, 1, 0)] * 20, (0.7, 0, 0)))
    assert "looks like one class's probability" in caplog.text


def test_confidences_that_are_what_they_say_get_no_warning(caplog):
    random = np.random.default_rng(0)
    for rows in (10, 30, 100) * 7:
        confidence, prediction = random.uniform(0.5, 1, rows), random.integers(2, size=rows)
        label = prediction ^ (random.random(rows) > confidence)
        spscore.eval(
            pd.DataFrame({"score": confidence, "pred": prediction, "label": label}), at_risk=(), at_coverage=()
        )
    assert "looks like" not in caplog.text


def test_an_uncertainty_is_pointed_out(caplog):
    spscore.eval(table("entropy,correct", (0.1, 1), (0.9, 0)), columns="confidence=entropy")
    assert "looks like an uncertainty" in caplog.text


def test_a_method_that_fails_on_most_rows_does_not_vanish(cli):
    path = table("conf_a,conf_b,correct", (0.9, "error", 1), (0.5, "error", 0), (0.7, 0.3, 1))
    assert cli("check", path, "--max-auc", 20).refused("line 2", '"conf_b"')


def test_a_few_sets_of_the_same_items_are_not_taken_for_rankings():
    pairs = [(["a", "b"], ["b", "a"]), (["b", "a"], ["b", "a"])]
    assert compared(*pairs) == [True, True]
    assert compared(*pairs * 5) == [False, True] * 5


@pytest.mark.parametrize(
    "rows",
    [
        [{"confidence": [0.75], "correct": [right]} for right in (True, False)],
        [{"conf_maxprob": [0.75], "prediction": ["a"], "label": [label]} for label in "ab"],
        [{"probs": [[0.75, 0.25]], "label": [label]} for label in (0, 1)],
        [{"probs": [0.75, 0.25], "label": label} for label in ([1, 0], [0.0, 1.0])],
        [{"probs": "tensor([0.75, 0.25], grad_fn=<SoftmaxBackward0>)", "label": label} for label in (0, 1)],
        [{"p_cat": 0.75, "p_[other]": 0.25, "label": label} for label in ("[cat]", "[other]")],
        [{"probs": [{"label": "a", "score": 0.75}, {"label": "b", "score": 0.25}], "label": y} for y in "ab"],
    ],
)
def test_values_are_read_as_models_return_them(rows):
    pd.DataFrame(rows).to_csv("scores.csv", index=False)
    for result in (spscore.eval(rows), spscore.eval("scores.csv")):
        assert result.table["correct"].to_pylist() == [True, False]
        assert result.table[f"conf_{next(iter(result.methods))}"].to_pylist() == [0.75, 0.75]


def test_a_label_map_that_merges_labels_is_pointed_out(caplog):
    assert compared((1, "a"), (2, "a"), (3, "b"), label_map="1=a,2=a,3=b") == [True] * 3
    assert "--label-map" in caplog.text


def test_a_minus_is_a_class_beside_a_plus_unless_it_is_mapped():
    pairs = [("+", "+"), ("-", "-"), ("-", "+"), ("?", "+")]
    assert compared(*pairs, label_map="?=-") == [True, True, False, None]
    assert compared(*pairs, label_map="?=-,-=-") == [True, None, None, None]


def test_sets_without_quotes_are_compared_in_any_order():
    pairs = [("{1, 2}", "{2, 1}"), ("{a,b}", "{b,a}"), ("{1, 2}", "{1}"), ("set()", "{}"), ("set()", "{3}")]
    assert compared(*pairs) == [True, True, False, True, False]


@pytest.mark.parametrize("words", [("T", "F"), ("Y", "N"), ("correct", "incorrect"), ("Right", "Wrong")])
def test_the_correct_column_may_hold_words(words):
    assert verdicts(table("confidence,correct", (0.9, words[0]), (0.4, words[1]))) == [True, False]


def test_a_number_that_lacks_the_per_cent_sign_of_the_others_is_refused(cli):
    assert cli("eval", table("confidence,correct", ("90%", 1), (0.5, 0), (85, 1))).refused("line 4", "per cent")


def test_a_row_of_means_is_no_example_unless_the_ids_are_words(cli):
    header = "id,confidence,correct"
    assert cli("eval", table(header, ("q1", 0.9, 1), ("q2", 0.5, 1), ("Mean", 0.7, 1))).refused("line 4", "totals")
    assert verdicts(table(header, ("kind", 0.9, 1), ("mean", 0.7, 0))) == [True, False]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_score_is_called_blank(missing):
    with pytest.raises(spscore.InputError, match='row 2: "confidence" is blank or NaN'):
        spscore.eval([{"confidence": 0.9, "correct": 1}, {"confidence": missing, "correct": 0}])

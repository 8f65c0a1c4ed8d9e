import shlex
from pathlib import Path

import pytest

import spscore
from spscore import InputError
from tests import tiny
from tests.spscore.data.reading import SENTIMENT, examples, read, saved
from tests.tiny import NLI


def chosen(names, classes=SENTIMENT, **options):
    """The columns that the texts were taken from."""
    row = {name: f"{name}" for name in names.split(",")} | {"label": 0}
    return ",".join(examples([row], classes, **options)[0].texts)


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        ("Hypothesis,PREMISE", {}, "PREMISE,Hypothesis"),
        ("sentence1_parse,Sentence 1,Sentence 2", {}, "Sentence 1,Sentence 2"),
        ("#1 ID,#1 String,#2 String", {}, "#1 String,#2 String"),
        ("description,text", {}, "text"),
        ("text,Words", {"columns": "text=words"}, "Words"),
        ("premise,claim", {"columns": "text2=claim"}, "premise,claim"),
        ("premise,hypothesis", {"columns": {"text": "hypothesis", "text2": ""}}, "hypothesis"),
    ],
)
def test_texts_are_found_by_rank_in_any_case_or_as_named(names, options, expected):
    assert chosen(names, **options) == expected


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("text,sentence", '"text" or "sentence"'),
        ("text,text", '"text" or "text"'),
        ("text,label,Label", '"label" or "Label"'),
        ("text,category,intent", '"category" or "intent"'),
        ("premise,hypothesis,sentence1,sentence2", r'"premise \+ hypothesis" or "sentence1 \+ sentence2"'),
        ("premise,hypotesis", 'goes with "premise"'),
    ],
)
def test_equally_good_or_half_missing_columns_are_an_error_that_lists_them(header, message):
    with pytest.raises(InputError, match=message):
        read(saved(f"{header}\n" + ",".join("1" for _ in header.split(","))))


def test_the_gold_label_outranks_other_label_columns():
    assert read([{"text": "a", "category": "x", "label": "pos", "gold_label": "neg"}]) == [("a", "NEGATIVE")]


def test_a_column_of_label_names_outranks_the_numbers_that_it_spells_out():
    assert read([{"text": "a", "label": 0, "label_text": "positive"}]) == [("a", "POSITIVE")]


def test_an_nli_model_is_not_run_on_single_texts():
    with pytest.raises(InputError, match='goes with "text"'):
        read([{"text": "a"}], NLI)


def test_a_label_column_by_an_unusual_name_is_pointed_out(caplog):
    assert read([{"text": "a", "verdict": "pos"}]) == [("a", None)]
    assert "If it is one of verdict, name it with --columns label=NAME" in caplog.text


def labels(values, classes, **options):
    rows = [{"premise": "a", "hypothesis": "b", "label": value} for value in values]
    return [row[-1] for row in read(rows, classes, **options)]


@pytest.mark.parametrize(
    ("values", "classes", "expected"),
    [
        ([1, 1.0, True, "1", "1.0", " TRUE ", "yes", "Pos", "positive"], SENTIMENT, "POSITIVE"),
        ([0, 0.0, False, "0,0", "neg"], SENTIMENT, "NEGATIVE"),
        (["-", -1, -1.0, "", " ", None, float("nan")], SENTIMENT, None),
        (["Entails", "ENTAILMENT", "e", "positive"], NLI, "entailment"),
        (["Not Paraphrase", "not_duplicate", "non-duplicate"], ("equivalent", "not_equivalent"), "not_equivalent"),
        (["neutral", "contradiction", "non-entailment"], ("entailment", "not_entailment"), "not_entailment"),
        (["Card Arrival", "card-arrival"], ("card_arrival", "refund"), "card_arrival"),
        ([-1, "-1.0"], ("-1", "0", "1"), "-1"),
        ([1], ("1", "2", "3"), "1"),
    ],
)
def test_labels_that_mean_the_same_are_read_the_same(values, classes, expected):
    assert labels(values, classes) == [expected] * len(values)


@pytest.mark.parametrize(
    ("value", "classes"), [(3, NLI), (0.5, SENTIMENT), (0, ("1", "2", "3")), ("mixed", SENTIMENT), ("no", NLI)]
)
def test_a_label_that_matches_nothing_is_never_guessed(value, classes):
    with pytest.raises(InputError, match=r"(?s)row 1: label .* is not one of the model's.*--label-map"):
        labels([value], classes)


def test_the_label_map_outranks_every_other_reading():
    mapped = labels([0, "1.0", -1, "Unsure", 2], NLI, label_map="0=entailment,1=neutral,-1=contradiction,unsure=-")
    assert mapped == ["entailment", "neutral", "contradiction", None, "neutral"]


def test_labels_of_one_and_minus_one_are_refused_until_minus_one_is_explained():
    with pytest.raises(InputError, match=r"(?s)--label-map=-1=NEGATIVE.*--label-map=-1=-"):
        labels([1, -1, ""], SENTIMENT)
    assert labels([1, -1, ""], SENTIMENT, label_map="-1=-") == ["POSITIVE", None, None]


def test_out_of_scope_rows_are_wrong_whenever_answered(bundle, rows):
    result = spscore.score([row | {"label": "OOS"} for row in rows[:9]], model=bundle, out_of_scope="oos")
    assert (result.labelled, result.accuracy, result.methods["maxprob"].auc) == (9, 0, 100)


def test_non_entailment_folds_a_three_way_models_classes(checkpoint, bundle, rows):
    two_way = [row | {"label": row["label"].replace("neutral", "non-entailment")} for row in rows]
    result = spscore.score(two_way, model=bundle, out="hans.parquet")
    entailment = tiny.pytorch_logits(checkpoint, tiny.pairs(300)).softmax(-1)[:, 1].numpy()
    correct = (entailment > 0.5) == [row["label"] == "entailment" for row in rows]
    assert set(result.table["label"].to_pylist()) == {"entailment", "non-entailment"}
    assert result.table["correct"].to_pylist() == correct.tolist()
    assert result.table["conf_maxprob"].to_numpy() == pytest.approx(0.5 + abs(entailment - 0.5), abs=1e-5)


def test_numbers_in_another_order_are_refused_with_a_label_map_that_mends_them(cli, bundle, rows):
    def numbered(order):
        return tiny.write_jsonl(Path("numbered.jsonl"), [row | {"label": order.index(row["label"])} for row in rows])

    right = cli("score", numbered(NLI), "--model", bundle)
    assert "read in the model's order: 0=contradiction, 1=entailment, 2=neutral" in right.err
    assert "warning" not in right.err
    wrong = cli("score", numbered(("entailment", "neutral", "contradiction")), "--model", bundle)
    assert wrong.refused("--label-map 0=contradiction,1=entailment,2=neutral")
    as_read = cli("score", "numbered.jsonl", "--model", bundle, "--label-map=0=contradiction,1=entailment,2=neutral")
    assert as_read.status == 0
    advice = shlex.split(wrong.err.partition("try ")[2].splitlines()[0])
    assert advice == ["--label-map", "0=entailment,1=neutral,2=contradiction"]
    assert cli("score", "numbered.jsonl", "--model", bundle, *advice).out == right.out

"""Rows are known by their texts wherever a table or a log has them, whatever their ids."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import spscore
from tests.released.replay import FIXTURES

CASES = FIXTURES.parent / "cases" / "gate"
BY_ID = {"text": ""}


def json_rows(name):
    return [json.loads(line) for line in (CASES / name).read_text().splitlines()]


@pytest.mark.parametrize(("old", "new"), [("other_a.csv", "other_b.csv"), ("samples_piqa.jsonl", "samples_arc.jsonl")])
def test_other_texts_under_the_same_ids_are_refused_and_the_flag_that_is_named_pairs_them(cli, old, new):
    name = f"test{Path(old).suffix}"
    assert cli("check", shutil.copy(CASES / old, name), "--baseline", "base.json", "--update").status == 0
    shutil.copy(CASES / new, name)
    for command in (["compare", CASES / old, name], ["check", name, "--baseline", CASES / old]):
        assert cli(*command).refused("texts", "--columns text=")
        assert cli(*command, "--columns", "text=").status in (0, 1)
    assert cli("check", name, "--baseline", "base.json").refused("texts")


def test_only_the_rows_whose_texts_differ_are_left_over():
    old = pd.read_csv(CASES / "other_a.csv")
    new = old.assign(text=old.text.mask(old.id < 5, old.text + " again"), id=old.id[::-1].to_numpy())
    comparison = spscore.compare(old, new)
    assert (comparison.rows, comparison.flips.fixed, comparison.flips.broken) == (55, 0, 0)


def test_rows_that_share_a_text_are_paired_by_their_ids():
    table = pd.read_csv(CASES / "other_a.csv").assign(text=[f"question {number // 3}" for number in range(60)])
    assert spscore.compare(table, table[::-1]).flipped.num_rows == 0


def test_a_column_of_another_name_can_be_named_as_the_text(cli):
    for side in "ab":
        pd.read_csv(CASES / f"other_{side}.csv").rename(columns={"text": "post"}).to_csv(f"{side}.csv", index=False)
    assert cli("compare", "a.csv", "b.csv", "--columns", "text=post").refused("texts", "post")
    assert cli("compare", "a.csv", "b.csv", "--columns", "text=nothing").refused("nothing")


@pytest.mark.parametrize("unit", [None, "entity"])
def test_tagged_sentences_without_ids_are_paired_by_their_tokens(unit):
    old, shuffled = json_rows("tag_noid_a.jsonl"), json_rows("tag_noid_b.jsonl")
    assert spscore.compare(old, shuffled, unit=unit).flipped.num_rows == 0
    spscore.check(old, baseline="base.json", update=True, unit=unit)
    assert spscore.check(shuffled, baseline="base.json", unit=unit)
    others = [row | {"tokens": [word[::-1] + "x" for word in row["tokens"]]} for row in old]
    for baseline in ("base.json", old):
        with pytest.raises(spscore.InputError, match="texts"):
            spscore.check(others, baseline=baseline, unit=unit)


@pytest.mark.parametrize("unit", [None, "entity"])
@pytest.mark.parametrize("has_ids", [False, True])
def test_a_baseline_that_was_written_without_the_texts_still_pairs_with_its_file(unit, has_ids):
    rows = [row | ({"id": f"s{n}"} if has_ids else {}) for n, row in enumerate(json_rows("tag_noid_a.jsonl"))]
    spscore.check(rows, baseline="base.json", update=True, unit=unit, columns=BY_ID)
    verdict = spscore.check(rows, baseline="base.json", unit=unit)
    assert (verdict.outcome, verdict.comparisons[0].se) == ("passed", pytest.approx(0))
    assert spscore.check(rows, baseline="base.json", update=True, unit=unit).changes[0].lost_rows == 0


def test_a_baseline_that_calls_the_hashes_of_a_logs_questions_ids_pairs_only_with_those_questions(cli):
    spscore.check(shutil.copy(CASES / "samples_piqa.jsonl", "log.jsonl"), baseline="base.json", update=True)
    stored = json.loads(Path("base.json").read_text())
    stored["sets"][0] |= {"paired_by": "id", "identities": None}
    Path("base.json").write_text(json.dumps(stored))
    assert spscore.check("log.jsonl", baseline="base.json")
    assert cli("check", shutil.copy(CASES / "samples_arc.jsonl", "log.jsonl"), "--baseline", "base.json").status == 2


def test_a_table_and_a_dump_are_paired_by_their_texts(bundle, rows):
    dump = spscore.score(rows, model=bundle, keep="premise,hypothesis")
    table = dump.table.to_pandas()[["id", "premise", "hypothesis", "label", "prediction", "conf_maxprob"]]
    first_only = table.drop(columns="hypothesis").rename(columns={"premise": "text"})
    assert [spscore.compare(dump, one[::-1]).rows for one in (table, first_only)] == [300, 300]
    for other in (table.assign(hypothesis=table.hypothesis + " no"), first_only.assign(text=first_only.text + " no")):
        with pytest.raises(spscore.InputError, match="texts"):
            spscore.compare(dump, other)


def test_spscores_own_tables_are_paired_by_the_hashes_that_they_hold(bundle, rows):
    others = [row | {"hypothesis": row["hypothesis"] + " man"} for row in rows[:40]]
    for name, examples in (("a.csv", rows[:40]), ("b.csv", rows[39::-1]), ("c.csv", others)):
        spscore.score(examples, model=bundle, out=name)
    assert spscore.compare("a.csv", "b.csv").rows == 40
    with pytest.raises(spscore.InputError, match="texts"):
        spscore.compare("a.csv", "c.csv")


def test_copies_in_a_table_are_one_piece_of_evidence(cli):
    assert cli("calibrate", CASES / "copies_table.csv", "--target-risk", 0.05).status == 1
    assert spscore.calibrate(CASES / "copies_table.csv", target_coverage=1).thresholds[0].groups == 40
    assert not spscore.calibrate([{"text": "one text", "confidence": 0.9, "correct": True}] * 400, target_risk=0.05)


@pytest.mark.parametrize(
    "cells",
    [{"tokens": 17}, {"comment": ""}, {"input": "Classify this."}, {"text": ["a", "b"] * 30, "group": range(60)}],
)
def test_counts_blank_remarks_an_instruction_and_a_table_with_groups_of_its_own_are_not_grouped_by_text(cells):
    table = pd.read_csv(CASES / "other_a.csv").drop(columns="text").assign(**cells)
    assert spscore.compare(table, table).groups == 60


def answers(lost=(), **columns):
    """Return a log of 40 questions without the `lost` ones. The first ten answers are wrong."""
    texts = columns or {"question": "What is city {}?"}
    return [
        {"id": f"q{n}", "prediction": "Oslo" if n < 10 else "Lima", "logprobs": [-0.01 * (1 + n * 7 % 40)]}
        | {name: text.format(n) for name, text in texts.items()}
        for n in range(40)
        if n not in lost
    ]


GOLD = [{"id": f"q{n}", "answer": "Lima"} for n in range(40)]
LOST = [*range(3), *range(31, 40)]


@pytest.mark.parametrize("gold", [GOLD, [row | {"question": f"Worded otherwise: {row['id']}"} for row in GOLD]])
def test_lost_requests_are_paired_as_wrong_answers(gold):
    comparison = spscore.compare(answers(), answers(LOST), gold=gold)
    assert (comparison.rows, comparison.flips.broken) == (40, 9)
    assert comparison.accuracy.change == pytest.approx(21 / 40 - 30 / 40)
    spscore.check(answers(), baseline="base.json", update=True, gold=gold)
    for baseline in ("base.json", answers()):
        verdict = spscore.check(answers(LOST), baseline=baseline, gold=gold)
        assert (verdict.outcome, verdict.comparisons[0].rows) == ("failed", 40)


def test_requests_that_the_baseline_lost_are_paired_too():
    comparison = spscore.compare(answers(LOST), answers([2, 20]), gold=GOLD)
    assert (comparison.rows, comparison.flips.fixed, comparison.flips.broken) == (40, 9, 1)
    spscore.check(answers(LOST), baseline="base.json", update=True, gold=GOLD)
    assert spscore.check(answers([2, 20]), baseline="base.json", gold=GOLD).comparisons[0].rows == 40


def test_a_log_that_lost_most_requests_pairs_only_with_its_own_questions():
    options = {"gold": GOLD, "columns": {"absent": "unanswered"}}
    spscore.check(answers(), baseline="base.json", update=True, **options)
    for baseline in ("base.json", answers()):
        assert spscore.check(answers(range(15, 40)), baseline=baseline, **options).comparisons[0].rows == 40
        with pytest.raises(spscore.InputError, match="texts"):
            spscore.check(answers(range(15, 40), question="Who is {}?"), baseline=baseline, **options)


@pytest.mark.parametrize(
    "cells",
    [
        {"review": ["yes", "no"] * 30},
        {"message": ["ok", "retried", "timed out", "E1", "E2", "E3"] * 10},
        {"question": ["Which animal is shown?", "What is this?"] * 30},
    ],
)
def test_a_few_codes_or_templates_are_texts_only_if_named_or_if_their_rows_are_copies(cells):
    table = pd.read_csv(CASES / "other_a.csv").drop(columns="text").assign(**cells)
    [(name, values)] = cells.items()
    assert spscore.compare(table, table).groups == 60
    assert spscore.compare(table, table, columns={"text": name}).groups == len(set(values))
    copies = table.assign(confidence=table.groupby(name).confidence.transform("first") + table.id * 1e-7)
    assert spscore.compare(copies, copies).groups == len(set(values))


@pytest.mark.parametrize("name", ["sequence", "prompt"])
def test_copies_of_a_pipelines_or_a_logs_input_are_one_piece_of_evidence(name):
    table = pd.read_csv(CASES / "copies_table.csv").rename(columns={"text": name})
    assert spscore.calibrate(table, target_coverage=1).thresholds[0].groups == 40


@pytest.mark.parametrize("name", ["prompt", "input"])
def test_two_prompts_are_paired_by_their_question_or_else_refused_with_the_flag_that_pairs_by_id(name):
    prompts = [{name: "Be brief: city {}"}, {name: "Think first: city {}"}]
    assert spscore.compare(*(answers(question="City {}?", **one) for one in prompts), gold=GOLD).rows == 40
    logs = [answers(**one) for one in prompts]
    with pytest.raises(spscore.InputError, match="--columns text="):
        spscore.compare(*logs, gold=GOLD)
    assert spscore.compare(*logs, gold=GOLD, columns=BY_ID).rows == 40


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_an_empty_text_in_a_table_goes_to_review_also_when_the_output_is_read_again(suffix):
    texts = ["", " ", None, *(f"ticket number {n}" for n in range(7))]
    rows = [{"text": text, "confidence": 0.99, "correct": True} for text in texts]
    spscore.eval(rows, out=f"rows{suffix}")
    for source in (rows, f"rows{suffix}"):
        spscore.eval(source, threshold=0.9, out="decided.csv")
        assert pd.read_csv("decided.csv").abstain.tolist() == [True] * 3 + [False] * 7


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_logs_model_is_written_with_its_rows_so_another_models_rule_is_refused(cli, suffix):
    for name, model in (("own", "@cf/own"), ("other", "other")):
        log = [
            {"id": row["id"], "model": model, "done": True, "done_reason": "stop"}
            | {"message": {"role": "assistant", "content": row["prediction"]}}
            | {"logprobs": [{"token": row["prediction"], "logprob": row["logprobs"][0]}]}
            for row in answers()
        ]
        spscore.eval(log, gold=GOLD, out=name + suffix)
        Path(f"{name}.json").write_text(cli("calibrate", name + suffix, "--target-coverage", 1, "--json").out)
    assert cli("eval", f"own{suffix}", "--threshold", "own.json").status == 0
    assert cli("eval", f"own{suffix}", "--threshold", "other.json").refused("@cf/own", "other")
    assert cli("eval", f"own{suffix}", "--threshold", "other.json", "--columns", "model=").status == 0


def test_every_label_of_an_empty_text_goes_to_review():
    rows = [{"text": text, "p_a": 0.99, "p_b": 0.98, "labels": ["a", "b"]} for text in ("", "one ticket", "another")]
    assert spscore.eval(rows, threshold=0.9, unit="label").table["abstain"].to_pylist() == [True] * 2 + [False] * 4

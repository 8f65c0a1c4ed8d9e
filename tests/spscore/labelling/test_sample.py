"""`sample`, and `calibrate` on the sheet that comes back."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import spscore
from tests.spscore.labelling.people import fill, is_wrong, labelled, pool, read, save, shuffled

TABLE, TRUTH = pool()
SHEETS = Path(__file__).parents[2] / "fixtures" / "v1" / "sheets"


def draw(table=TABLE, **options):
    return spscore.sample(table, **{"budget": 300, "target_risk": 0.03, "out": "sheet.xlsx", **options})


def calibrate(gold="sheet.xlsx", table=TABLE, **options):
    return spscore.calibrate(table, gold=gold, **(options or {"target_risk": 0.03}))


def test_the_sheet_hides_the_prediction_and_offers_the_labels(cli):
    TABLE.assign(runner_up_1="tech", p_correct=0.5).to_csv("pool.csv", index=False)
    run = cli(
        "sample", "pool.csv", "--budget", 300, "--target-risk", 0.03, "--seed", 0, "--out", "sheet.xlsx", "--json"
    )
    rows, book = read("sheet.xlsx"), openpyxl.load_workbook("sheet.xlsx")
    assert list(rows[0]) == ["id", "text", "label", "spscore_draw"]
    assert [row["id"] for row in rows] == json.loads(run.out)["ids"]
    assert len({row["id"] for row in rows}) == 300
    assert {row["label"] for row in rows} == {None}
    (rule,) = book.active.data_validations.dataValidation
    assert (rule.type, str(rule.sqref), rule.formula1) == ("list", "C2:C301", "choices!$A$1:$A$4")
    assert {(cell.value, cell.data_type) for cell in book["choices"]["A"]} == {
        (label, "s") for label in ("billing", "tech", "=other", "-")
    }


def test_the_draw_depends_on_the_seed_and_the_target_but_not_on_the_order_of_the_rows():
    def confident_share(drawn):
        return (TABLE.set_index("id").confidence[list(drawn.ids)] > 0.4).mean()

    first = draw()
    assert draw(TABLE[::-1]).ids == first.ids != draw(seed=1).ids
    assert confident_share(first) > 0.8 > 0.7 > confident_share(draw(target_risk=None))


def test_the_coverage_the_profile_and_the_accuracy_describe_the_pool_and_not_the_sheet():
    draw()
    done = calibrate(fill("sheet.xlsx", TRUTH))
    answered, wrong = TABLE.confidence >= done.threshold, is_wrong(TABLE, TRUTH)
    assert (done.labelled, done.thresholds[0].rows) == (300, 2000)
    assert done.thresholds[0].coverage == answered.mean() > 0.4
    assert wrong[answered].mean() < 0.03
    assert np.median(done.profile.quantiles) == pytest.approx(TABLE.confidence.median(), abs=0.01)
    result = spscore.eval(TABLE, gold="sheet.xlsx")
    assert result.accuracy_interval[0] < 1 - wrong.mean() < result.accuracy_interval[1] < 1 - done.mistakes / 300


@pytest.mark.parametrize(
    "target",
    [{"target_coverage": 0.5}, {"cost_wrong": 10, "cost_review": 1}, {"target_risk": 0.1, "per": "prediction"}],
)
def test_every_kind_of_target_gives_the_pools_coverage(target):
    draw()
    done = calibrate(fill("sheet.xlsx", TRUTH), **target)
    assert spscore.eval(TABLE, threshold=done).answered.coverage == pytest.approx(done.thresholds[0].coverage)


@pytest.mark.parametrize("out", ["sheet.xlsx", "sheet.csv"])
def test_a_sheet_that_was_sorted_and_saved_as_a_spreadsheet_would_gives_the_same_threshold(out):
    draw(out="clean.xlsx")
    clean = calibrate(fill("clean.xlsx", TRUTH))
    draw(out=out)
    rows = pd.read_csv(out, dtype=str) if out.endswith("csv") else pd.DataFrame(read(out))
    rows = rows.assign(label=rows.id.map(TRUTH).str.upper(), id=rows.id.astype(int), note="").sort_values("text")
    rows.rename(columns=str.title).to_csv("saved.csv", sep=";", index=False, encoding="utf-8-sig")
    assert calibrate("saved.csv").threshold == calibrate(rows).threshold == clean.threshold


def test_a_blank_or_deleted_row_is_named_and_counts_as_a_mistake_unless_it_is_marked(warned):
    draw()
    rows, confidence = labelled("sheet.xlsx", TRUTH), TABLE.set_index("id").confidence
    skipped = [row["id"] for row in rows[:200] if confidence[row["id"]] > 0.7][:8]

    def with_skipped(label):
        kept = [row for row in rows if row["id"] != skipped[0] or label]
        return save("sheet.xlsx", [row | {"label": label} if row["id"] in skipped else row for row in kept])

    done = calibrate(with_skipped(None))
    assert (done.met, sorted(done.labelling.blank)) == (False, sorted(skipped))
    assert warned("8 rows", min(skipped))
    assert calibrate(with_skipped("-")).met


def test_a_sheet_that_was_labelled_from_the_top_is_a_smaller_draw_and_any_other_part_is_refused():
    draw(budget=600, target_risk=0.015)
    rows = labelled("sheet.xlsx", TRUTH)
    done = calibrate(save("top.xlsx", rows[:400] + [row | {"label": None} for row in rows[400:]]))
    assert (done.met, done.labelled, done.labelling.unreached) == (True, 400, 200)
    with pytest.raises(spscore.InputError, match="last 200 rows"):
        draw(gold="top.xlsx", out="more.xlsx")
    with pytest.raises(spscore.InputError, match="200 have no label"):
        calibrate(save("some.xlsx", shuffled(rows)[:400]))


def test_a_second_round_adds_other_rows_and_never_lowers_the_coverage():
    first = draw()
    once = calibrate(fill("sheet.xlsx", TRUTH))
    second = draw(gold="sheet.xlsx", out="more.xlsx", budget=200, seed=5)
    assert (second.round, len({*first.ids, *second.ids})) == (2, 500)
    twice = calibrate([fill("more.xlsx", TRUTH), "sheet.xlsx"])
    assert twice.labelled == 500
    assert twice.threshold <= once.threshold
    with pytest.raises(spscore.InputError, match="round 1"):
        calibrate("more.xlsx")
    draw(seed=1, out="apart.xlsx")
    with pytest.raises(spscore.InputError, match=r"apart\.xlsx"):
        calibrate(["sheet.xlsx", fill("apart.xlsx", TRUTH)])


def test_a_labelled_sheet_is_never_overwritten(cli):
    TABLE.to_csv("pool.csv", index=False)
    for out in ("sheet.xlsx", "sheet.csv") * 2:
        assert cli("sample", "pool.csv", "--out", out).status == 0
    fill("sheet.xlsx", TRUTH)
    Path("sheet.csv").write_bytes(Path("sheet.csv").read_bytes().replace(b',"",', b',"tech",', 1))
    for command in (
        "sample pool.csv --out sheet.xlsx",
        "sample pool.csv --out sheet.csv",
        "eval pool.csv --out sheet.xlsx",
    ):
        before = Path(out := command.split()[-1]).read_bytes()
        assert cli(*command.split(), "--force").refused(out, "labels")
        assert Path(out).read_bytes() == before


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"id": "nobody"}, ["row", "nobody"]),
        ({"id": "1.23457E+17"}, ["row", "number"]),
        ({"spscore_draw": "v1 sample seed=1"}, ["row", "spscore_draw"]),
        ({"spscore_draw": "v2 sample"}, ["version 2"]),
    ],
)
def test_a_damaged_row_is_named(cli, change, words):
    TABLE.to_csv("pool.csv", index=False)
    draw("pool.csv", budget=20)
    first, *rest = labelled("sheet.xlsx", TRUTH)
    save("sheet.xlsx", [first | change, *rest])
    assert cli("eval", "pool.csv", "--gold", "sheet.xlsx").refused("sheet.xlsx", *words)


def test_a_sheet_is_refused_for_another_pool_with_the_same_ids_and_where_ids_repeat():
    for columns in (list(TABLE), ["id", "prediction", "confidence"]):
        draw(TABLE[columns], out=(out := f"{len(columns)}.xlsx"))
        with pytest.raises(spscore.InputError, match="was not drawn from"):
            calibrate(fill(out, TRUTH), pool(seed=1)[0][columns])
    with pytest.raises(spscore.InputError, match='"same"'):
        draw(TABLE.assign(id="same"))


def test_a_sample_whose_record_was_deleted_does_not_pass_for_a_random_one():
    draw()
    rows = pd.DataFrame(labelled("sheet.xlsx", TRUTH))[["id", "label"]]
    assert spscore.eval(TABLE, gold=rows).accuracy is None
    with pytest.raises(spscore.InputError, match="spscore sample"):
        calibrate(rows)


def test_two_models_are_compared_on_the_same_plain_random_rows():
    draw()
    fill("sheet.xlsx", TRUTH)
    perfect = TABLE.assign(prediction=TABLE.id.map(TRUTH), confidence=1 - TABLE.confidence)
    compared = spscore.compare(perfect, TABLE, gold="sheet.xlsx")
    assert compared.labelled == spscore.eval(TABLE, gold="sheet.xlsx").labelling.even < 150
    assert (compared.accuracy.a, compared.accuracy.b < 1) == (1, True)


def test_stored_sheets_still_find_their_rows():
    """Every row is labelled `a`, so the mistakes are the rows that predict `b`."""
    table = pd.read_csv(SHEETS / "pool.csv", index_col="id")
    for name, drawn in (("sample.csv", 60), ("review.csv", 140)):
        result = spscore.eval(SHEETS / "pool.csv", gold=SHEETS / name, threshold=0.25)
        assert (result.labelling.drawn, result.labelled, result.labelling.blank) == (drawn, drawn, ())
    audited = pd.read_csv(SHEETS / "review.csv").query("decision == 'audit'").id
    assert result.answered.risk == (table.prediction[audited] == "b").mean() > 0


def test_two_pools_are_joined_only_if_both_were_drawn_from():
    other, truth = pool(900, seed=3)
    TABLE.to_csv("a.csv", index=False)
    other.assign(label=other.id.map(truth)).to_csv("b.csv", index=False)
    draw("a.csv")
    with pytest.raises(spscore.InputError, match=r"b\.csv"):
        calibrate(fill("sheet.xlsx", TRUTH), ["a.csv", "b.csv"])
    draw("b.csv", budget=100, out="b.xlsx")
    done = calibrate(["sheet.xlsx", fill("b.xlsx", truth)], ["a.csv", "b.csv"])
    assert (done.labelling.drawn, done.thresholds[0].rows) == (400, 2900)

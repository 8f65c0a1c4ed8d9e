import json
import re
import shlex
from pathlib import Path

import pytest

import spscore
from tests import tiny

pytestmark = pytest.mark.usefixtures("small_forests")


def column(result, method="calib_c"):
    return result.table[f"conf_{method}"].to_pylist()


@pytest.mark.usefixtures("own_bundle")
def test_a_calibrator_is_the_same_from_the_bundle_a_file_or_a_dump(data, heldout):
    dump, heldout_dump = spscore.score(data).out, spscore.score(heldout).out
    from_file = spscore.score(data, method="calib_c", heldout=heldout, out="other.parquet")
    spscore.calibrate(heldout_dump, method="calib_c")
    from_bundle = spscore.score(data, method="calib_c", out="other.parquet")
    assert [result.methods["calib_c"].fit for result in (from_file, from_bundle)] == ["heldout", "bundle"]
    assert column(from_bundle) == column(from_file)
    assert column(spscore.eval(dump, method="calib_c", heldout=heldout_dump)) == column(from_file)
    assert column(spscore.eval(dump, method="calib_c")) == column(from_file)


@pytest.mark.usefixtures("own_bundle")
def test_a_held_out_calibrator_never_sees_the_labels_that_it_is_judged_on(rows, heldout):
    relabelled = [row | {"label": "neutral"} for row in rows]
    first, second = (spscore.score(part, method="calib_r", heldout=heldout) for part in (rows, relabelled))
    assert column(first, "calib_r") == column(second, "calib_r")


@pytest.mark.usefixtures("own_bundle")
def test_every_output_says_cross_fitted_and_a_small_file_warns(cli, data):
    run = cli("score", data, "--method", "calib_c")
    assert re.search("calib_c.*cross-fitted", run.out)
    assert run.warned("calib_c", "2,000", "--heldout")
    evaluated = json.loads(cli("eval", "artifacts/test.parquet", "--json").out)
    assert evaluated["methods"]["calib_c"]["fit"] == "cross-fitted"
    assert "calib_c:cross-fitted" in evaluated["signature"]


@pytest.mark.usefixtures("own_bundle")
def test_unlabelled_rows_need_a_calibrator_and_the_error_says_how_to_get_one(cli, heldout):
    unlabelled = tiny.write_jsonl(Path("new.jsonl"), tiny.pairs(5, seed=7))
    assert cli("score", unlabelled, "--method", "calib_c").refused("spscore calibrate")
    assert cli("calibrate", heldout, "--method", "calib_c").status == 0
    scored = json.loads(cli("score", unlabelled, "--method", "calib_c", "--json").out)
    assert (scored["rows"], scored["labelled"], scored["methods"]["calib_c"]["auc"]) == (5, 0, None)


@pytest.mark.usefixtures("own_bundle")
def test_scoring_the_rows_that_a_calibrator_was_fitted_on_warns(rows, heldout_rows, warned):
    spscore.calibrate(heldout_rows, method="calib_c")
    spscore.score(rows, method="calib_c")
    assert not warned("calib_c")
    spscore.score(rows + heldout_rows[:4], method="calib_c")
    assert warned("calib_c", " 4 ", "304")


@pytest.mark.usefixtures("own_bundle")
@pytest.mark.parametrize(
    ("change", "words", "refuses_calib_c"),
    [
        ({"max_length": 40}, "96.*--max-length=40", True),
        ({"predict": "ensemble"}, "plain.*--predict=ensemble", True),
        ({"samples": 4}, r"\b3\b.*--samples=4", False),
        ({"seed": 1}, r"\b0\b.*--seed=1", False),
    ],
)
def test_a_calibrator_is_refused_under_other_settings_that_bear_on_it(rows, change, words, refuses_calib_c):
    spscore.calibrate(rows, method="calib_c,calib_mcd", samples=3)
    for method in ["calib_mcd", "calib_c"][: 1 + refuses_calib_c]:
        with pytest.raises(spscore.InputError, match=f"(?s){method}.*{words}"):
            spscore.score(rows[:5], method=method, **{"samples": 3} | change)
    if not refuses_calib_c:
        assert spscore.score(rows[:5], method="calib_c", **change).methods["calib_c"].fit == "bundle"


@pytest.mark.usefixtures("fp32_only")
def test_exporting_again_keeps_calibrators_and_refuses_them_for_another_model(checkpoint, own_bundle, rows, warned):
    spscore.calibrate(rows, method="calib_c")
    (own_bundle / "notes.txt").write_text("mine")
    spscore.export(checkpoint)
    assert spscore.score(rows, method="calib_c").methods["calib_c"].fit == "bundle"
    assert not warned("spscore calibrate")
    spscore.export(tiny.checkpoint(Path("other"), seed=1), force=True)
    assert warned("calib_c", "spscore calibrate")
    assert (own_bundle / "notes.txt").read_text() == "mine"
    with pytest.raises(spscore.InputError, match=r"(?s)hash.*spscore calibrate HELDOUT --method calib_c"):
        spscore.score(rows, method="calib_c")


def test_exporting_again_names_only_the_calibrators_whose_graphs_changed(checkpoint, own_bundle, rows, warned):
    spscore.calibrate(rows, method="calib_c", target_coverage=0.5)
    spscore.calibrate(rows, method="calib_r", precision="fp16")
    # As if an earlier release had written other fp16 graphs.
    path = own_bundle / "calibrators" / "calib_r.json"
    record = json.loads(path.read_text())
    record["conditions"]["model_hash"] = "0" * 64
    path.write_text(json.dumps(record))
    spscore.export(checkpoint)
    assert warned("calib_r", "spscore calibrate")
    assert not warned("calib_c", "spscore calibrate")
    assert not warned("threshold", "spscore calibrate")
    assert spscore.score(rows).answered.method == "calib_c"


def test_a_calibrator_and_a_threshold_record_what_fast_resolved_to(own_bundle, rows):
    spscore.calibrate(rows, method="calib_c", target_coverage=0.5, precision="fast", device="cpu")
    for record in ("threshold.json", "calibrators/calib_c.json"):
        assert json.loads((own_bundle / record).read_text())["conditions"]["precision"] == "int8"
    results = [spscore.score(rows, precision=name, device="cpu") for name in ("fast", "int8", None)]
    assert results[0].answered == results[1].answered == results[2].answered is not None
    with pytest.raises(spscore.InputError, match=r"int8.*fp32"):
        spscore.score(rows, precision="fp32")


@pytest.mark.usefixtures("own_bundle")
def test_a_held_out_dump_from_other_settings_is_refused(cli, data, heldout):
    dump, other = spscore.score(data).out, spscore.score(heldout, max_length=20).out
    assert cli("eval", dump, "--method", "calib_c", "--heldout", other).refused("length", "20", "96")
    assert cli("calibrate", other, "--method", "calib_c", "--max-length", 96).refused("--max-length=20", "96")


@pytest.mark.usefixtures("own_bundle")
def test_eval_gives_scores_numbers_and_where_it_lacks_a_signal_a_command_that_records_it(cli, data):
    scored = spscore.score(data, method="mcd_lite,calib_c", seed=3, limit=60, out="mine.parquet")
    first = scored.table.to_pydict()
    assert spscore.eval(scored.out).methods == scored.methods
    refusal = cli("eval", scored.out, "--method", "mcd")
    assert refusal.refused("mcd", "30", "10")
    assert cli(*shlex.split(refusal.err.rpartition("spscore ")[2])).status == 0
    # Thirty passes share other batches than ten, which moves the last bits.
    again = spscore.eval(scored.out).table
    for column in ("conf_maxprob", "conf_mcd_lite", "conf_calib_c"):
        assert again[column].to_pylist() == pytest.approx(first[column], abs=1e-6)
    assert spscore.eval(scored.out, method="mcd").methods["mcd"].auc > 0


@pytest.mark.usefixtures("own_bundle")
def test_what_was_learnt_from_two_way_labels_is_not_applied_to_three_way_rows(rows):
    two_way = [row | {"label": row["label"].replace("neutral", "non-entailment")} for row in rows]
    with pytest.raises(spscore.InputError, match="two-way"):
        spscore.calibrate(two_way, method="calib_c")
    with pytest.raises(spscore.InputError, match="two-way"):
        spscore.score(rows[:5], method="calib_c", heldout=two_way)


@pytest.mark.usefixtures("own_bundle")
def test_the_signature_tells_calibrators_apart(rows):
    first, second = (spscore.score(rows[:3], method="calib_c", heldout=part) for part in (rows[3:99], rows[99:]))
    assert first.signature != second.signature


@pytest.mark.usefixtures("own_bundle")
def test_rows_of_one_group_are_refused_for_cross_fitting_before_the_model_runs(rows, batches):
    with pytest.raises(spscore.InputError, match=r"(?s)text.*spscore calibrate"):
        spscore.score([row | {"premise": "a cat"} for row in rows], method="calib_c")
    assert batches.plain == []

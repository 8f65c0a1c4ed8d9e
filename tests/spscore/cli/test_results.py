"""What `score` and `eval` print: the opening sentence, the rows without labels, and the next command."""

import io
import math
import pickle
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spscore
from spscore.store import dump_stream
from tests import tiny

FIXTURES = Path(__file__).parents[2] / "fixtures"


def scores(rows, seed=0, digits=9):
    """A calibrated model's scores, of which about a fifth are wrong."""
    generator = np.random.default_rng(seed)
    confidence = (1 - 0.6 * generator.random(rows) ** 2).round(digits)
    return pd.DataFrame({"id": range(rows), "confidence": confidence, "correct": generator.random(rows) < confidence})


def saved(frame, name="scores.csv"):
    frame.to_csv(name, index=False)
    return name


def sentence(frame, **options):
    return spscore.eval(frame, **options).to_text().splitlines()[0]


def commands(done):
    return [shlex.split(line)[1:] for line in done.out.splitlines() if line.startswith("  spscore ")]


def follow(cli, done):
    """Run the commands that were printed, and return the last one's run."""
    assert commands(done), done.out
    runs = [cli(*command) for command in commands(done)]
    assert [run.status for run in runs] == [0] * len(runs), runs
    return runs[-1]


@pytest.mark.parametrize("digits", [1, 2, 9])
def test_the_bound_in_the_sentence_holds_however_its_share_is_rounded_and_its_ties_are_ordered(digits):
    for seed in range(12):
        frame = scores(101 + 37 * seed, seed, digits)
        said = sentence(frame)
        assert float(re.search(r"wrong on ([\d.]+)%", said)[1]) == pytest.approx(100 * (~frame.correct).mean(), abs=0.5)
        if bound := re.search(r"(?:at most ([\d.]+)%|none) of the (\d+)%", said):
            worst_first = ~frame.sort_values(["confidence", "correct"], ascending=[False, True]).correct
            for rounded in (math.floor, math.ceil):
                surest = worst_first[: rounded(int(bound[2]) * len(frame) / 100)]
                assert 100 * surest.mean() <= float(bound[1] or 0) + 1e-9
        assert bound or seed < 2


@pytest.mark.parametrize(
    ("correct", "confidence", "said"),
    [
        ([1] * 200, range(200), "wrong on none of the rows."),
        ([0] * 200, range(200), "wrong on all of the rows."),
        ([0] + [1] * 999, range(1000), "wrong on 0.1% of the rows, and on none of the 99% "),
        ([0] * 999 + [1], range(1000), "wrong on 99.9% of the rows"),
        ([0, 1] * 100, [1] * 200, "50% of the rows, and it is equally sure of all"),
        ([0, 1, 0, 1, 1], range(5), "wrong on 2 of the 5 rows, and on none of the 2 "),
        ([1], [1], "right on the one"),
        ([0, 1], range(2), "wrong on 1 of the 2 rows, and right on the one that it is surest of."),
        ([1, 0, 1, 0], [0, 1, 1, 2], "wrong on 2 of the 4 rows, and wrong on the one that it is surest of."),
        ([0.5] * 100 + [1.0] * 100, [0] * 100 + [1] * 100, "grade of 75% on the rows, and of 100% on the 50% "),
    ],
)
def test_the_sentence_is_right_at_the_extremes(correct, confidence, said):
    assert said in sentence({"correct": correct, "confidence": [0.5 + one / 4000 for one in confidence]})


def test_with_a_threshold_the_sentence_is_of_the_answered_rows():
    frame = scores(60)
    answered = frame[frame.confidence >= 0.8]
    assert f"on {(~answered.correct).sum()} of the {len(answered)} that it answers" in sentence(frame, threshold=0.8)


def test_labels_on_a_part_of_the_rows_do_not_pass_for_the_whole_file():
    frame = scores(600).astype({"correct": object})
    at_random = spscore.eval(frame.assign(correct=frame.correct.where(frame.id < 200))).to_text()
    assert "of the 200 labelled rows" in at_random
    assert "the other 400 rows" in at_random
    chosen = spscore.eval(frame.assign(correct=frame.correct.where(frame.confidence < 0.7))).to_text()
    assert "wrong on" not in chosen
    assert "chosen part" in chosen


def test_other_measures_wait_for_verbose_unless_a_flag_asks_for_them(cli):
    file, further = saved(scores(200)), ("AUROC", "coverage at risk", "risk at coverage", "signature")

    def shown(*flags):
        return [name for name in further if name in cli("eval", file, *flags).out]

    assert shown() == []
    assert shown("--verbose") == list(further)
    assert shown("--at-risk", "0.01,0.02,0.05") == ["coverage at risk"]
    assert shown("--at-coverage", 0.7) == ["risk at coverage"]


def test_a_result_shows_in_python_what_the_command_prints(cli, bundle, rows):
    file = tiny.write_jsonl(Path("new.jsonl"), [{"premise": r["premise"], "hypothesis": r["hypothesis"]} for r in rows])
    result = spscore.score(file, model=bundle)
    assert cli("score", file, "--model", bundle).out.startswith(repr(result))
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert "least sure" in result._repr_html_()


def test_without_labels_the_shares_and_the_least_sure_rows_span_all_blocks(cli, monkeypatch):
    monkeypatch.setattr(dump_stream, "BLOCK_ROWS", 16)
    frame = scores(200).drop(columns="correct").assign(prediction=["cat", "cat", "cat", "dog"] * 50, email="a@b.org")
    out = cli("eval", saved(frame)).out
    assert "cat (75%), dog (25%)" in out
    assert re.findall(r"^(\d+) +(?:cat|dog)", out, re.MULTILINE) == list(map(str, frame.nsmallest(5, "confidence").id))
    assert "a@b.org" not in out


def test_a_least_sure_row_has_its_own_text_escaped_and_no_kept_column(cli, bundle, rows):
    new = [
        {"premise": f"n{n} \x1b[2J\n{row['premise']}", "hypothesis": row["hypothesis"], "email": "a@b.org"}
        for n, row in enumerate(rows)
    ]
    out = cli("score", tiny.write_jsonl(Path("new.jsonl"), new), "--model", bundle, "--keep", "all").out
    least = pd.read_parquet("artifacts/new.parquet").nsmallest(5, "conf_maxprob").index
    assert re.findall(r" n(\d+) \\x1b", out) == list(map(str, least))
    assert "\x1b" not in out
    assert "a@b.org" not in out


def test_the_notes_on_how_a_file_was_read_take_one_line(cli):
    (line,) = cli("eval", saved(scores(20))).err.splitlines()
    assert all(part in line for part in ("scores.csv", "comma", "confidence=confidence"))


def test_the_next_commands_lead_from_a_table_with_awkward_names_to_decisions(cli):
    file = saved(scores(600).rename(columns={"confidence": "how sure", "correct": "it's ok"}), "-my $cores.csv")
    calibrated = follow(cli, cli("eval", "--columns", "confidence=how sure,correct=it's ok", "--", file))
    (*saving, _, rule), applying = commands(calibrated)
    Path(rule).write_text(cli(*saving).out)
    assert "that it answers" in cli(*(f"./{file}" if word == "FILE" else word for word in applying)).out


def test_with_too_few_labels_for_a_promise_the_next_command_is_not_calibrate(cli):
    assert [command[0] for command in commands(cli("eval", saved(scores(30))))] == ["report"]


def test_the_next_command_sets_a_threshold_in_the_named_bundle_and_never_replaces_one(cli, bundle, heldout_rows):
    rows = heldout_rows
    model, scored = shutil.copytree(bundle, "my model"), spscore.score(rows, model=bundle).table.to_pandas()
    labels = scored.prediction.where(scored.conf_maxprob.rank(pct=True) > 0.3, scored.label)
    heldout = tiny.write_jsonl(Path("dev.jsonl"), [row | {"label": one} for row, one in zip(rows, labels, strict=True)])
    as_text = cli("score", heldout, "--model", model, "--out", "scores.csv")
    as_dump = follow(cli, as_text)
    assert commands(as_dump)[0][0] == "calibrate", as_dump.out
    follow(cli, as_dump)
    assert spscore.Predictor(model).threshold
    assert commands(cli("score", heldout, "--model", model, "--ignore-threshold"))[0][0] == "report"


def test_a_method_that_beats_maxprob_is_offered_with_its_flag_and_the_dataset_file(cli, bundle, heldout_rows):
    scored = spscore.score(heldout_rows, model=bundle).table.to_pandas()
    labels = scored.prediction.where(scored.conf_maxprob.rank(pct=True) > 0.5, scored.label)
    rows = [row | {"label": label} for row, label in zip(heldout_rows, labels, strict=True)]
    spscore.score(rows, model=bundle, method="margin", out="dev.parquet")
    table = pq.read_table("dev.parquet")
    perfect = table["correct"].cast(pa.int8()).cast(table["conf_margin"].type)
    pq.write_table(table.set_column(table.column_names.index("conf_margin"), "conf_margin", perfect), "dev.parquet")
    advice = cli("eval", "dev.parquet").out.splitlines()[-1]
    assert "--method margin" in advice
    assert "dataset file" in advice


def test_the_next_commands_lead_from_rows_without_labels_to_a_threshold(cli, bundle, heldout_rows):
    model = shutil.copytree(bundle, "my model")
    file = tiny.write_jsonl(Path("pool.jsonl"), [{"a": r["premise"], "b": r["hypothesis"]} for r in heldout_rows])
    drawn = follow(cli, cli("score", file, "--model", model, "--columns", "text=a,text2=b"))
    (sheet,) = Path("artifacts").glob("*.xlsx")
    predictions, book = pd.read_parquet("artifacts/pool.parquet").prediction, openpyxl.load_workbook(sheet)
    names, *lines = book.active.iter_rows()
    column = {cell.value: number for number, cell in enumerate(names)}
    assert {"a", "b"} <= column.keys()
    for line in lines:
        line[column["label"]].value = predictions[int(line[column["id"]].value)]
    lines[0][column["label"]].value = min(set(predictions) - {lines[0][column["label"]].value})
    book.save(sheet)
    follow(cli, drawn)
    assert spscore.Predictor(model).threshold


def test_a_table_from_standard_input_gets_no_command_that_would_wait_for_it(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(scores(600).to_csv(index=False).encode())))
    done = cli("eval", "-")
    assert (done.status, commands(done)) == (0, [])
    assert "file" in done.out.splitlines()[-1]


def test_calibrating_a_table_advises_json_only_where_it_was_not_given(cli, monkeypatch):
    file = saved(scores(600))
    assert "--json" not in cli("calibrate", file, "--target-risk", 0.1, "--json").err
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(file).read_bytes())))
    piped = cli("calibrate", "-", "--target-risk", 0.1)
    assert "--json" in piped.out
    assert [command[0] for command in commands(piped)] == ["eval"]


def test_the_sentence_is_not_about_whichever_method_did_best_on_these_rows():
    frame = scores(300)
    said = sentence(frame.assign(conf_lucky=frame.correct.astype(float)))
    assert "lucky" not in said
    assert said.startswith(sentence(frame).removesuffix("."))


def test_compare_opens_with_its_verdict_and_says_that_a_cascade_mixes_confidences(cli):
    first, joined = (FIXTURES / "v4" / "cascade" / f"{name}.parquet" for name in ("first", "joined"))
    out = cli("compare", first, joined).out
    assert "ship" in out.splitlines()[0]
    assert "two models' confidences" in out
    assert "two models' confidences" not in cli("compare", first, first).out

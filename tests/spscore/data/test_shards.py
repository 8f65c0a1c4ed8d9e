"""A folder or a glob of shards is one set."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore
from spscore.data.formats.shards import files_behind
from tests import tiny

RANDOM = np.random.default_rng(0)
CONFIDENCE = RANDOM.random(120).round(6)
FRAME = pd.DataFrame({"confidence": CONFIDENCE, "correct": RANDOM.random(120) < CONFIDENCE})
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "npz": lambda frame, path: np.savez(path, **frame),
}
ROW = "confidence,correct\n0.9,1\n"


def folder(files, name="set"):
    for file, content in files.items():
        Path(name, file).parent.mkdir(parents=True, exist_ok=True)
        Path(name, file).write_text(content)
    return name


def sharded(suffix="csv"):
    folder(
        {"_SUCCESS": "", ".part-0.crc": "x", "README.md": "x", "_temporary/part-0.csv": ROW, f"part-99.{suffix}": ""}
    )
    for number in range(12):
        WRITERS[suffix](FRAME[10 * number : 10 * number + 10], f"set/part-{number}.{suffix}")
    return "set"


@pytest.mark.parametrize("suffix", WRITERS)
def test_shards_are_measured_as_the_one_file_is(suffix):
    whole = spscore.eval(FRAME)
    for source in (sharded(suffix), "set/", "set/*", f"set/**/*.{suffix}"):
        result = spscore.eval(source)
        assert result.methods["confidence"].auc == pytest.approx(whole.methods["confidence"].auc)
        assert result.table["id"].to_pylist() == list(map(str, range(120)))
        assert result.table["conf_confidence"].to_pylist() == pytest.approx(CONFIDENCE)


def test_every_command_on_scores_takes_a_folder(cli):
    FRAME.to_csv("whole.csv", index=False)
    by_folder, by_file = (spscore.calibrate(source, target_coverage=0.5) for source in (sharded(), "whole.csv"))
    assert by_folder.threshold == by_file.threshold
    assert spscore.compare("set", "whole.csv").auc.change == 0
    assert spscore.check("set", baseline="set/part-*").passed
    assert cli("report", "set", "--out", "page.html").status == 0


def test_scoring_a_folder_or_a_glob_writes_one_dump(bundle, rows):
    rows = [{name: row[name] for name in row if name != "id"} for row in rows[:40]]
    Path("set").mkdir()
    parts = [tiny.write_jsonl(Path(f"set/test-{n}.jsonl"), rows[20 * n : 20 * n + 20]) for n in range(2)]
    whole = spscore.score(rows, model=bundle)
    spscore.score(parts, model=bundle, out="dumps/")
    results = [spscore.score(source, model=bundle) for source in ("set", "set/test-*.jsonl")]
    assert sorted(path.name for path in Path("artifacts").glob("*.parquet")) == ["set.parquet", "test.parquet"]
    for result in [*results, spscore.eval("dumps")]:
        assert result.table["id"].to_pylist() == list(map(str, range(40)))
        assert result.methods["maxprob"].auc == pytest.approx(whole.methods["maxprob"].auc)


def test_a_bad_row_is_named_by_its_shard_and_its_own_line(cli):
    folder({"a.csv": ROW + "0.8,0\n0.7,1\n", "b.csv": "confidence,correct\n", "c.csv": ROW + "high,1\n0.5,0\n"})
    assert cli("eval", "set").refused("set/c.csv, line 3")
    run = cli("eval", "set", "--skip-bad-rows", "--json", "--out", "sheet.xlsx")
    assert (json.loads(run.out)["rows"], "3 of set/c.csv" in run.err) == (5, True)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.csv": ROW, "b.csv": "score,correct\n0.9,1\n"}, ["a.csv", "b.csv", '"confidence"']),
        ({"train.csv": ROW, "test.csv": ROW}, ["splits", "set/test.csv", "set/train.csv"]),
        ({"matched-00000-of-00001.csv": ROW, "other-00000-of-00001.csv": ROW}, ["splits"]),
        ({"a.csv": ROW, "a.tsv": ROW}, ["formats"]),
        ({"x-00000-of-00003.csv": ROW, "x-00002-of-00003.csv": ROW}, ["2 shards", "3"]),
        ({"_SUCCESS": "", "README.md": "x"}, ["without data files"]),
    ],
)
def test_files_that_are_not_one_set_are_refused_with_the_cause(cli, files, words):
    assert cli("eval", folder(files)).refused(*words)


@pytest.mark.parametrize("pattern", ["{}/part-{}.csv", "data/{}-0000{}-of-00002.csv", "split={}/{}.csv"])
def test_the_hint_for_several_splits_names_each(cli, pattern):
    folder({pattern.format(split, n): ROW for split in ("test", "train") for n in range(2)})
    choices = shlex.split(cli("eval", "set").err.partition("one of:")[2])
    assert [spscore.eval(choice).rows for choice in choices] == [2, 2]


def test_a_partitions_column_comes_back():
    FRAME.to_parquet("set", partition_cols=["correct"], index=False)
    assert spscore.eval("set").accuracy == pytest.approx(FRAME["correct"].mean())


def test_a_glob_that_matches_nothing_is_refused_and_a_files_own_name_is_no_glob(cli):
    assert cli("eval", "part-*").refused("part-*", "matches")
    Path("run[1].csv").write_text(ROW)
    assert spscore.eval("run[1].csv").rows == 1


def test_the_files_behind_a_source_are_its_shards():
    folder({"a.csv": ROW, "more/b.csv": ROW, "_SUCCESS": ""})
    assert files_behind("set") == files_behind("set/*") == [Path("set/a.csv"), Path("set/more/b.csv")]


@pytest.mark.parametrize("suffix", [".jsonl", ""])
@pytest.mark.parametrize("failed", [0, 5])
def test_json_shards_whose_rows_have_other_keys_read_as_one_file_does(suffix, failed):
    rows = [{"id": f"q{n}", "prediction": "a", "answer": "ab"[n % 2], "logprobs": [-n / 10]} for n in range(6)]
    rows[failed] = {"id": "lost", "error": "timeout"}
    lines = [json.dumps(row) + "\n" for row in rows]
    Path("whole.jsonl").write_text("".join(lines))
    parts = {f"part-{n}{suffix}": "".join(part) for n, part in enumerate([lines[:1], lines[1:4], lines[4:]])}
    result = spscore.eval(folder(parts))
    assert result.left_out == {"failed": ("lost",)}
    assert result.table.to_pylist() == spscore.eval("whole.jsonl").table.to_pylist()

"""The commands that the docs show, in the order of a user's work, on every task and on tables and logs.

A case is a short script. Its answer holds each command's exit status, its JSON, and the files that it wrote.
The files have enough rows for ordinary intervals, so a table is summed up and not stored whole.
"""

import re
import shlex
import zlib
from functools import partial
from pathlib import Path

import openpyxl
import pyarrow.parquet as pq

from tests.released.commands import baseline, csv_rows, json_lines, junit
from tests.released.replay import plain, run

ZERO_SHOT = "--labels cat,dog,bird --prompt 'the {label} runs'"
FIRST_ROWS = 4


def on_stored_dumps(task, model, methods):
    """What every task's dumps allow without running the model."""
    dev, test = f"{task}/dev.parquet", f"{task}/test.parquet"
    return {
        f"measure {task}": [
            f"eval {test} --by tier --threshold 0.6",
            f"eval {test} --heldout {dev} --method {methods} --out out.jsonl",
        ],
        f"deploy {task}": [
            f"calibrate {dev} --model {model} --target-coverage 0.7 --per tier",
            f"calibrate {dev} --model {model} --cost-wrong 4 --cost-review 1 --force",
            f"calibrate {dev} --model {model} --target-risk 0.4",
            f"eval {test} --model {model} --sort confidence --out out.xlsx",
        ],
        f"gate {task}": [
            f"check {test} --baseline {task}/baseline.json",
            f"check {test} --baseline out.json --update",
            f"check {test} --baseline {test} --threshold 0.6 --fail-on-drift --heldout {dev} --junit out.xml",
        ],
    }


def with_the_model(task, model, flags="", methods="margin"):
    scoring = f"score {task}/test.jsonl --model {model} {flags} --limit 12"
    return {
        f"run {task}": [
            f"{scoring} --method {methods} --samples 3 --keep tier --out out.parquet",
            f"calibrate {task}/dev.parquet --model {model} --target-coverage 0.5",
            f"{scoring} --keep all --sort confidence --out out.xlsx",
        ]
    }


def by_unit(task, unit):
    dev, test, model = f"{task}/dev.parquet", f"{task}/test.parquet", f"{task}/bundle"
    return {
        f"measure {task} by {unit}": [
            f"eval {test} --loss f1",
            f"eval {test} --unit {unit} --by prediction --out out.csv",
            f"compare {test} {test} --unit {unit} --threshold 0.6 --threshold 0.8",
            f"check {test} --unit {unit} --baseline {test}",
        ],
        f"run {task} by {unit}": [
            f"calibrate {dev} --model {model} --unit {unit} --per prediction --target-coverage 0.8",
            f"score {task}/test.jsonl --model {model} --unit {unit} --limit 12 --out out.parquet",
        ],
    }


V1 = "../../v1/tasks"
SCRIPTS = {
    **on_stored_dumps("classes", "classes/bundle", "temperature,calib_c,mcd,bald"),
    **on_stored_dumps("zero-shot", "classes/bundle", "entropy,temperature"),
    **on_stored_dumps("tagging", "tagging/bundle", "margin,calib_c"),
    **on_stored_dumps("multi-label", "multi-label/bundle", "entropy,calib_r"),
    **on_stored_dumps("answers", f"{V1}/answers/bundle", "margin,calib_c"),
    **on_stored_dumps("choices", f"{V1}/choices/bundle", "entropy,pnorm"),
    **on_stored_dumps("generation", "generation/bundle", "mean_token,min_token,calib_c"),
    **with_the_model("classes", "classes/bundle", "--top 3", "mcd"),
    **with_the_model("zero-shot", "classes/bundle", ZERO_SHOT, "mcd"),
    **with_the_model("tagging", "tagging/bundle", methods="mcd"),
    **with_the_model("multi-label", "multi-label/bundle", methods="mcd"),
    **with_the_model("answers", f"{V1}/answers/bundle", "--top 2"),
    **with_the_model("choices", f"{V1}/choices/bundle"),
    **with_the_model("generation", "generation/bundle", methods="mean_token,consistency,mcd"),
    **by_unit("tagging", "entity"),
    **by_unit("multi-label", "label"),
    "run language models that choose": [
        f"score {file} --model {model}/bundle {flags} --limit 8 --out out.parquet"
        for model in ("generation", "encoder-decoder")
        for file, flags in (
            ("generation/choices.jsonl", "--task multiple-choice --method margin"),
            ("zero-shot/test.jsonl", "--labels cat,dog,bird --prompt 'who runs {text}'"),
        )
    ],
    "run an encoder-decoder": [
        "score generation/test.jsonl --model encoder-decoder/bundle --limit 8 --out out.parquet"
    ],
    "run a week that has drifted": [
        "calibrate classes/dev.parquet --model classes/bundle --target-coverage 0.7",
        "score classes/week.jsonl --model classes/bundle --out week.parquet",
        "check week.parquet --fail-on-drift",
    ],
    "fit on hidden states": [
        "calibrate classes/dev.parquet --model classes/bundle --method auto,mahalanobis --target-coverage 0.7",
        "eval classes/test.parquet --model classes/bundle --method auto,mahalanobis",
    ],
    "compare a worse model": [
        "compare classes/test.parquet classes/candidate.parquet --threshold 0.7 --out out.csv",
        "check classes/candidate.parquet --baseline classes/baseline.json --method maxprob --strict",
        "check classes/candidate.parquet --baseline classes/test.parquet --method maxprob --threshold 0.7",
        "report classes/test.parquet --ood classes/candidate.parquet --method maxprob --threshold 0.7 --by tier",
    ],
    "open version 2": [
        "eval ../../v2/dump.parquet --by tier --out out.csv",
        "check ../../v2/dump.parquet --max-risk 0.5 --min-coverage 0.2",
    ],
    "run version 2": ["score ../../v2/rows.jsonl --model ../../v2/bundle --limit 12 --out out.parquet"],
    "measure tables": [
        "eval tables/test.csv --method entropy,calib_c --by tier,label",
        "eval tables/test.csv --method temperature --heldout tables/dev.csv",
        "eval tables/binary.csv --columns probabilities=prob",
        "eval tables/graded.csv --threshold 0.5",
        "eval tables/label-sets.jsonl --loss f1",
        "eval tables/label-sets.jsonl --unit label",
        "eval tables/tags.jsonl",
        "eval tables/tags.jsonl --unit entity --out out.csv",
    ],
    "deploy tables": [
        "calibrate tables/graded.csv --target-risk 0.25",
        "calibrate tables/dev.csv --cost-wrong 10 --cost-review 1",
        "calibrate tables/dev.csv --target-risk 0.12 > rule.json",
        "eval tables/test.csv --threshold rule.json",
        "eval tables/test.csv --threshold tables/rule.json",
        "eval tables/week.csv --threshold rule.json --heldout tables/dev.csv --sort confidence --top 2 --out out.xlsx",
    ],
    "gate tables": [
        "check tables/test.csv --baseline tables/baseline.json",
        "check tables/new.csv --baseline tables/test.csv",
        "check tables/test.csv --threshold tables/rule.json --max-risk 0.05",
        "check tables/week.csv --threshold tables/rule.json --fail-on-drift",
        "check tables/week.csv --fail-on-drift --heldout tables/dev.csv",
        "compare tables/test.csv tables/new.csv --threshold 0.9 --threshold 0.8 --keep all --out out.jsonl",
    ],
    "measure logs": [
        "eval logs/old.jsonl --gold logs/answers.csv",
        "eval logs/table.jsonl --loss f1",
        "eval logs/samples.jsonl --method margin --by subject",
        "compare logs/old.jsonl logs/new.jsonl --gold logs/answers.csv",
        "calibrate logs/old.jsonl --gold logs/answers.csv --target-coverage 0.6 > rule.json",
        "eval logs/new.jsonl --threshold rule.json --out out.xlsx",
    ],
}


def summed_up(rows):
    """Return the first rows, and for each column the sum of its fractions and a checksum of all its other values."""

    def split(value):
        if isinstance(value, list | dict):
            return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in split(item)]
        return [value]

    columns = {}
    for name in rows[0]:
        values = split([row.get(name) for row in rows])
        fractions = [value for value in values if isinstance(value, float)]
        others = [value for value in values if not isinstance(value, float)]
        columns[name] = {"sum": float(sum(map(abs, fractions))), "checksum": zlib.crc32(repr(plain(others)).encode())}
    return {"rows": len(rows), "first": rows[:FIRST_ROWS], "columns": columns}


def sheet_rows(path):
    header, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


READERS = {
    "out.parquet": lambda path: summed_up(pq.read_table(path).to_pylist()),
    "out.jsonl": lambda path: summed_up(json_lines(path.read_text(encoding="utf-8"))),
    "out.csv": lambda path: summed_up(csv_rows(path)),
    "out.xlsx": lambda path: summed_up(sheet_rows(path)),
    "out.json": baseline,
    "out.xml": junit,
}


def replay(lines):
    steps = {}
    for line in lines:
        command, _, redirected = line.partition(" > ")
        on_cpu = ["--device", "cpu"] if command.startswith(("score", "calibrate")) and "--model" in command else []
        status, out = run(*shlex.split(command), *on_cpu, "--json")
        assert status in (0, 1), line
        if redirected:
            Path(redirected).write_text(out, encoding="utf-8")
        # A signature names each calibrator by a hash, and a newly fitted one's last bits differ between CPUs.
        steps[line] = {"status": status, "printed": json_lines(re.sub(r":(heldout|bundle)-\w{8}", r":\1", out))}
        for path in filter(Path.exists, map(Path, READERS)):
            steps[line][path.name] = READERS[path.name](path)
            path.unlink()
    return steps


CASES = {name: partial(replay, lines) for name, lines in SCRIPTS.items()}

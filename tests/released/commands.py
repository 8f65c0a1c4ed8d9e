"""Released commands on the version 1 fixtures: their exit statuses, their JSON, and the files that they write."""

import csv
import io
import json
import shlex
from functools import partial
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from tests.released.replay import dump_file, run

SCORE = "score rows.jsonl --device cpu --out out.parquet --json"
SCORE_FILE = "score --device cpu --out out.parquet --json"
ANSWERS, CHOICES, TOPICS = (
    f"{SCORE_FILE} tasks/{task}/rows.jsonl --model tasks/{task}/bundle" for task in ("answers", "choices", "topics")
)

LINES = [
    f"{SCORE} --model bundle",
    f"{SCORE} --model bundle --method mcd,calib_c --method mcd_lite --samples 2 --store samples",
    f"{SCORE} --model bundle --method mcd,bald,mcd_variance,entropy,margin --samples 3 --seed 5 --store samples",
    f"{SCORE} --model bundle --method mcd_lite --limit 6 --batch-tokens 30 --threads 1",
    f"{SCORE} --model bundle --store minimal --keep hypothesis",
    f"{SCORE} --model bundle --method calib_c --max-length 16",
    f"{SCORE} --model additions/bundle --method auto,pnorm,mahalanobis",
    f"{SCORE} --model additions/bundle --store hidden --limit 2",
    f"{SCORE} --model additions/bundle --max-length 16 --at-risk 0.3 --at-coverage 0.25,1 --auc-rule trapezoid",
    f"{SCORE} --model additions/bundle --columns text=hypothesis --columns text2=premise,label=label",
    f"{SCORE} --model additions/bundle --label-map contradiction=neutral --label-map=-1=neutral",
    f"{SCORE} --model training/bundle --method calib_t",
    f"{SCORE} --model nowhere",
    f"{SCORE} --model bundle --method magic",
    "score - --model bundle --device cpu --out out.parquet --json",
    "score rows.jsonl --model bundle --device cpu --out out.jsonl --keep premise --limit 4 --json",
    "score rows.jsonl --model bundle --device cpu --out out.csv --store minimal --limit 4 --json",
    "score missing.jsonl --model bundle",
    "eval dump.parquet answers.parquet --json",
    "eval dump.parquet --method mcd_lite,bald,mcd_variance --method entropy,margin --json",
    "eval dump.parquet --method calib_c --model bundle --auc-rule trapezoid --at-risk 0.1 --json",
    "eval answers.parquet --method entropy,margin --loss error --json",
    "eval additions/dump.parquet --method auto,pnorm,mahalanobis --model additions/bundle --json",
    "eval additions/int8.parquet training/dump.parquet --json",
    "eval dump.parquet additions/dump.parquet training/dump.parquet --method ensemble --json",
    "eval dump.parquet --method mahalanobis",
    "eval dump.parquet --heldout training/dump.parquet --method mine.py:Temperature --json",
    "eval dump.parquet --heldout dump.parquet --method mine.py:Temperature --json",
    "eval dump.parquet --method mine.py:Temperature --json",
    f"{SCORE} --model additions/bundle --method mine.py:Temperature --heldout rows.jsonl",
    "check dump.parquet answers.parquet --baseline baseline.json --tolerance 0 --json",
    "check dump.parquet --max-auc 1 --json",
    "check dump.parquet --method calib_c --max-auc 1 --max-risk 0.1 --min-coverage 0.2 --json",
    "check dump.parquet --min-coverage 0.99 --json",
    "check dump.parquet answers.parquet --baseline out.json --update --json",
    "check dump.parquet --baseline missing.json",
    "calibrate dump.parquet --model bundle --device cpu --target-coverage 0.5 --json",
    "calibrate rows.jsonl --model bundle --device cpu --method maxprob,margin --target-risk 0.4 --delta 0.2 --json",
    "calibrate rows.jsonl --model bundle --device cpu --target-risk 0.001 --json",
    "calibrate rows.jsonl --model bundle --device cpu --method mine.py:Temperature",
    "report dump.parquet --ood training/dump.parquet additions/dump.parquet --method maxprob --out page.html --json",
    ANSWERS,
    f"{ANSWERS} --method calib_c,auto,mahalanobis,margin --loss f1",
    f"{ANSWERS} --method mcd,bald,mcd_variance --samples 3 --store samples",
    CHOICES,
    f"{CHOICES} --method calib_c,auto,mahalanobis,margin",
    f"{CHOICES} --method mcd,bald --samples 3 --predict ensemble --store samples",
    f"{TOPICS} --method calib_r,calib_mcd,auto,mahalanobis --samples 3",
    f"{TOPICS} --method calib_mcd --samples 4",
    f"{TOPICS} --method mcd,margin --samples 3 --predict ensemble",
    f"{SCORE_FILE} tables/two_way.csv --model bundle --method mcd,entropy,margin --samples 2 --keep sentence1",
    f"{SCORE_FILE} tables/bad_row.jsonl --model bundle",
    f"{SCORE_FILE} tables/bad_row.jsonl --model bundle --skip-bad-rows",
    f"{SCORE_FILE} tables/numbered.tsv --model bundle --columns label=1,text=2,text2=3 --encoding latin-1 "
    "--quoting none --label-map 0=entailment,1=neutral,2=contradiction --label-map=-1=neutral --out-of-scope oos",
    "eval tables/confidences.csv --json",
    "eval tables/confidences.csv --columns confidence=conf_judge,group= --json",
    "eval tables/probabilities.jsonl --method entropy,margin --json",
    "check tables/confidences.csv tables/probabilities.jsonl --baseline out.json --update --json",
    "check tables/confidences.csv --max-risk 0.1 --junit out.xml --json",
    "calibrate tables/confidences.csv --target-coverage 0.5 --json",
    "report tables/confidences.csv --by topic --figures plots --figure-format svg --json",
    "study study.toml --dry-run --json",
    "study study.toml --out results --device cpu --json",
]

# These keys can hold sentences, whose wording is free to change.
WORDED = {"verdict", "decision", "reason", "cost"}


def without_wording(pairs):
    return {key: bool(value) if key in WORDED and isinstance(value, str | list) else value for key, value in pairs}


def json_lines(text):
    return [json.loads(line, object_pairs_hook=without_wording) for line in text.splitlines()]


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def csv_rows(path):
    rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    return [{name: number_or_text(cell) for name, cell in row.items()} for row in rows]


def baseline(path):
    """Its packed arrays are left out, because another zlib may pack the same values differently."""
    stored = json.loads(path.read_text(encoding="utf-8"))
    packed = {"keys", "identities", "groups", "losses", "grades", "ranks"}
    sets = [{key: entry[key] for key in entry.keys() - packed} for entry in stored["sets"]]
    return {"sets": sets}


def junit(path):
    return [
        [case.get("classname"), case.get("name"), [child.tag for child in case]]
        for case in ElementTree.parse(path).iter("testcase")
    ]


READERS = {
    "out.xml": junit,
    "out.parquet": dump_file,
    "out.jsonl": lambda path: json_lines(path.read_text(encoding="utf-8")),
    "out.csv": csv_rows,
    "out.json": baseline,
}


def replay(line):
    with Path("rows.jsonl").open("rb") as rows, mock.patch("sys.stdin", io.TextIOWrapper(rows)):
        status, out = run(*shlex.split(line))
    written = {name: read(Path(name)) for name, read in READERS.items() if Path(name).exists()}
    return {"status": status, "printed": json_lines(out), "written": sorted(written), **written}


CASES = {line: partial(replay, line) for line in LINES}

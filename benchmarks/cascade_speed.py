"""A cascade against its large model alone, in spscore and in PyTorch, in turns. Exits 1 if a target is missed.

The cascade is calibrated at 97% agreement on other rows than those that are timed and judged.
"""

import argparse
import csv
import gzip
import json
import logging
import random
import re
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import spscore
from benchmarks import machine
from benchmarks import work as works
from benchmarks.contenders.serving import Setup
from benchmarks.processes import CASCADE, Contender, Launcher, Tuning
from benchmarks.results import Target
from benchmarks.run_benchmark import timed_rounds
from benchmarks.work import Row, Work
from spscore.engine.sessions import available_cores
from spscore.store.bundle import MANIFEST
from spscore.store.conditions import THRESHOLD

AGREEMENT = 0.97
STUDENT_BASE = "sentence-transformers/all-MiniLM-L6-v2"
YELP = "dynasent/round01-yelp-dev.jsonl.gz"
REFERENCE = Contender("PyTorch", "fp32", "maxprob")
LARGE, BOTH = Contender("spscore", "int8", "maxprob"), Contender("spscore", "int8", CASCADE)
CONTENDERS = (REFERENCE, Contender("PyTorch", "bf16", "maxprob"), LARGE, BOTH)


@dataclass(frozen=True)
class Pair:
    work: Work
    """The large model, its file, and how many rows are timed."""
    small: str | None
    """A published model. With None, one is fine-tuned on the large model's predictions."""
    pool_groups: range
    """The places of the groups to calibrate on, in a seeded shuffle. All the other rows are judged."""
    has_speed_targets: bool


PAIRS = (
    Pair(
        Work("nli", "facebook/bart-large-mnli", "mnli/dev_matched.jsonl", 400, 24),
        works.NLI_MODEL,
        range(340, 1190),
        True,
    ),
    Pair(Work("sentiment", works.SENTIMENT_MODEL, works.SST2, 272, 64), None, range(272, 872), False),
)


def main(argv: Sequence[str] | None = None) -> int:
    known = {pair.work.name: pair for pair in PAIRS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--pair", nargs="+", choices=known, help="default: all")
    parser.add_argument("--rounds", type=int, default=1, help="runs of each contender (default: 1)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the timed rows")
    parser.add_argument(
        "--cache", type=Path, default=Path("artifacts/benchmark/cascade"), help="keeps the models, dumps and tunings"
    )
    given = parser.parse_args(argv)
    # The judged rows are scored without the large model on purpose, since its answers are kept.
    logging.getLogger("spscore.calibration.stages").setLevel(logging.ERROR)
    print(machine.description())
    found = []
    for name in given.pair or known:
        found += run_pair(known[name], given.data, given.cache.resolve() / name, given.rounds, given.scale)
    return int(not all(target.met for target in found))


def run_pair(pair: Pair, data: Path, folder: Path, rounds: int, scale: float) -> list[Target]:
    """Prints the table and the targets."""
    work = pair.work
    judged, pool = split_rows(pair, data)
    prepare(pair, folder, data, pool)
    timed_count, tuning_count = (max(2, round(count * scale)) for count in (work.rows, work.tuning_rows))
    timed = works.write_rows(folder / "timed.jsonl", judged[:timed_count])
    setup = Setup(str(folder), "fp32", "maxprob", 0, False, "cpu", available_cores(), 1)
    works.write_rows(folder / "warm.jsonl", pool[: 2 * setup.cores])
    launcher = Launcher(setup, folder / "peers")
    tuning_file = works.write_rows(folder / f"tuning-{tuning_count}.jsonl", pool[:tuning_count])
    tunings: dict[Contender, Tuning] = {one: launcher.tuned(one, tuning_file, np.inf) for one in CONTENDERS}
    runs = timed_rounds(launcher, tunings, timed, rounds)[0]

    exact = np.array(runs[REFERENCE][0].predictions)
    rates = {one: len(exact) / statistics.median(run.seconds for run in own) for one, own in runs.items()}
    same = {one: float(np.mean(exact == own[-1].predictions)) for one, own in runs.items()}
    print(f"\n{work.name}: {len(exact):,} timed rows\n\n| contender | rows/s | same as fp32 |\n| --- | --- | --- |")
    print(*(f"| {one.name} | {rates[one]:.1f} | {same[one]:.1%} |" for one in runs), "", sep="\n")
    # A peer has to keep no more of the predictions than the cascade has to, or does.
    faithful = [one for one in runs if one.is_peer and same[one] >= min(AGREEMENT, same[BOTH])]
    peer = max(faithful, key=rates.__getitem__)
    over_own, over_peer = (2.2, 3) if pair.has_speed_targets else (1, 1)
    found = [
        Target("the cascade over spscore's large model", rates[BOTH] / rates[LARGE], over_own),
        Target(f"the cascade over the fastest faithful peer ({peer.name})", rates[BOTH] / rates[peer], over_peer),
        *faithfulness(folder, judged),
    ]
    print(*(f"- {target}" for target in found), sep="\n", flush=True)
    return found


def faithfulness(folder: Path, judged: list[Row]) -> list[Target]:
    """Judge the cascade on more rows than can be timed. The large model's answers are kept between runs."""
    answers = large_dump(folder, "judged", judged)
    large, both = spscore.eval(answers), spscore.eval(spscore.score(judged, model=folder / "small"), then=answers)
    same = np.mean(large.table["prediction"].to_numpy() == both.table["prediction"].to_numpy())
    print(
        f"On {len(judged):,} rows it hands on {both.answered.handed_on.share:.1%}. "
        f"Its accuracy is {both.accuracy:.1%}, and the large model's {large.accuracy:.1%}.\n"
    )
    return [
        Target("its agreement with the large model", float(same), AGREEMENT),
        Target("the accuracy that it loses, in points", round(100 * (large.accuracy - both.accuracy), 6), most=0.5),
    ]


def split_rows(pair: Pair, data: Path) -> tuple[list[Row], list[Row]]:
    """Return the rows to judge on and those to calibrate on. They share no first text."""
    lines = (data / pair.work.file).read_text().splitlines()
    if pair.work.file.endswith(".tsv"):
        cells = (line.split("\t") for line in lines[1:])
        rows = [{"text": text, "label": ("NEGATIVE", "POSITIVE")[int(label)]} for text, label in cells]
    else:
        rows = list(map(json.loads, lines))
    firsts = sorted({next(iter(row.values())) for row in rows})
    random.Random(0).shuffle(firsts)
    places = {text: place for place, text in enumerate(firsts)}
    placed = sorted(((places[next(iter(row.values()))], row) for row in rows), key=lambda pair: pair[0])
    judged = [row for place, row in placed if place not in pair.pool_groups]
    return judged, [row for place, row in placed if place in pair.pool_groups]


def prepare(pair: Pair, folder: Path, data: Path, pool: list[Row]) -> None:
    """Fill `folder` with both models and the cascade, unless it has them."""
    works.prepare_model(pair.work, folder, data)
    if not (folder / "small" / MANIFEST).exists():
        spscore.export(pair.small or fine_tuned(folder, data), out=folder / "small")
    if not (folder / "small" / THRESHOLD).exists():
        answers = large_dump(folder, "pool", pool)
        spscore.calibrate(pool, model=folder / "small", precision="int8", then=answers, target_agreement=AGREEMENT)


def large_dump(folder: Path, name: str, rows: list[Row]) -> Path:
    if not (path := folder / f"{name}.parquet").exists():
        spscore.score(rows, model=folder / "bundle", precision="int8", out=path)
    return path


def fine_tuned(folder: Path, data: Path) -> Path:
    """Train a small encoder on sentences of film and restaurant reviews, which are model-labelled."""
    with (data / works.IMDB).open(newline="") as file:
        reviews = [row["Text"].replace("<br />", " ") for row in csv.DictReader(file, delimiter="\t")]
    texts = [one.strip() for review in reviews for one in re.split(r"(?<=[.!?])\s+", review) if 25 < len(one) < 200]
    with gzip.open(data / YELP) as file:
        texts += [json.loads(line)["sentence"] for line in file]
    rows = [{"text": text} for text in dict.fromkeys(texts)]
    labelled = spscore.score(rows, model=folder / "bundle", precision="int8", keep="text").table
    settings = {"learning_rate": 1e-4, "epochs": 2, "heldout_share": 0.02, "columns": {"label": "prediction"}}
    spscore.finetune(STUDENT_BASE, labelled.select(["text", "prediction"]), out=folder / "student", **settings)
    return folder / "student"


if __name__ == "__main__":
    sys.exit(main())

"""Tagging against transformers' pipeline, in turns, on the same cores and sentences. Exits 1 if a target is missed.

Each is timed from the file of texts to the entities and their confidences, with its model loaded.
"""

import argparse
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import machine
from benchmarks import work as works
from benchmarks.contenders.serving import Setup
from benchmarks.processes import Contender, Launcher, Tuning, cache_name
from benchmarks.results import Target
from benchmarks.run_benchmark import timed_rounds
from spscore.engine.sessions import available_cores

EXACT, INT8 = Contender("spscore", "fp32", "maxprob"), Contender("spscore", "int8", "maxprob")
PIPELINE = Contender("pipeline", "fp32", "maxprob")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--rows", type=int, default=500, help="sentences of CoNLL's test set (default: 500)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the model")
    given = parser.parse_args(argv)
    if min(given.rows, given.rounds) < 1:
        parser.error("--rows and --rounds must be above 0")
    if not (given.data / works.CONLL).is_file():
        parser.error(
            f"{given.data / works.CONLL} is missing; docs/measurements/estimators.md says where it is published"
        )

    print(machine.description(), flush=True)
    work = works.Work("conll", works.TAGGING_MODEL, works.CONLL, given.rows, min(given.rows, works.SPARE_ROWS))
    folder = given.cache.resolve() / cache_name() / Path(work.model).name
    works.prepare_model(work, folder, given.data)
    launcher = Launcher(Setup(str(folder), "fp32", "maxprob", 0, False, "cpu", available_cores(), 1), folder)
    rows, spare = works.rows_of(work, given.data, folder / "bundle")
    works.write_rows(folder / "warm.jsonl", spare[: 2 * available_cores()])
    tuning_file = works.write_rows(folder / f"conll-{work.tuning_rows}.jsonl", spare[: work.tuning_rows])
    tuning = launcher.tuned(PIPELINE, tuning_file, np.inf)
    tunings = {EXACT: Tuning(1, 0), INT8: Tuning(1, 0), PIPELINE: tuning}
    runs, start_ups, _ = timed_rounds(launcher, tunings, works.write_rows(folder / "conll.jsonl", rows), given.rounds)

    rates = {one: [len(rows) / run.seconds for run in runs[one]] for one in runs}
    same = {one: float(np.mean(np.equal(runs[one][0].predictions, runs[EXACT][0].predictions))) for one in runs}
    print(f"\n{len(rows):,} sentences. The pipeline runs {tuning.streams} × {tuning.batch_tokens:,} tokens.\n")
    print("| contender | rows/s: median (range) | peak RAM, MB | start-up, s | same entities as fp32 |")
    print("| --- " * 5 + "|")
    for one, rate in rates.items():
        speed = f"{statistics.median(rate):.1f} ({min(rate):.1f} to {max(rate):.1f})"
        print(f"| {one.name} | {speed} | {runs[one][-1].peak / 1e6:,.0f} | {start_ups[one]:.1f} | {same[one]:.1%} |")
    ahead = {one: statistics.median(rates[one]) / statistics.median(rates[PIPELINE]) for one in rates}
    found = [
        Target("fp32 over the pipeline", ahead[EXACT], least=1),
        Target("int8 over the pipeline", ahead[INT8], least=1.7),
        Target("the pipeline's share of fp32's predictions", same[PIPELINE], least=0.995),
    ]
    print("", *(f"- {target}" for target in found), sep="\n")
    return int(not all(target.met for target in found))


if __name__ == "__main__":
    sys.exit(main())

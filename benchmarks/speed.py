"""spscore against its peers, in turns, on the same cores and rows. Exits 1 if a target is missed.

Each is timed from the file to the confidences, with its model loaded.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import machine
from benchmarks import work as works
from benchmarks.contenders.serving import Setup
from benchmarks.field import ELSEWHERE, Contender, Field, Run, Tuning, contenders
from benchmarks.standings import Standing, Target, table, targets
from benchmarks.work import Row, Work
from spscore.engine.devices import available_cores, cuda_failure
from spscore.engine.engine import Engine
from spscore.store.bundle import open_bundle
from spscore.tasks.answers import exact_match, normalised
from spscore.tasks.encoder import Encoder

HOPELESS = 5
"""A peer that takes so many times as long as spscore in fp32 on the tuning rows is left at that."""


def main(argv: Sequence[str] | None = None) -> int:
    known = {work.name: work for work in (*works.PUBLIC, *works.GENERATED)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--work", nargs="+", choices=known, help="default: the public sets; on CUDA, the random ones")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the models and peers")
    given = parser.parse_args(argv)
    chosen = [known[name] for name in given.work or ()] or (works.GENERATED if given.device == "cuda" else works.PUBLIC)
    for path in (given.data / work.file for work in chosen if work.file):
        if not path.is_file():
            parser.error(f"{path} is missing; docs/benchmarks.md says where it is published")
    if given.device == "cuda" and (failure := cuda_failure()):
        parser.error(f"CUDA cannot be used: {failure}")

    print(machine.description(given.device))
    show_help = partial(subprocess.run, [sys.executable, "-m", "spscore", "--help"], capture_output=True, check=True)
    found = [Target("seconds for spscore --help", statistics.median(_timed(show_help) for _ in range(10)), most=0.3)]
    print(f"- {found[0]}", flush=True)
    for work in chosen:
        rows, tuning_rows = (max(2, round(count * given.scale)) for count in (work.rows, work.tuning_rows))
        work = replace(work, rows=rows, tuning_rows=tuning_rows)
        found += race(work, given.data, given.cache.resolve(), given.device, given.rounds)
    return int(not all(target.met for target in found))


def race(work: Work, data: Path, cache: Path, device: str, rounds: int) -> list[Target]:
    folder = cache / Path(work.model).name
    works.prepare_model(work, folder)
    rows, spare = works.rows_of(work, data, folder / "bundle")
    file, tuning_file = (folder / f"{work.name}-{name}.jsonl" for name in ("timed", work.tuning_rows))
    for path, own in {file: rows, tuning_file: spare[: work.tuning_rows], folder / "warm.jsonl": spare[:2]}.items():
        works.write_rows(path, own)
    setup = Setup(str(folder), "fp32", work.method, work.answers_questions, device, available_cores(), 1)
    field, entered = Field(setup, cache / "peers"), contenders(work.method, device, generated=work.file is None)
    if any(contender.tool in ELSEWHERE for contender in entered):
        field.convert(works.write_rows(folder / "spare.jsonl", spare))
    if work.method != "mcd":
        works.calibrate_auto(folder / "bundle", spare, entered[1].precision, device)

    slowest = HOPELESS * field.tuned(entered[0], tuning_file, np.inf).seconds
    tunings = {one: field.tuned(one, tuning_file, slowest) if one.is_peer else Tuning(1, 0) for one in entered}
    left_out = {one: tuning for one, tuning in tunings.items() if tuning.seconds > slowest and one.precision != "fp32"}
    tunings = {one: tuning for one, tuning in tunings.items() if one not in left_out}
    runs, start_ups, gemm = _rounds(field, tunings, file, rounds)

    count, passes = works.operations(setup, file), 1 + 30 * (work.method == "mcd")
    standings = []
    for one, tuning in tunings.items():
        operations = passes * count(not one.is_peer and not work.answers_questions)
        seconds = statistics.median(run.seconds for run in runs[one])
        share = operations / seconds / gemm[one.precision] if one.precision in gemm else None
        standings.append(_standing(one, tuning, runs[one], runs[entered[0]][0], rows, share, start_ups[one]))
    found = list(targets(work, standings, vnni=device == "cpu" and machine.has_vnni()))
    if work.method == "mcd":
        found += _dropout_costs(setup, rows, [one.precision for one in entered if not one.is_peer])

    rates = ", ".join(f"{rate / 1e9:,.0f} in {precision}" for precision, rate in gemm.items())
    print(f"\n{work.name}: {work.rows:,} rows. GEMM rate, in billions of operations a second: {rates}\n")
    print(table(standings), end="\n\n")
    for one, tuning in left_out.items():
        print(
            f"- {one.name} is left out: it took {HOPELESS * tuning.seconds / slowest:.0f} times as long as spscore fp32"
        )
    print("\n".join(f"- {target}" for target in found), flush=True)
    return found


def _rounds(
    field: Field, tunings: dict[Contender, Tuning], file: Path, rounds: int
) -> tuple[dict[Contender, list[Run]], dict[Contender, float], dict[str, float]]:
    """Each contender's runs and its start-up time, and the median GEMM rates beside the runs."""
    runs: dict[Contender, list[Run]] = {contender: [] for contender in tunings}
    gemm = []
    with ExitStack() as running:
        processes = {one: running.enter_context(field.started(one, tuning.streams)) for one, tuning in tunings.items()}
        for one, process in processes.items():
            process.score(file.with_name("warm.jsonl"), tunings[one].batch_tokens)
        for _ in range(rounds):
            gemm.append(machine.gemm_rates(field.setup.device))
            for one, process in processes.items():
                runs[one].append(process.score(file, tunings[one].batch_tokens))
    medians = {precision: statistics.median(rates[precision] for rates in gemm) for precision in gemm[0]}
    return runs, {one: process.start_up for one, process in processes.items()}, medians


def _standing(
    contender: Contender,
    tuning: Tuning,
    runs: Sequence[Run],
    exact: Run,
    rows: Sequence[Row],
    gemm_share: float | None,
    start_up: float,
) -> Standing:
    last = runs[-1]
    golds = (row.get("answers") or [row["label"]] for row in rows)
    same = [normalised(a) == normalised(b) for a, b in zip(last.predictions, exact.predictions, strict=True)]
    return Standing(
        contender,
        rates=[len(rows) / run.seconds for run in runs],
        gemm_share=gemm_share,
        peak=last.peak,
        start_up=start_up,
        same=float(np.mean(same)),
        confidences=np.array(last.confidences),
        losses=np.array([not exact_match(*judged) for judged in zip(last.predictions, golds, strict=True)], float),
        batches=f"{tuning.streams} × {tuning.batch_tokens:,}" if contender.is_peer else "default",
    )


def _dropout_costs(setup: Setup, rows: Sequence[Row], precisions: Sequence[str]) -> Iterator[Target]:
    """The same batches through both graphs, in turns."""
    bundle = open_bundle(setup.path("bundle"))
    texts = [[text for name, text in row.items() if name != "label"] for row in rows]
    inputs = [encoded.tokens for encoded in Encoder.of(bundle).encode(texts)]
    for precision in precisions:
        engine = Engine(bundle, setup.device, precision)
        engine.load(dropout=True)
        ratios = [_timed(partial(engine.sample, inputs, 1, 0)) / _timed(partial(engine.run, inputs)) for _ in range(5)]
        yield Target(f"a dropout pass over a plain one, in {precision}", statistics.median(ratios), most=1.15)


def _timed(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


if __name__ == "__main__":
    sys.exit(main())

"""One piece of work, from its files to its table: every contender tuned, then timed in turns."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from benchmarks import machine
from benchmarks import work as works
from benchmarks.contenders.serving import Setup
from benchmarks.processes import ELSEWHERE, LINEAR, Contender, Launcher, Run, Tuning, cache_name, contenders
from benchmarks.results import Outcome, Target, table, targets
from benchmarks.work import Row, Work
from spscore.engine.engine import Engine
from spscore.engine.sessions import available_cores
from spscore.store.bundle import open_bundle
from spscore.tasks.encoder import Encoder
from spscore.tasks.kinds.squad import exact_match, normalised

TURN_SECONDS = 1.0
"""The slowest contender's turn."""
TOO_SLOW = 5
"""A lower-precision peer is left out if it takes this many times as long as spscore in fp32 on the tuning rows."""


def run_benchmark(work: Work, data: Path, cache: Path, rounds: int) -> list[Target]:
    """Prints the table and the targets."""
    folder, chosen = cache / cache_name() / Path(work.model).name, contenders(work)
    works.prepare_model(work, folder, data)
    setup = Setup(str(folder), "fp32", work.method, work.passes, work.answers_questions, "cpu", available_cores(), 1)
    launcher, (rows, spare) = Launcher(setup, cache / "peers"), works.rows_of(work, data, folder / "bundle")
    file = works.write_rows(folder / f"{work.name}.jsonl", rows)
    works.write_rows(folder / "warm.jsonl", spare[: 2 * setup.cores])
    if any(contender.tool in ELSEWHERE for contender in chosen):
        launcher.convert(works.write_rows(folder / "spare.jsonl", spare), int8=not work.over_fp32_peers)
    if any(contender.method == "auto" for contender in chosen):
        works.calibrate_auto(folder / "bundle", spare, chosen[1].precision, "cpu")
    tuning_file = works.write_rows(folder / f"{work.name}-{work.tuning_rows}.jsonl", spare[: work.tuning_rows])
    tunings, notes = _tunings(launcher, chosen, tuning_file)
    runs, start_ups, gemm = timed_rounds(launcher, tunings, file, rounds)

    count, results = works.operations(setup, file), []
    for one, tuning in tunings.items():
        operations = (1 + work.passes) * count(not one.is_peer and not work.answers_questions)
        seconds = statistics.median(run.seconds for run in runs[one])
        is_counted = one.precision in gemm and not work.over_fp32_peers and one.method != LINEAR
        share = operations / seconds / gemm[one.precision] if is_counted else None
        results.append(_outcome(one, tuning, runs[one], runs[chosen[0]][0], rows, share, start_ups[one]))
    found = list(targets(work, results, vnni=machine.has_vnni()))
    if work.passes:
        found += _dropout_costs(setup, rows, [one.precision for one in chosen[:2]])
    rates = ", ".join(f"{rate / 1e9:,.0f} in {precision}" for precision, rate in gemm.items())
    print(f"\n{work.name}: {work.rows:,} rows. GEMM rate, in billions of operations a second: {rates}\n")
    print(table(results), "", *(f"- {line}" for line in (*notes, *found)), sep="\n", flush=True)
    return found


def _tunings(launcher: Launcher, chosen: Sequence[Contender], rows: Path) -> tuple[dict[Contender, Tuning], list[str]]:
    """Return the settings of the contenders that will be timed, and a note on each one that is left out."""
    pace, tunings, notes = launcher.tuned(chosen[0], rows, np.inf).seconds, {}, []
    for one in chosen:
        slowest = np.inf if one.precision == "fp32" else TOO_SLOW * pace
        tuning = launcher.tuned(one, rows, slowest)
        if tuning.seconds > slowest:
            notes.append(f"{one.name} is left out: it took {tuning.seconds / pace:.0f} times as long as spscore fp32")
        else:
            tunings[one] = tuning
    return tunings, notes


def timed_rounds(
    launcher: Launcher, tunings: dict[Contender, Tuning], file: Path, rounds: int
) -> tuple[dict[Contender, list[Run]], dict[Contender, float], dict[str, float]]:
    """Return each contender's runs and start-up time, and the median GEMM rates that were measured between rounds.

    A shared machine's speed drifts by a fifth within a minute. So the contenders take short turns, each in proportion
    to the time that it needs, and every run is spread over the whole round.
    """
    longest = max(tuning.seconds for tuning in tunings.values())
    turns = {one: TURN_SECONDS * (tuning.seconds / longest if tuning.seconds else 1) for one, tuning in tunings.items()}
    runs: dict[Contender, list[Run]] = {contender: [] for contender in tunings}
    gemm = []
    with ExitStack() as running:
        processes = {
            one: running.enter_context(launcher.started(one, tuning.streams)) for one, tuning in tunings.items()
        }
        for process in processes.values():
            process.warm(file)
        for _ in range(rounds):
            gemm.append(machine.gemm_rates())
            steps = [
                running.enter_context(closing(process.score_in_turns(file, tunings[one].batch_tokens, turns[one])))
                for one, process in processes.items()
            ]
            for step in zip_longest(*steps):
                for one, run in zip(processes, step, strict=True):
                    runs[one] += [run] if run else []
    medians = {precision: statistics.median(rates[precision] for rates in gemm) for precision in gemm[0]}
    return runs, {one: process.start_up for one, process in processes.items()}, medians


def _outcome(
    contender: Contender,
    tuning: Tuning,
    runs: Sequence[Run],
    exact: Run,
    rows: Sequence[Row],
    gemm_share: float | None,
    start_up: float,
) -> Outcome:
    last = runs[-1]
    golds = (row.get("answers") or [row["label"]] for row in rows)
    same = [normalised(a) == normalised(b) for a, b in zip(last.predictions, exact.predictions, strict=True)]
    return Outcome(
        contender,
        rates=[len(rows) / run.seconds for run in runs],
        gemm_share=gemm_share,
        peak=last.peak,
        start_up=start_up,
        same=float(np.mean(same)),
        confidences=np.array(last.confidences),
        earlier_confidences=np.array(runs[0].confidences) if len(runs) > 1 else None,
        losses=np.array([not exact_match(*judged) for judged in zip(last.predictions, golds, strict=True)], float),
        batches=f"{tuning.streams} × {tuning.batch_tokens:,}" if contender.is_peer else "default",
    )


def _dropout_costs(setup: Setup, rows: Sequence[Row], precisions: Sequence[str]) -> Iterator[Target]:
    """Time the same batches through the plain graph and the dropout graph, in turns."""
    bundle = open_bundle(setup.path("bundle"))
    texts = [[text for name, text in row.items() if name != "label"] for row in rows]
    inputs = Encoder.of(bundle).encode_rows(texts).sequences
    for precision in precisions:
        engine = Engine(bundle, precision=precision)
        engine.load(dropout=True)
        ratios = [timed(partial(engine.samples, inputs, 1, 0)) / timed(partial(engine.score, inputs)) for _ in range(5)]
        yield Target(f"a dropout pass over a plain one, in {precision}", statistics.median(ratios), most=1.15)


def timed(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started

"""The estimators on language models: each one's AUC with its interval, and the time that it takes.

The fitted methods learn from held-out rows that share no passage with the scored ones. AddSent takes SQuAD's.
"""

import argparse
import json
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import spscore
from benchmarks import machine
from benchmarks.language_work import ADDSENT, ARC, SQUAD, TRIVIAQA, LanguageWork, Row
from spscore.render.result import Result
from spscore.store.bundle import read_manifest

WORKS = (SQUAD, ADDSENT, TRIVIAQA, ARC)
ONE_PASS = ("maxprob", "mean_token", "min_token", "entropy", "calib_c", "calib_r", "auto")
OPENING = 60
"""AddSent appends a sentence to a SQuAD passage, so the two begin with the same characters."""


def main(argv: Sequence[str] | None = None) -> None:
    known = {work.name: work for work in WORKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--work", nargs="+", choices=known, help="default: all")
    parser.add_argument("--rows", type=int, default=1000, help="scored rows of each set (default: 1000)")
    parser.add_argument("--heldout-rows", type=int, default=1000, help="rows to fit on (default: 1000)")
    parser.add_argument("--costly-rows", type=int, default=300, help="rows for mcd_lite and consistency (default: 300)")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the models and scores")
    given = parser.parse_args(argv)
    logging.basicConfig(level=logging.ERROR)
    print(machine.description())
    for work in (known[name] for name in given.work or known):
        source, cache = SQUAD if work is ADDSENT else work, given.cache / "language"
        bundle, folder = source.bundle(cache / source.name / "bundle"), cache / "estimators"
        rows = work.rows(given.data)[: given.rows]
        heldout = _heldout(source, given.data, given.rows)[: given.heldout_rows]
        fitting, _ = _scored(source, bundle, heldout, folder / f"{source.name}-heldout", store="hidden")
        dump, seconds = _scored(work, bundle, rows, folder / work.name, store="hidden")
        print(f"\n{work.name}: {work.model}. One pass takes {1000 * seconds:.0f} ms of one core per row")
        _print(spscore.eval(dump, method=ONE_PASS, heldout=fitting))
        costly = {"consistency": work.generates, "mcd_lite": bool(read_manifest(bundle).dropout_rates)}
        for method in filter(costly.get, costly) if given.costly_rows else ():
            dump, own = _scored(
                work, bundle, rows[: given.costly_rows], folder / f"{work.name}-{method}", method=method
            )
            print(f"{method} takes {own / seconds:.1f} times as long")
            _print(spscore.eval(dump))


def _heldout(work: LanguageWork, data: Path, scored: int) -> list[Row]:
    if work is not SQUAD:
        return work.rows(data)[scored:]
    taken = {row["context"][:OPENING] for other in (SQUAD, ADDSENT) for row in other.rows(data)[:scored]}
    first_part = replace(SQUAD, file=SQUAD.file.replace("part2", "part1"))
    return [row for row in first_part.rows(data) if row["context"][:OPENING] not in taken]


def _scored(work: LanguageWork, bundle: Path, rows: list[Row], stem: Path, **options: Any) -> tuple[Path, float]:
    """Return the rows' dump, and the processor's seconds per row. A run that has finished is not repeated."""
    dump, record = (stem.with_name(f"{stem.name}-{len(rows)}{suffix}") for suffix in (".parquet", ".json"))
    if not record.exists():
        # The time to load the model is that of a run on one row.
        times = [time.process_time()]
        for some, out in ((rows[-1:], None), (rows[-1:], None), (rows, dump)):
            spscore.score(some, model=bundle, out=out, **work.options, **options)
            times.append(time.process_time())
        _, loading, whole = np.diff(times)
        record.write_text(json.dumps((whole - loading) / (len(rows) - 1)))
    return dump, json.loads(record.read_text())


def _print(result: Result) -> None:
    def shown(value: float, interval: Sequence[float] | None, sign: str = "") -> str:
        return f"{value:{sign}.1f}" + (f" [{interval[0]:{sign}.1f}, {interval[1]:{sign}.1f}]" if interval else "")

    print(f"\n{result.rows:,} rows, {result.accuracy:.1%} right\n")
    print("| method | AUC | against maxprob |\n| --- | --- | --- |")
    for name, method in result.methods.items():
        change = shown(method.vs_maxprob.auc, method.vs_maxprob.interval, "+") if method.vs_maxprob else ""
        print(f"| `{name}` | {shown(method.auc, method.auc_interval)} | {change} |", flush=True)


if __name__ == "__main__":
    main()

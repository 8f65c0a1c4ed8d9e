"""spscore against its peers on language models, in turns, on the same cores and rows. Exits 1 if a target is missed.

Each is timed from the file to the confidences, with its model loaded.
"""

import argparse
import json
import statistics
import subprocess
import sys
import venv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

from benchmarks import machine
from benchmarks.contenders.serving import Setup
from benchmarks.language_work import ARC, SQUAD, TRIVIAQA, LanguageWork
from benchmarks.processes import Process, Run
from benchmarks.results import Target
from benchmarks.work import write_rows
from spscore.engine.sessions import available_cores
from spscore.store.bundle import read_manifest

REQUIREMENTS = Path(__file__).parent / "contenders" / "language-requirements.txt"
ROWS, TUNING_ROWS = 200, 64
BATCH_ROWS = (8, 32, 64)
LEAST_RATIOS = {"lm-evaluation-harness": 2, "transformers": 1.5}
CHECKPOINT_FILES = ["*.json", "*.jinja", "*.model", "*.txt", "model.safetensors"]


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    python: str
    precision: str = "fp32"
    streams: int = 1
    batch_rows: int = 0

    @contextmanager
    def started(self, setup: Setup) -> Iterator[Process]:
        setup = replace(setup, precision=self.precision, streams=self.streams)
        command = [self.python, "-m", f"benchmarks.contenders.{self.module}", json.dumps(asdict(setup))]
        process = Process(command, setup.path("log"))
        with process.child:
            process.warm(setup.path("rows.jsonl"))
            yield process


def main(argv: Sequence[str] | None = None) -> int:
    known = {work.name: work for work in (ARC, SQUAD, TRIVIAQA)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--work", nargs="+", choices=known, help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the models and peers")
    parser.add_argument("--peers", help="a Python that has the peers (default: one that is made in the cache)")
    given = parser.parse_args(argv)
    if not (given.rounds > 0 and 0 < given.scale < np.inf):
        parser.error("--rounds and --scale must be above 0")
    chosen, cache = [known[name] for name in given.work or known], given.cache.resolve() / "language"
    for path in (given.data / work.file for work in chosen):
        if not path.is_file():
            parser.error(f"{path} is missing; docs/measurements/estimators.md says where it is published")
    print(machine.description())
    peers = given.peers or _peers_python(cache / "peers")
    found = [_run(work, given.data, cache / work.name, peers, given.rounds, given.scale) for work in chosen]
    return int(not all(target.met for targets in found for target in targets))


def _run(work: LanguageWork, data: Path, folder: Path, peers: str, rounds: int, scale: float) -> list[Target]:
    """Print one table, and return its targets."""
    folder.mkdir(parents=True, exist_ok=True)
    int8 = (manifest := read_manifest(work.bundle(folder / "bundle"))).precisions.get("int8")
    if not (folder / "checkpoint").exists():
        (folder / "checkpoint").symlink_to(snapshot_download(work.model, allow_patterns=CHECKPOINT_FILES))
    rows, (count, spare) = work.rows(data), (max(2, round(size * scale)) for size in (ROWS, TUNING_ROWS))
    file, tuning = write_rows(folder / "rows.jsonl", rows[:count]), write_rows(folder / "tuning.jsonl", rows[-spare:])
    write_rows(folder / "warm.jsonl", rows[-2:])
    setup = Setup(str(folder), "fp32", "maxprob", 0, work.generates, "cpu", available_cores(), 1)
    ours = [Contender("spscore fp32", "spscore_run", sys.executable)]
    if int8 and manifest.task not in int8.unfit_for:
        ours.append(replace(ours[0], name="spscore int8", precision="int8"))
    rival = (
        ("transformers", "transformers_generate") if work.generates else ("lm-evaluation-harness", "evaluation_harness")
    )
    # lm-evaluation-harness runs one batch at a time.
    peer = _tuned(Contender(*rival, peers), setup, tuning, {1, setup.cores} if work.generates else {1})
    contenders = [*ours, peer, _tuned(Contender("CTranslate2", "ctranslate", peers), setup, tuning, {1, setup.cores})]
    runs: dict[Contender, list[Run]] = {contender: [] for contender in contenders}
    with ExitStack() as running:
        processes = {contender: running.enter_context(contender.started(setup)) for contender in contenders}
        for _ in range(rounds):
            for contender, process in processes.items():
                runs[contender].append(process.score(file, contender.batch_rows))
    seconds = {contender: statistics.median(run.seconds for run in own) for contender, own in runs.items()}
    print(f"\n{work.name}: {work.model}, {count:,} rows\n")
    print("| contender | rows/s | range | spscore fp32 over it | same answers | change in log p | RAM, MB | batches |")
    print("| --- " * 8 + "|")
    for contender, own in runs.items():
        rates, exact = [count / run.seconds for run in own], runs[ours[0]][0]
        same = np.array(own[0].predictions) == np.array(exact.predictions)
        change = np.median(np.abs(np.log(own[0].confidences) - np.log(exact.confidences)))
        batches = f"{contender.streams} × {contender.batch_rows}" if contender.batch_rows else "default"
        print(
            f"| {contender.name} | {count / seconds[contender]:.3g} | {min(rates):.3g} to {max(rates):.3g} "
            f"| {seconds[contender] / seconds[ours[0]]:.2f} | {same.mean():.1%} | {change:.0e} "
            f"| {own[-1].peak / 1e6:,.0f} | {batches} |"
        )
    own, translator = ours[0], contenders[-1]
    targets = [
        Target(f"spscore fp32 over {peer.name}", seconds[peer] / seconds[own], least=LEAST_RATIOS[peer.name]),
        Target("spscore fp32 over CTranslate2", seconds[translator] / seconds[own], least=1),
        Target("its memory over CTranslate2's", runs[own][-1].peak / runs[translator][-1].peak, most=1),
    ]
    print("", *(f"- {target}" for target in targets), sep="\n", flush=True)
    return targets


def _tuned(contender: Contender, setup: Setup, rows: Path, stream_counts: set[int]) -> Contender:
    """Return a peer with its fastest streams and batch size, on other rows than the timed ones."""
    seconds, count = {}, len(rows.read_bytes().splitlines())
    for streams in sorted(stream_counts):
        with replace(contender, streams=streams).started(setup) as process:
            for size in (size for size in BATCH_ROWS if size == BATCH_ROWS[0] or size * streams <= count):
                seconds[replace(contender, streams=streams, batch_rows=size)] = process.score(rows, size).seconds
    return min(seconds, key=seconds.__getitem__)


def _peers_python(environment: Path) -> str:
    python, marker = environment / "bin" / "python", environment / "installed"
    if not marker.exists() or marker.read_text() != REQUIREMENTS.read_text():
        venv.create(environment, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS], check=True)
        marker.write_text(REQUIREMENTS.read_text())
    return str(python)


if __name__ == "__main__":
    sys.exit(main())

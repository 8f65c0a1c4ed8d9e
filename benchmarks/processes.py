"""The contenders as processes: their environment, their start-up, and the tuning of the peers."""

import json
import os
import select
import signal
import subprocess
import sys
import time
import venv
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks import machine
from benchmarks.contenders.serving import Setup
from benchmarks.work import Work
from spscore.store.hashes import file_hash, record_hash

ROOT = Path(__file__).parents[1]
MODULES = {"spscore": "spscore_run", "PyTorch": "pytorch", "optimum": "optimum_onnx", "OpenVINO": "openvino_ir"}
MODULES |= {"pipeline": "tagging_pipeline"}
REQUIREMENTS = ROOT / "benchmarks" / "contenders" / "requirements.txt"
TUNING_PASSES = 2
LINEAR, CASCADE = "mcd_linear", "cascade"
ELSEWHERE = ("optimum", "OpenVINO")
"""The tools that run in the peers' own environment."""
NO_TELEMETRY = dict.fromkeys(
    ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"), "1"
)


@dataclass(frozen=True)
class Contender:
    tool: str
    precision: str
    method: str

    @property
    def is_peer(self) -> bool:
        return self.tool != "spscore"

    @property
    def name(self) -> str:
        return f"{self.tool} {self.precision}" + (
            f", {self.method}" if self.method in ("auto", LINEAR, CASCADE) else ""
        )


@dataclass(frozen=True)
class Tuning:
    streams: int
    batch_tokens: int
    seconds: float = 0


@dataclass(frozen=True)
class Run:
    seconds: float
    predictions: list[str]
    confidences: list[float]
    peak: int


def contenders(work: Work) -> list[Contender]:
    """spscore in fp32, which the others are compared with, comes first."""
    precisions = {"spscore": ["fp32", "int8"], "PyTorch": ["fp32", "bf16"]}
    if work.backward:
        return [Contender("spscore", one, method) for method in (work.method, LINEAR) for one in precisions["spscore"]]
    if work.over_fp32_peers:
        precisions |= {tool: ["fp32"] for tool in ("PyTorch", *ELSEWHERE)}
        return [Contender(tool, precision, work.method) for tool in precisions for precision in precisions[tool]]
    # Neither optimum nor OpenVINO keeps dropout.
    if not work.passes:
        precisions["optimum"] = ["fp32", "int8"]
        precisions["OpenVINO"] = ["fp32", "int8", *["bf16"] * ("avx512_bf16" in machine.features())]
    chosen = [Contender(tool, precision, work.method) for tool in precisions for precision in precisions[tool]]
    return [*chosen[:2], replace(chosen[1], method=LINEAR if work.passes else "auto"), *chosen[2:]]


def cache_name() -> str:
    """Graphs and tunings hold for one kind of machine, and for the code that made them."""
    sources = sorted([*ROOT.glob("export/**/*.py"), *ROOT.glob("benchmarks/contenders/*.py"), REQUIREMENTS])
    return record_hash([machine.description(), *map(file_hash, sources)])


class Process:
    def __init__(self, command: list[str], log: Path) -> None:
        started, self._log = time.perf_counter(), log
        with log.open("a") as errors:
            self.child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=ROOT,
                env=os.environ | NO_TELEMETRY,
                text=True,
            )
        self._reply()
        self.start_up = time.perf_counter() - started

    def score(self, file: Path, batch_tokens: int) -> Run:
        self._ask(file, batch_tokens)
        return Run(**json.loads(self._reply()))

    def score_in_turns(self, file: Path, batch_tokens: int, turn: float) -> Generator[Run | None, None, None]:
        """Run for `turn` seconds at each step, and stay paused in between. Only the last step yields the run."""
        assert self.child.stdout is not None
        seconds, started = 0.0, time.perf_counter()
        self._ask(file, batch_tokens)
        while not select.select([self.child.stdout], [], [], turn)[0]:
            self.child.send_signal(signal.SIGSTOP)
            seconds += time.perf_counter() - started
            try:
                yield None
            finally:
                started = time.perf_counter()
                self.child.send_signal(signal.SIGCONT)
        seconds += time.perf_counter() - started
        yield replace(Run(**json.loads(self._reply())), seconds=seconds)

    def warm(self, beside: Path) -> None:
        """Score some rows in a batch each, so that every stream runs."""
        self.score(beside.with_name("warm.jsonl"), 1)

    def _ask(self, file: Path, batch_tokens: int) -> None:
        print(json.dumps([str(file), batch_tokens]), file=self.child.stdin, flush=True)

    def _reply(self) -> str:
        assert self.child.stdout is not None
        return self.child.stdout.readline() or sys.exit(f"a contender stopped; see {self._log}")


@dataclass(frozen=True)
class Launcher:
    """Starts and tunes the contenders for one model."""

    setup: Setup
    environment: Path

    @contextmanager
    def started(self, contender: Contender, streams: int) -> Iterator[Process]:
        setup = replace(self.setup, precision=contender.precision, method=contender.method, streams=streams)
        python = self._peers_python() if contender.tool in ELSEWHERE else sys.executable
        process = Process(_command(python, MODULES[contender.tool], setup), setup.path("log"))
        with process.child:
            yield process

    def convert(self, spare_rows: Path, int8: bool) -> None:
        if not self.setup.path(f"openvino/{'int8' if int8 else 'fp32'}.bin").exists():
            command = _command(self._peers_python(), "converting", self.setup)
            with self.setup.path("log").open("a") as log:
                arguments = [str(spare_rows), "fp32" if not int8 else "vnni" if machine.has_vnni() else "plain"]
                environment = os.environ | NO_TELEMETRY
                if subprocess.call([*command, *arguments], stdout=log, stderr=log, cwd=ROOT, env=environment):
                    sys.exit(f"the peers' graphs could not be made; see {log.name}")

    def tuned(self, contender: Contender, rows: Path, slowest: float) -> Tuning:
        """Find and store the contender's fastest settings. Stop if the first try takes over `slowest` seconds."""
        record = rows.with_suffix(".tuning.json")
        known = json.loads(record.read_bytes()) if record.exists() else {}
        key, brief = contender.name, replace(self.setup, passes=min(self.setup.passes, TUNING_PASSES))
        if key not in known:
            tries = []
            for tried in replace(self, setup=brief)._tries(contender, rows):
                tries.append(tried)
                if tries[0].seconds > slowest:
                    break
            known[key] = asdict(min(tries, key=lambda tried: tried.seconds))
            record.write_text(json.dumps(known, indent=1))
        return Tuning(**known[key])

    def _tries(self, contender: Contender, rows: Path) -> Iterator[Tuning]:
        sizes = {self.setup.cores: [256, 128, 512, 1024], 1: [512, 2048]} if contender.is_peer else {1: [0]}
        for streams, batch_sizes in sizes.items():
            with self.started(contender, streams) as process:
                process.warm(rows)
                yield from (Tuning(streams, tokens, process.score(rows, tokens).seconds) for tokens in batch_sizes)

    def _peers_python(self) -> str:
        python, marker = self.environment / "bin" / "python", self.environment / "installed"
        if not marker.exists() or marker.read_text() != REQUIREMENTS.read_text():
            venv.create(self.environment, clear=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS], check=True)
            marker.write_text(REQUIREMENTS.read_text())
        return str(python)


def _command(python: str, module: str, setup: Setup) -> list[str]:
    return [python, "-m", f"benchmarks.contenders.{module}", json.dumps(asdict(setup))]

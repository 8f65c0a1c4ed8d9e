"""Timing one call under a checkout of spscore: as a process of its own, or in a Python that is already running."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

WORKER = (sys.executable, "-P", str(Path(__file__).with_name("worker.py")))
NO_TELEMETRY = dict.fromkeys(("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"), "1")


class CallError(Exception):
    """A call failed. The checkout's log says why."""


@dataclass(frozen=True)
class Call:
    function: str
    """Its full name, such as `spscore.eval`."""
    arguments: Sequence[object] = ()
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def command(self) -> list[str] | None:
        """Return the same call as a command line, if it is one of spscore's verbs."""
        module, verb = self.function.rsplit(".", 1)
        if module != "spscore":
            return None
        options = {f"--{name.replace('_', '-')}": value for name, value in self.options.items()}
        flags = [flag if value is True else f"{flag}={value}" for flag, value in options.items()]
        return [sys.executable, "-m", "spscore", verb, *map(str, self.arguments), *flags]

    def request(self, folder: str) -> str:
        return json.dumps({"folder": folder, **vars(self)}, default=str) + "\n"


class Checkout:
    """Each call starts in an empty folder, so that it finds nothing to resume or to reuse."""

    def __init__(self, root: Path, cache: Path, clock: str) -> None:
        self.root, self.cache, self._clock = root, cache, clock
        self.log = cache / "log"
        self._environment = os.environ | NO_TELEMETRY | {"PYTHONPATH": f"{root}{os.pathsep}{root / 'export'}"}
        self._worker: subprocess.Popen[str] | None = None
        cache.mkdir(parents=True, exist_ok=True)
        self._output = self.log.open("w")

    def as_process(self, call: Call) -> float:
        """Return the seconds from the start of Python to its exit."""
        with self._empty_folder() as folder:
            started = self._now()
            done = subprocess.run(
                call.command or WORKER,
                input=call.request(folder),
                stdout=subprocess.PIPE,
                stderr=self._output,
                cwd=folder,
                env=self._environment,
                text=True,
            )
            seconds = self._now() - started
        if done.returncode or (not call.command and json.loads(done.stdout) is None):
            raise CallError(f"{call.function} failed; see {self.log}")
        return seconds

    def in_python(self, call: Call) -> float:
        """Return the seconds of the call alone."""
        if self._worker is None or self._worker.poll() is not None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._output}
            self._worker = subprocess.Popen(WORKER, **pipes, cwd=self.cache, env=self._environment, text=True)
        assert self._worker.stdout is not None
        with self._empty_folder() as folder:
            print(call.request(folder), end="", file=self._worker.stdin, flush=True)
            reply = json.loads(self._worker.stdout.readline() or "null")
        if reply is None:
            raise CallError(f"{call.function} failed; see {self.log}")
        return float(reply[self._clock])

    def has_flag(self, verb: str, flag: str) -> bool:
        command = [sys.executable, "-m", "spscore", verb, "--help"]
        shown = subprocess.run(command, capture_output=True, cwd=self.cache, env=self._environment, text=True)
        return flag in shown.stdout

    def close(self) -> None:
        if self._worker:
            self._worker.communicate()
        self._output.close()

    @contextmanager
    def _empty_folder(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory(dir=self.cache) as folder:
            yield folder

    def _now(self) -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime if self._clock == "cpu" else time.perf_counter()

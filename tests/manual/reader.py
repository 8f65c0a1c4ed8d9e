"""Follows a page of the manual in the current folder, as its reader would, with tiny models for the published ones."""

import io
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path

import openpyxl

from spscore.cli.main import main
from tests.manual.pages import ROOT, Bring, Command, FillIn, Save, Script, steps

PORT = "8000"
# tests/hardware and tests/spscore/scoring/test_cluster.py run these flags. Here they are only parsed.
NEEDS_HARDWARE = {"--device cuda": "--device cpu", " --ray auto": ""}
# tests/test_install.py runs the installs. A Ray cluster would outlive the test.
NOT_RUN = ("pip install ", "python -m build ", ". .venv/bin/activate", "ray start ")


class Reader:
    """`bring` puts a named file in the current folder, and `label_of` gives the label of the row with an id.

    `stand_ins` replaces words of spscore's commands, such as a hub id with a tiny model. `printed` collects the
    standard output of each of spscore's commands and of each other program.
    """

    def __init__(self, bring: Callable[[str], None], label_of: Callable[[str], str], stand_ins: Mapping[str, object]):
        self.bring, self.label_of, self.stand_ins = bring, label_of, stand_ins
        self.printed, self._names = defaultdict(str), {}
        self._servers, self._port = ExitStack(), free_port()

    def follow(self, page: Path) -> "Reader":
        with self._servers:
            for step in steps(page):
                match step:
                    case Bring(name):
                        self.bring(name)
                    case FillIn(name):
                        fill_in(name, self.label_of)
                    case Save(name, text):
                        Path(name).write_text(text.replace(PORT, self._port), encoding="utf-8")
                    case Script(text):
                        with redirect_stdout(io.StringIO()) as out:
                            exec(text, self._names)
                        self.printed["python"] += out.getvalue()
                    case Command():
                        self._run(step)
        return self

    def _run(self, command: Command) -> None:
        line = command.line.replace(f":{PORT}", f":{self._port}")
        program, *words = shlex.split(line, comments=True)
        if line.startswith(NOT_RUN):
            assert_extras_exist(line)
        elif program == "spscore":
            self._spscore(line, command.status)
        elif program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
        elif program == "python" and words[-1] == "&":
            server = subprocess.Popen([sys.executable, *words[:-1]], stdout=subprocess.PIPE, text=True)
            self._servers.enter_context(server)
            self._servers.callback(server.terminate)
            assert server.stdout.readline() == command.shown
        else:
            direct = os.environ | {"no_proxy": "127.0.0.1"}
            done = subprocess.run(
                [program, *words], capture_output=True, text=True, check=False, env=direct, timeout=60
            )
            assert done.returncode == command.status, (line, done.stderr)
            self.printed[program] += done.stdout

    def _spscore(self, line: str, expected_status: int) -> None:
        for flag, replacement in NEEDS_HARDWARE.items():
            if flag in line:
                assert run_spscore([*shlex.split(line, comments=True)[1:], "--help"])[0] == 0, line
                line = line.replace(flag, replacement)
        line, _, redirected = line.partition(" > ")
        words = [str(self.stand_ins.get(word, word)) for word in shlex.split(line, comments=True)[1:]]
        status, out, err = run_spscore(words)
        assert status == expected_status, f"{line}\n{out}{err}"
        self.printed[words[0]] += out
        if redirected:
            Path(redirected).write_text(out, encoding="utf-8")


def run_spscore(words: list[str]) -> tuple[int, str, str]:
    """In this process, since a new one would spend seconds on importing torch."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(words)
    return status, out.getvalue(), err.getvalue()


def assert_extras_exist(line: str) -> None:
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    named = line.partition("[")[2].partition("]")[0]
    assert not named or set(named.split(",")) <= set(extras), line


def fill_in(name: str, label_of: Callable[[str], str]) -> None:
    book = openpyxl.load_workbook(name)
    header, *rows = book.worksheets[0].rows
    for row in rows:
        cells = {heading.value: cell for heading, cell in zip(header, row, strict=True)}
        if "decision" not in cells or cells["decision"].value != "answered":
            cells["label"].value = label_of(cells["id"].value)
    book.save(name)


def free_port() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def copy(source: Path, name: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, name)

"""The command line itself: its flags, help, completion and messages. No model is run."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import typer

import spscore
from spscore.cli.main import app
from tests.released.replay import FIXTURES
from tests.released.spellings import parse
from tests.released.test_signatures import keywords_of

COMMANDS = typer.main.get_command(app).commands
MANUAL = Path(__file__).parents[3] / "docs" / "reference" / "commands.md"


def flags_of(verb):
    return [flag for param in COMMANDS[verb].params for flag in (*param.opts, *param.secondary_opts) if flag[0] == "-"]


@pytest.mark.parametrize("verb", COMMANDS)
def test_a_command_has_a_flag_for_each_keyword_of_its_function_and_no_other(verb):
    keywords = keywords_of(inspect.signature(getattr(spscore, verb)).parameters)
    assert {param.name for param in COMMANDS[verb].params} - {"quiet", "as_json", "verbose"} == keywords - {"options"}


@pytest.mark.parametrize("verb", COMMANDS)
def test_every_flag_is_in_the_manual_and_in_the_help(cli, verb):
    manual, shown = MANUAL.read_text(encoding="utf-8"), cli(verb, "--help").out
    assert [flag for flag in flags_of(verb) if f"`{flag}" not in manual] == []
    assert [flag for flag in flags_of(verb) if not re.search(rf"^│ (\S+, )?{flag}[ ,]", shown, re.MULTILINE)] == []
    assert all(param.help.endswith(".") for param in COMMANDS[verb].params)


@pytest.mark.parametrize("verb", COMMANDS)
def test_the_help_ends_with_examples_that_parse(cli, verb):
    examples = cli(verb, "--help").out.partition("Examples:\n")[2].strip().splitlines()
    assert examples
    for example in examples:
        assert example.split()[:2] == ["spscore", verb]
        assert parse(example.replace("spscore", "", 1)) not in (0, 2)


def test_the_help_groups_the_flags_in_panels(cli):
    panels = re.findall(r"╭─ (.+?) ─", cli("score", "--help").out)
    groups = ["Reading the input", "Choosing the task", "Running the model", "Handing rows to a large model"]
    assert panels == ["Arguments", "Common options", "Other options", *groups, "Measuring", "Printing"]


def test_the_help_can_be_shown_where_the_output_is_ascii():
    command = [sys.executable, "-m", "spscore", "score", "--help"]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "--batch-tokens" in done.stdout.decode("ascii")


@pytest.mark.parametrize("arguments", [["--help"], ["score", "--help"], ["--version"]])
def test_help_loads_no_slow_library(arguments):
    code = f"import sys; from spscore.cli.main import main; main({arguments}); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in loaded
    assert not set(loaded) & {"numpy", "onnxruntime", "pyarrow", "pydantic", "rich"}


@pytest.mark.parametrize(
    ("flag", "value"), [("precision", "tf32"), ("precision", "fast"), ("device", "cuda:0"), ("device", "cuda:12")]
)
def test_the_cuda_choices_reach_the_python_function(flag, value):
    assert dict(parse(f"score f --{flag} {value}")[1]) == {"data": ["f"], flag: value}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", ["command", "`spscore --help`"]),
        ("scor f", ["'scor'", "'score'"]),
        ("score", ["FILE", "`spscore score --help`"]),
        ("score f --metod mcd", ["--metod", "--method"]),
        ("score f --device cuda:", ["--device", "cuda:1"]),
        ("score f --device cuda:-1", ["--device", "cuda:1"]),
        ("score f --precision fp64", ["--precision", "fp64", "fast"]),
        ("score f --at-risk low", ["--at-risk", "0.01,0.05"]),
        ("score f --out --json", ["--out"]),
        ("finetune base train", ["--out"]),
    ],
)
def test_bad_usage_names_the_mistake(cli, line, words):
    assert cli(*line.split()).refused(*words)


@pytest.mark.parametrize("fault", [ZeroDivisionError("the cause"), EOFError("the cause")])
def test_a_fault_is_one_message_and_shows_its_traceback_on_request(cli, monkeypatch, fault):
    def broken():
        raise fault

    monkeypatch.setitem(vars(spscore), "doctor", broken)
    assert cli("doctor").refused("fault", f"{type(fault).__name__}: the cause", "SPSCORE_TRACEBACK=1")
    monkeypatch.setenv("SPSCORE_TRACEBACK", "1")
    shown = cli("doctor")
    assert shown.status == 2
    assert "in broken" in shown.err


def test_help_that_cannot_be_written_is_one_error(cli, monkeypatch):
    def full(text):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sys.stdout, "write", full)
    assert cli("--help").refused("No space left")


@pytest.mark.parametrize("closed", ["stdout", "stderr"])
@pytest.mark.parametrize(("limit", "status"), [(100, 0), (0, 1), (101, 2)])
def test_a_reader_that_has_gone_changes_neither_the_run_nor_its_status(closed, limit, status):
    reader, writer = os.pipe()
    os.close(reader)
    table = FIXTURES / "tables" / "confidences.csv"
    command = [sys.executable, "-m", "spscore", "check", table, f"--max-auc={limit}", "--junit=gate.xml"]
    done = subprocess.run(
        command, check=False, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, closed: writer}
    )
    os.close(writer)
    assert (done.returncode, Path("gate.xml").exists()) == (status, status < 2)
    assert b"Broken" not in (done.stderr or b"")


@pytest.mark.parametrize("arguments", [["--help"], ["score", "--help"]])
def test_help_that_nobody_reads_is_no_failure(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "spscore", *arguments]
    done = subprocess.run(command, check=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_without_standard_error_no_note_gets_into_the_json(cli, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert json.loads(cli("eval", FIXTURES / "tables" / "confidences.csv", "--json").out)["rows"] == 40


@pytest.mark.parametrize("command", ["eval", "check --max-auc 100", "report", "calibrate --target-coverage 0.5"])
@pytest.mark.parametrize("exists", [True, False])
def test_a_file_names_escape_codes_never_reach_the_terminal(cli, command, exists):
    name = "\x1b[2J\x9b\r\u202e.csv"
    if exists:
        shutil.copy(FIXTURES / "tables" / "confidences.csv", name)
    run = cli(*command.split(), name)
    assert "x1b" in run.out + run.err
    assert not set(run.out + run.err) & set("\x1b\x9b\r\u202e")


@pytest.mark.parametrize("command", ["calibrate", "check"])
def test_help_offers_no_class_of_your_own_where_it_is_refused(cli, command):
    assert ("file.py" in cli(command, "--help").out, "file.py" in cli("eval", "--help").out) == (False, True)


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("Error(s) in loading:\n\tsize mismatch\nSee the docs.", "Error(s) in loading: size mismatch"),
        ("It failed. \n\nTry again.", "It failed."),
        ("", "ValueError"),
    ],
)
def test_a_librarys_error_is_quoted_as_far_as_its_cause(cli, monkeypatch, text, quoted):
    def error_for(text):
        monkeypatch.setitem(vars(spscore), "doctor", Mock(side_effect=ValueError(text)))
        return cli("doctor").err

    assert f"ValueError: {quoted})" in error_for(text)
    assert "out of memory)" in error_for("/a/long/path" * 100 + " out of memory")


def test_ctrl_c_exits_with_130(cli, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(spscore), "doctor", interrupted)
    run = cli("doctor")
    assert (run.status, run.err.count("\n"), "interrupted" in run.err) == (130, 1, True)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("c", ["calibrate", "compare", "check"]),
        ("score f --pre", ["--precision", "--predict"]),
        ("score f --precision f", ["fp32", "fp16", "fast"]),
        ("score f --device c", ["cpu", "cuda"]),
        ("eval d --method mcd,calib_", ["mcd,calib_c", "mcd,calib_r", "mcd,calib_t", "mcd,calib_mcd"]),
        ("report d --ood a b --figure-format s", ["svg"]),
        # With no offer, bash completes file names.
        ("score te", []),
    ],
)
def test_bash_completes_commands_flags_and_values(typed, offered):
    program = Path("spscore").resolve()
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m spscore "$@"\n')
    program.chmod(0o755)
    script = (
        f'eval "$(_SPSCORE_COMPLETE=source_bash ./spscore)"; COMP_WORDS=(spscore {typed}); '
        f'COMP_CWORD={len(typed.split())}; _spscore_completion ./spscore; echo "${{COMPREPLY[@]}}"'
    )
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split() == offered

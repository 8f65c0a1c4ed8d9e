"""Notes, warnings and errors on standard error, and the exit status of each kind of failure."""

import io
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from typer import TyperException

from spscore.errors import InputError, first_line, for_terminal

BAD_INPUT, INTERRUPTED = 2, 130
READERS = ("spscore.data.", "spscore.adapters.", "spscore.tasks.")
"""The loggers whose notes say how a file was read."""


def exit_status_of(work: Callable[[], int]) -> int:
    """Return the status that `work` returns. If it raises an exception, print one message and return that status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return work()
    except KeyboardInterrupt:
        _print("interrupted.", "error: ")
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("SPSCORE_TRACEBACK", "0") not in ("", "0"):
            _print(traceback.format_exc().rstrip(), "")
        _print(_explanation(error), "error: ")
    # After a fault, Python would exit with 1, which a CI job reads as a failed check.
    return BAD_INPUT


@contextmanager
def log_to_stderr(quiet: bool) -> Iterator[None]:
    log, handler = logging.getLogger("spscore"), _Handler()
    level = log.level
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        handler.flush()
        log.removeHandler(handler)
        log.setLevel(level)


def _explanation(error: Exception) -> str:
    if isinstance(error, TyperException):
        command = getattr(getattr(error, "ctx", None), "command_path", "spscore")
        return f"{error.format_message().replace('Value error, ', '')}\nSee `{command} --help`."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, InputError | OSError):
        return str(error)
    return (
        f"this is a fault in spscore, not in your input ({type(error).__name__}: {first_line(error)}).\n"
        "To see the traceback, run the command again with SPSCORE_TRACEBACK=1 in the environment."
    )


def show(text: str) -> None:
    """Print a command's result to standard output."""
    _flush_notes()
    _write(text, sys.stdout)


def _print(text: str, prefix: str) -> None:
    _flush_notes()
    # `sys.stderr` is looked up each time, because the progress bar replaces it while it is shown.
    with suppress(OSError):
        _write(prefix + text.replace("\n", "\n" + " " * len(prefix)), sys.stderr)


def _flush_notes() -> None:
    for handler in logging.getLogger("spscore").handlers:
        handler.flush()


def _write(text: str, stream: TextIO | None) -> None:
    """If nobody reads the stream any more, as after `| head`, the command goes on and keeps its exit status."""
    if stream is None:
        return
    try:
        print(for_terminal(text), file=stream, flush=True)
    except OSError as error:
        discard(stream)
        if not isinstance(error, BrokenPipeError):
            raise


def discard(stream: TextIO) -> None:
    """Send a broken stream's output nowhere. Python's own last flush would fail again, and change the exit status."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


class _Handler(logging.Handler):
    """The notes on how a file was read wait until something else is printed, and then share one line."""

    def __init__(self) -> None:
        super().__init__()
        self._notes: dict[str, list[str]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        message, is_note = record.getMessage(), record.levelno < logging.WARNING
        file = str(record.args[0]) if isinstance(record.args, tuple) and record.args else ""
        if is_note and record.name.startswith(READERS) and message.startswith(f"{file}: "):
            self._notes.setdefault(file, []).append(message.removeprefix(f"{file}: "))
        else:
            _print(message, "" if is_note else f"{record.levelname.lower()}: ")

    def flush(self) -> None:
        waiting, self._notes = self._notes, {}
        for file, notes in waiting.items():
            # A note of two lines ends with advice, which is easiest to copy from the end of the line.
            ordered = sorted(dict.fromkeys(notes), key=lambda note: "\n" in note)
            _print(f"{file}: " + "; ".join(ordered).replace("\n", " "), "")

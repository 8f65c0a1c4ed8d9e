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
    _write(text, sys.stdout)


def _print(text: str, prefix: str) -> None:
    # `sys.stderr` is looked up each time, because the progress bar replaces it while it is shown.
    with suppress(OSError):
        _write(prefix + text.replace("\n", "\n" + " " * len(prefix)), sys.stderr)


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
    def emit(self, record: logging.LogRecord) -> None:
        _print(record.getMessage(), f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else "")

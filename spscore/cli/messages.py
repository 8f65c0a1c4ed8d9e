"""Notes, warnings and errors on standard error, and the exit status of each kind of failure."""

import io
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from typer import TyperException

from spscore.errors import InputError, first_line

BAD_INPUT, INTERRUPTED = 2, 130


def exit_status_of(work: Callable[[], int]) -> int:
    """Return the status that `work` returns. If it raises an exception, print one message and return that status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = work()
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        _print("interrupted.", "error: ")
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python's own last flush would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("SPSCORE_TRACEBACK", "0") not in ("", "0"):
            traceback.print_exc()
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


def _print(text: str, prefix: str) -> None:
    # `sys.stderr` is looked up each time, because the progress bar replaces it while it is shown.
    print(prefix + text.replace("\n", "\n" + " " * len(prefix)), file=sys.stderr)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _print(record.getMessage(), f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else "")

"""Notes, warnings and errors on standard error, and the exit status of each kind of failure."""

import io
import logging
import os
import sys
import traceback
from collections.abc import Callable

from spscore.errors import InputError, first_line

BAD_INPUT, INTERRUPTED = 2, 130


def run_with_messages(work: Callable[[], int], quiet: bool) -> int:
    """Run a command, printing what it logs. Return its exit status, and turn any exception into one message."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("spscore"), _Handler()
    level = log.level
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.addHandler(handler)
    try:
        status = work()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python's own last flush would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        log.error("interrupted.")
        return INTERRUPTED
    except Exception as error:
        # Python would exit with 1, which a CI job reads as a failed check.
        if os.environ.get("SPSCORE_TRACEBACK", "0") not in ("", "0"):
            traceback.print_exc()
        log.error("%s", _explanation(error))
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return BAD_INPUT


def print_message(text: str, prefix: str) -> None:
    # `sys.stderr` is looked up each time, because the progress bar replaces it while it is shown.
    print(prefix + text.replace("\n", "\n" + " " * len(prefix)), file=sys.stderr)


def _explanation(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, InputError | OSError):
        return str(error)
    return (
        f"this is a fault in spscore, not in your input ({type(error).__name__}: {first_line(error)}).\n"
        "To see the traceback, run the command again with SPSCORE_TRACEBACK=1 in the environment."
    )


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage(), f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else "")

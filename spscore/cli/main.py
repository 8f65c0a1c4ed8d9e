"""The `spscore` command."""

import argparse
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from spscore.cli import calibrate, check, doctor, eval, export, finetune, report, score, study
from spscore.errors import InputError
from spscore.version import __version__

COMMANDS = (export, score, calibrate, eval, check, report, finetune, study, doctor)
BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(build_parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("spscore"), _Messages()
    level = log.level
    log.setLevel(logging.WARNING if arguments.pop("quiet", False) else logging.INFO)
    log.addHandler(handler)
    try:
        status: int = arguments.pop("run")(**arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python's own last flush would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except InputError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}." if error.filename else error)
    except KeyboardInterrupt:
        log.error("interrupted.")
        return INTERRUPTED
    except Exception:
        # Python would exit with 1, which a CI job reads as a failed check.
        traceback.print_exc()
        log.error("this is a fault in spscore, not in your input.")
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return BAD_INPUT


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="spscore", description="Tells you which of a text model's predictions to trust.")
    parser.add_argument("--version", action="version", version=f"spscore {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=module.SUMMARY,
            description=module.SUMMARY[0].upper() + module.SUMMARY[1:] + ".",
            # A flag that is not given is not passed on, so each default stands once, in the Python API.
            argument_default=argparse.SUPPRESS,
            # An abbreviation that works today would break when a later flag began the same way.
            allow_abbrev=False,
        )
        module.configure(command)
        command.add_argument("-q", "--quiet", action="store_true", help="print no progress or notes, only warnings")
        command.set_defaults(run=module.run)
    return parser


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"error: {message}\n       See `{self.prog} --help`.\n")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, because the progress bar stands in for standard error while it is shown.
        print(prefix + record.getMessage().replace("\n", "\n" + " " * len(prefix)), file=sys.stderr)

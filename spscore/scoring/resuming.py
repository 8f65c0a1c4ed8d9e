"""What a command keeps beside its outputs until it has finished, so that the same command can resume."""

import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spscore.data.source import allow_open_files
from spscore.outputs.paths import check_writable
from spscore.store.atomic import hidden_beside
from spscore.store.journal import Journal, journal_path, open_journal

log = logging.getLogger(__name__)


def refuse_busy(outputs: Sequence[Path | None]) -> None:
    """Find another run on the same outputs before the input is read, which may take long. Nothing is written."""
    # Each file needs a journal and a spool, and its input may be open too.
    allow_open_files(3 * len(outputs))
    for output in outputs:
        if output and journal_path(output).exists():
            with open_journal(output):
                pass


@contextmanager
def journals(outputs: Sequence[Path | None]) -> Iterator[list[Journal]]:
    """Open each output's journal. All stay locked, and keep their chunks, until the last output is written."""
    paths = [journal_path(output) for output in outputs if output]
    for output in filter(None, outputs):
        check_writable(output)
    with ExitStack() as resources:
        opened = [resources.enter_context(open_journal(output)) for output in outputs]
        try:
            yield opened
        except BaseException:
            if paths and not all(journal.is_empty for journal in opened):
                log.info("what has been scored is kept in %s, where the same command will find it", paths[0].parent)
            raise
        for journal in opened:
            journal.forget()
    for path in filter(Path.exists, paths):
        log.warning(
            "%s: holds a longer run, with another model, file or setting, that did not finish.\n"
            "Resume it with its own command, or delete the file.",
            path,
        )


@contextmanager
def training_folder(output: Path | None) -> Iterator[Path]:
    """A folder to train in, which is removed unless an error leaves the training unused."""
    if output is None:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)
        return
    folder = hidden_beside(output, "training")
    yield folder
    shutil.rmtree(folder)

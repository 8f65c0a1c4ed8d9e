"""What a command keeps beside its outputs until it has finished, so that the same command can resume."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from spscore.store.journal import Journal, journal_path, open_journal
from spscore.workflows.outputs import check_writable

log = logging.getLogger(__name__)


@contextmanager
def journals(outputs: Sequence[Path | None]) -> Iterator[Callable[[Path | None], AbstractContextManager[Journal]]]:
    """Yields a way to open each output's journal. All are kept until the last output is written."""
    runs: dict[Path, set[str]] = {output: set() for output in outputs if output}
    for output in runs:
        check_writable(output)
        with open_journal(output):
            pass

    @contextmanager
    def journal_of(output: Path | None) -> Iterator[Journal]:
        with open_journal(output) as journal:
            yield journal
            if output:
                runs[output] |= journal.runs

    try:
        yield journal_of
    except BaseException:
        if kept := next(filter(Path.exists, map(journal_path, runs)), None):
            log.info("what has been scored is kept in %s, and the same command resumes from it", kept)
        raise
    for output, finished in runs.items():
        with open_journal(output) as journal:
            journal.forget(finished)
        if journal_path(output).exists():
            log.warning(
                "%s: holds a longer run, with another model, file or setting, that did not finish.\n"
                "Resume it with its own command, or delete the file.",
                journal_path(output),
            )


@contextmanager
def workshop(output: Path | None) -> Iterator[Path]:
    """A folder to train in, which is removed unless an error leaves the training unused."""
    if output is None:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)
        return
    folder = output.with_name(f".{output.name[:100]}.training")
    yield folder
    shutil.rmtree(folder)

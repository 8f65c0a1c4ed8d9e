"""A progress bar on a terminal, and an occasional line in a log."""

import datetime
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath

from spscore.errors import printable

log = logging.getLogger(__name__)

LOG_SECONDS = 30
RATE_SECONDS = 2
"""A rate is given once it has been measured for this long."""

Advance = Callable[[float], None]


@contextmanager
def progress(name: str, rows: int, unit: str = "rows") -> Iterator[Advance]:
    """Yield a function to call with the number of rows that have been done since its last call."""
    logged = time.monotonic()
    done = 0.0
    # The first rows also pay for loading the model, so the rate is measured from when they are done.
    first: tuple[float, float] | None = None
    # The command line holds back its notes on the file, and they belong before the wait.
    for handler in logging.getLogger("spscore").handlers:
        handler.flush()

    with _bar(printable(PurePath(name).name)[-30:], rows) as show:

        def advance(more: float) -> None:
            nonlocal done, first, logged
            done, now = done + more, time.monotonic()
            first = first or (done, now)
            status = f"{done:,.0f}/{rows:,} {unit}"
            if done > first[0] and now - first[1] >= RATE_SECONDS:
                rate = (done - first[0]) / (now - first[1])
                left = datetime.timedelta(seconds=round(max(0, rows - done) / rate))
                status += f", {rate:,.{1 if rate >= 1 else 2}f} {unit}/s, {left} left"
            if show:
                show(done, status)
            elif now - logged >= LOG_SECONDS:
                log.info("%s: %s", name, status)
                logged = now

        yield advance


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[float, str], None] | None]:
    """Yield a function that shows how much is done, or None where nobody would see a bar."""
    # --quiet is the only thing that sets the package's own level this high.
    is_quiet = logging.getLogger("spscore").level >= logging.WARNING
    if is_quiet or not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=total, status="starting")
        yield lambda done, status: bar.update(task, completed=done, status=status)

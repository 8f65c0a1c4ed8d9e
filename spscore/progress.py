"""A progress bar on a terminal, and an occasional line in a log."""

import datetime
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from spscore.errors import printable

log = logging.getLogger(__name__)

LOG_SECONDS = 30

Advance = Callable[[float], None]


@contextmanager
def progress(name: str, rows: int, unit: str = "rows") -> Iterator[Advance]:
    """Yield a function to call with the number of rows that have been done since its last call."""
    console = Console(stderr=True)
    # --quiet is the only thing that sets the package's own level this high.
    shown = (console.is_terminal or console.is_jupyter) and logging.getLogger("spscore").level < logging.WARNING
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[status]}")
    started = logged = time.monotonic()
    done = 0.0

    with Progress(*columns, console=console, transient=True, disable=not shown, refresh_per_second=4) as bar:
        task = bar.add_task(printable(PurePath(name).name)[-30:], total=rows, status="starting")

        def advance(more: float) -> None:
            nonlocal done, logged
            done, now = done + more, time.monotonic()
            rate = done / max(now - started, 1e-9)
            left = datetime.timedelta(seconds=round(max(0, rows - done) / rate))
            status = f"{done:,.0f}/{rows:,} {unit}, {rate:,.{1 if rate >= 1 else 2}f} {unit}/s, {left} left"
            bar.update(task, completed=done, status=status)
            if not shown and now - logged >= LOG_SECONDS:
                log.info("%s: %s", name, status)
                logged = now

        yield advance

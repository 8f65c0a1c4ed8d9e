"""The error for a part of spscore that was not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from spscore.errors import InputError


@contextmanager
def export_extra(activity: str) -> Iterator[None]:
    """Goes around an import from `spscore_export`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{activity} needs the [export] extra, and {error.name} is not installed.\n"
            'In a checkout of spscore, run: pip install ".[export]"'
        ) from error

"""The error for a part of spscore that was not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from spscore.errors import InputError


@contextmanager
def extra(name: str, activity: str) -> Iterator[None]:
    """Wrap an import from the extra `name`, so that a missing package gives an error that says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{activity} needs the [{name}] extra, and {error.name} is not installed.\n"
            f'In a checkout of spscore, run: pip install ".[{name}]"'
        ) from error

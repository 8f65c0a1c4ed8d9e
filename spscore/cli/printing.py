"""Printing what a workflow returned."""

import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from spscore.cli.messages import show

if TYPE_CHECKING:
    from spscore.metrics.result import Result


Outcome = TypeVar("Outcome")


def print_results(results: "Result | Iterable[Result]", as_json: bool) -> None:
    from spscore.metrics.result_text import result_text

    listed = results if isinstance(results, Iterable) else [results]
    texts = [json.dumps(result.to_dict()) if as_json else result_text(result) for result in listed]
    show(("\n" if as_json else "\n\n").join(texts))


def print_outcome(outcome: Outcome, as_text: Callable[[Outcome], str], as_json: bool) -> None:
    import msgspec

    show(json.dumps(msgspec.to_builtins(outcome)) if as_json else as_text(outcome))

"""Printing what a workflow returned. The back end is imported late, so that `--help` does not load it."""

import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from spscore.cli.messages import show

if TYPE_CHECKING:
    from spscore.render.document import Document
    from spscore.render.result import Result


Outcome = TypeVar("Outcome")


def print_document(document: "Document") -> None:
    from spscore.render.text import to_text

    show(to_text(document))


def print_results(results: "Result | Iterable[Result]", as_json: bool) -> None:
    from spscore.render.result import result_text

    listed = results if isinstance(results, Iterable) else [results]
    texts = [json.dumps(result.to_dict()) if as_json else result_text(result) for result in listed]
    show(("\n" if as_json else "\n\n").join(texts))


def print_outcome(outcome: Outcome, describe: Callable[[Outcome], "Document"], as_json: bool) -> None:
    import msgspec

    if as_json:
        show(json.dumps(msgspec.to_builtins(outcome)))
    else:
        print_document(describe(outcome))

"""Printing what a workflow returned. The back end is imported late, so that `--help` does not load it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from spscore.cli.messages import show
from spscore.errors import printable

if TYPE_CHECKING:
    from spscore.render.document import Document
    from spscore.render.result import Result


Outcome = TypeVar("Outcome")


def print_document(document: "Document") -> None:
    from spscore.render.text import to_text

    show(to_text(document))


def print_results(results: "Result | Iterable[Result]", given: Mapping[str, Any], as_json: bool, verbose: bool) -> None:
    """`given` are the options that the user typed, which the next command may need too."""
    listed = list(results) if isinstance(results, Iterable) else [results]
    if as_json:
        show("\n".join(json.dumps(result.to_dict()) for result in listed))
        return
    from spscore.cli.next_step import after_measuring

    titles = [f"== {printable(result.source)} ==\n" if len(listed) > 1 else "" for result in listed]
    show("\n\n".join(title + result.to_text(verbose=verbose) for title, result in zip(titles, listed, strict=True)))
    print_next_step(after_measuring(listed, given))


def print_next_step(lines: Sequence[str]) -> None:
    if lines:
        show("\n".join(["", *lines]))


def print_outcome(outcome: Outcome, describe: Callable[[Outcome], "Document"], as_json: bool) -> None:
    import msgspec

    if as_json:
        show(json.dumps(msgspec.to_builtins(outcome)))
    else:
        print_document(describe(outcome))

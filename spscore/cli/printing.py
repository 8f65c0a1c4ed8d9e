"""Printing what a workflow returned."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spscore.metrics.result import Result


def print_results(results: "Result | Iterable[Result]", as_json: bool) -> None:
    from spscore.render.terminal import result_text

    listed = results if isinstance(results, Iterable) else [results]
    texts = [json.dumps(result.to_dict()) if as_json else result_text(result) for result in listed]
    print(*texts, sep="\n" if as_json else "\n\n")


def print_json(record: object) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(record)))

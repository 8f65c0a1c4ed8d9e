"""A contender's side of the benchmark: it loads its model, then scores each file that standard input names."""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Scores = tuple[list[str], list[float]]
"""Each row's prediction and confidence."""


@dataclass(frozen=True)
class Setup:
    folder: str
    """Holds the model in each contender's form."""
    precision: str
    method: str
    passes: int
    """The number of dropout passes."""
    answers_questions: bool
    device: str
    cores: int
    streams: int
    """Batches that run at once, each on its share of the cores."""

    def path(self, name: str) -> Path:
        return Path(self.folder, name)


def serve(load: Callable[[Setup], Callable[[Path, int], Scores]]) -> None:
    """`load` gives a function of a file and the tokens that a batch may hold."""
    # Libraries print to standard output, which is kept for the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    score = load(Setup(**json.loads(sys.argv[1])))
    print("{}", file=replies)
    for line in sys.stdin:
        file, batch_tokens = json.loads(line)
        started = time.perf_counter()
        predictions, confidences = score(Path(file), batch_tokens)
        seconds = time.perf_counter() - started
        reply = {"seconds": seconds, "predictions": predictions, "confidences": confidences, "peak": _peak_bytes()}
        print(json.dumps(reply), file=replies)


def _peak_bytes() -> int:
    """getrusage would count the parent's memory at the fork."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

"""A process that times the calls which standard input names. It is run as a script, under any checkout's spscore."""

import importlib
import json
import os
import sys
import time
import traceback
from pathlib import Path


def main() -> None:
    # The benchmark's modules come from this checkout, and spscore from the one that PYTHONPATH names.
    sys.path.insert(0, str(Path(__file__).parents[2]))
    importlib.import_module("benchmarks")
    del sys.path[0]
    # Libraries print to standard output, which is kept for the replies.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        try:
            reply = timed(**json.loads(line))
        except Exception:
            traceback.print_exc()
            reply = None
        print(json.dumps(reply), file=replies)


def timed(folder: str, function: str, arguments: list[object], options: dict[str, object]) -> dict[str, float]:
    module, name = function.rsplit(".", 1)
    called = getattr(importlib.import_module(module), name)
    os.chdir(folder)
    wall, cpu = time.perf_counter(), _cpu_seconds()
    called(*arguments, **options)
    seconds = {"wall": time.perf_counter() - wall, "cpu": _cpu_seconds() - cpu}
    # The folder is about to be removed.
    os.chdir("..")
    return seconds


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


if __name__ == "__main__":
    main()

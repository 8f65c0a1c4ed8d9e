"""Time every feature beside a peer or a floor, and print a Markdown table: python -m benchmarks.features

A feature is timed as a command, from the start of Python to its exit, and as a call in a Python that has already
imported it. Its peer is timed in the same two ways. All of a row's contenders run in turns, and each figure is the
median of its rounds. A ratio is this checkout's time over the peer's or the other checkout's, so below 1 is faster.

To keep a run short, the other checkout's `export` and `finetune` are timed only as commands, and `export-fp32` reuses
the peer's times from `export`. Inputs and models stay in the cache. A checkout's bundles are exported again when its
export code has changed. Exits 1 if a call fails.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks import machine
from benchmarks.features.catalogue import Case, Feature, features
from benchmarks.features.checkouts import Call, CallError, Checkout
from benchmarks.features.inputs import Inputs

ROOT = Path(__file__).parents[2]
MOST_ROUNDS, ROW_SECONDS = 5, 5
WAYS = {"command": Checkout.as_process, "Python": Checkout.in_python}

Seconds = dict[tuple[str, str], float]
"""By way, and by contender: "this", "peer" or "other"."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(argv)
    if given.rounds is not None and given.rounds < 1:
        parser.error("--rounds must be above 0")
    if given.against and not (given.against / "spscore" / "__main__.py").is_file():
        parser.error(f"--against {given.against}: is not a checkout of spscore")
    cache, roots = given.cache.resolve(), {"this": ROOT, "other": given.against}
    with ExitStack() as resources:
        checkouts = {
            name: resources.enter_context(closing(Checkout(root.resolve(), cache / name, given.clock)))
            for name, root in roots.items()
            if root
        }
        every = {one.name: one for one in features(Inputs(cache, checkouts["this"]), checkouts["this"])}
        names = given.only.split(",") if given.only else list(every)
        if unknown := [name for name in names if name not in every]:
            parser.error(f"--only: {', '.join(unknown)} is not among {', '.join(every)}")

        print(f"{machine.description()}; seconds of {given.clock} time\n")
        headings = ["feature", "input", "peer or floor"]
        headings += [one for way in WAYS for one in (way, "÷ peer", "÷ other")[: 1 + len(checkouts)]]
        print(_line(headings), _line(["---"] * len(headings)), sep="\n", flush=True)
        timer, has_failed = Timer(checkouts, given.rounds), False
        for feature, size in product([every[name] for name in every if name in names], given.sizes):
            cells = [feature.name, feature.cases[size].input, feature.peer]
            try:
                cells += _figures(timer.timed(feature, size), ["peer", "other"][: len(checkouts)])
            except CallError as error:
                print(f"{feature.name}: {error}", file=sys.stderr)
                cells, has_failed = [*cells, "failed", *[""] * (len(headings) - len(cells) - 1)], True
            print(_line(cells), flush=True)
    return int(has_failed)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="NAMES", help="features, with commas between them (default: all)")
    parser.add_argument("--sizes", nargs="+", choices=("small", "large"), default=("small", "large"))
    rounds = f"runs of each contender (default: up to {MOST_ROUNDS}, until the row has taken {ROW_SECONDS} s)"
    parser.add_argument("--rounds", type=int, help=rounds)
    parser.add_argument("--against", type=Path, metavar="PATH", help="another checkout, to time in turns with this one")
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark/features"), help="keeps the inputs")
    return parser


class Timer:
    def __init__(self, checkouts: dict[str, Checkout], rounds: int | None) -> None:
        self._checkouts, self._rounds = checkouts | {"peer": checkouts["this"]}, rounds
        self._slow_peers: dict[str, Seconds] = {}

    def timed(self, feature: Feature, size: str) -> Seconds:
        calls: dict[str, Call] = {}
        for name in self._checkouts:
            with self._tolerating(name):
                self._warm_up(feature, size, name)
                calls[name] = self._call(feature.cases[size], name)
        ways = list(WAYS) if feature.has_command else ["Python"]
        jobs = {(way, name): partial(WAYS[way], self._checkouts[name], calls[name]) for way in ways for name in calls}
        if not feature.imports:
            return self._in_turns(jobs)
        jobs.pop(("Python", "other"), None)
        known = self._slow_peers.setdefault(repr(calls["peer"]), {})
        seconds = known | self._in_turns({key: job for key, job in jobs.items() if key not in known})
        known |= {(way, "peer"): seconds[way, "peer"] for way in ways}
        return seconds

    def _call(self, case: Case, name: str) -> Call:
        return case.peer() if name == "peer" else case.ours(self._checkouts[name])

    def _warm_up(self, feature: Feature, size: str, name: str) -> None:
        """Whatever a first call imports is not counted in Python. Nor is loading a `Predictor`."""
        if feature.imports and name == "other":
            return
        imports = [Call("importlib.import_module", [module]) for module in feature.imports]
        for call in imports or [self._call(feature.cases["small" if feature.has_command else size], name)]:
            self._checkouts[name].in_python(call)

    def _in_turns(self, jobs: dict[tuple[str, str], Callable[[], float]]) -> Seconds:
        seconds: dict[tuple[str, str], list[float]] = {key: [] for key in jobs}
        started = time.perf_counter()
        for done in range(1, (self._rounds or MOST_ROUNDS) + 1):
            for (way, name), job in jobs.items():
                with self._tolerating(name):
                    seconds[way, name].append(job())
            if not self._rounds and (time.perf_counter() - started) * (done + 1) / done > ROW_SECONDS:
                break
        return {key: statistics.median(rounds) for key, rounds in seconds.items() if rounds}

    def _tolerating(self, name: str) -> AbstractContextManager[None]:
        """The other checkout may lack a feature. Its cells are then left blank, and its log has the error."""
        return suppress(CallError) if name == "other" else nullcontext()


def _figures(seconds: Seconds, rivals: Sequence[str]) -> Iterator[str]:
    for way in WAYS:
        ours = seconds.get((way, "this"))
        yield f"{ours:#.3g}" if ours else ""
        yield from (f"{ours / seconds[way, name]:.2f}" if ours and (way, name) in seconds else "" for name in rivals)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    sys.exit(main())

"""Choose the form of `mcd_linear` by leaving one set out: how many layers it counts, and how its divisor is softened.

It takes its models and rows from the studies, and shares their folders, so it trains only what they have not.
"""

import argparse
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from spscore.arrays import Floats
from spscore.data.example import subsample
from spscore.engine.engine import Engine, Outputs
from spscore.engine.sequences import Sequences
from spscore.estimators.methods import Methods
from spscore.estimators.signals import Signals
from spscore.metrics.intervals import Groups
from spscore.metrics.paired import compare
from spscore.scoring.options import RunOptions
from spscore.scoring.recording import Recording
from spscore.scoring.scorer import Scorer
from spscore.store.dump import Dump
from spscore.studies.plan import plan_study

STUDIES = ("nli", "mrpc", "sentiment", "intents", "squad")
UNSEEN_SETS = ("NewsQA", "HotpotQA")
"""These have no part in the choice, and nor has the zero-shot study."""
MOST_ROWS = 3000
LAYER_SHARES = (1 / 2, 2 / 3, 1)
DIVISORS: dict[str, Callable[[Floats], Floats]] = {
    "s": lambda spread: spread + 1e-12,
    "√(0.1 + s²)": lambda spread: np.sqrt(0.1 + spread**2),
    "√(0.25 + s²)": lambda spread: np.sqrt(0.25 + spread**2),
    "0.25 + s": lambda spread: 0.25 + spread,
    "0.5 + s": lambda spread: 0.5 + spread,
    "1 + s": lambda spread: 1 + spread,
}
FORMS = list(product(LAYER_SHARES, DIVISORS))
BEYOND_NOISE = 1.96
IN_DOMAIN = ("SNLI", "MNLI", "MRPC", "SST-2", "Banking77", "SQuAD")
"""A form has to gain on these, and may lose on the others only within noise."""


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=STUDIES, help="default: all")
    parser.add_argument("--out", type=Path, default=Path("artifacts/studies"), help="holds each study's folder")
    given = parser.parse_args(argv)
    logging.basicConfig(level=logging.ERROR)
    changes = {
        name: _changes(dumps)
        for study in given.studies
        for name, dumps in scored_sets(study, given.data, given.out / study / "work")
    }
    points, errors = np.moveaxis(np.array(list(changes.values())), -1, 0)
    # A set's changes are divided by its usual standard error, so that the noisiest sets do not decide.
    scaled = points / errors.mean(axis=1, keepdims=True)
    print("| top layers | divisor | mean change in AUC | in standard errors | worst set, in standard errors |")
    for number, (share, divisor) in enumerate(FORMS):
        figures = points[:, number].mean(), scaled[:, number].mean(), (points / errors)[:, number].max()
        print(f"| {share:.0%} | {divisor} | " + " | ".join(f"{figure:+.2f}" for figure in figures) + " |")
    allowed = np.where(np.isin(list(changes), IN_DOMAIN), 0, BEYOND_NOISE)
    print("\n| set left out | best form that the other sets allow | its change in AUC there |")
    for number, name in enumerate(changes):
        loses = np.delete(points / errors > allowed[:, None], number, axis=0).any(axis=0)
        best = int(np.lexsort((np.delete(scaled, number, axis=0).mean(axis=0), loses))[0])
        change = f"{points[number, best]:+.2f} ± {errors[number, best]:.2f}"
        print(f"| {name} | {FORMS[best][0]:.0%}, {FORMS[best][1]} | {change} |")


def scored_sets(study: str, data: Path, work: Path) -> Iterator[tuple[str, dict[float, Dump]]]:
    """Yield each set's name, and its dump for each share of the layers."""
    plan = plan_study(Path("studies", f"{study}.toml"), data, work, RunOptions(), Methods((), {}))
    (subject,), folder = plan.subjects, work / "spread_forms"
    scorer = Scorer(subject.trials[0].model.bundle(plan.cache), plan.running)
    for rows in (rows for rows in subject.sets if rows.name not in UNSEEN_SETS):
        dumps, remembered = {}, dict[bytes, list[Outputs]]()
        for share in LAYER_SHARES:
            examples, cache = subsample(rows.examples, MOST_ROWS, seed=0), folder / f"{share:.2f}"
            with _counting_only(share, remembered):
                dumps[share] = scorer.score_part(rows.dataset, examples, Recording(spread=True), cache, rows.name)
        yield rows.name, dumps


@contextmanager
def _counting_only(share: float, remembered: dict[bytes, list[Outputs]]) -> Iterator[None]:
    """Keep the variances of the top layers alone. The model runs only for the calls that are not `remembered`."""
    run, calls = Engine.score, Counter[bytes]()

    def score(engine: Engine, sequences: Sequences, *arguments: Any) -> Outputs:
        earlier = remembered.setdefault(key := sequences.ids.tobytes(), [])
        calls[key] += 1
        if len(earlier) < calls[key]:
            earlier.append(run(engine, sequences, *arguments))
        outputs = earlier[calls[key] - 1]
        assert outputs.variances is not None
        return replace(outputs, variances=outputs.variances[:, -round(share * outputs.variances.shape[1]) :])

    with patch.object(Engine, "score", score):
        yield


def _changes(dumps: dict[float, Dump]) -> Floats:
    """Return each form's change from MaxProb's AUC, and its standard error."""
    signals = {share: Signals(dump) for share, dump in dumps.items()}
    log_odds, losses = signals[1].prediction_log_odds, dumps[1].losses("error")
    groups = Groups(dumps[1].array("group_hash"))
    confidences = (log_odds / DIVISORS[divisor](signals[share].spread) for share, divisor in FORMS)
    changes = [compare((log_odds, losses), (confidence, losses), groups).auc for confidence in confidences]
    return np.array([(change.rise, change.se) for change in changes])


if __name__ == "__main__":
    main()

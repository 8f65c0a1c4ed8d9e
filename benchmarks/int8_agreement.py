"""How near int8 is to fp32 on public sets: python -m benchmarks.int8_agreement

Exits 1 where it is not faithful.
"""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import spscore
from benchmarks import work as works
from benchmarks.processes import cache_name
from benchmarks.work import Work

CASES = (
    replace(works.PUBLIC[0], name="SNLI", rows=10_000),
    Work("SST-2", works.SENTIMENT_MODEL, works.SST2, 872, 0),
    replace(works.PUBLIC[2], name="SQuAD", rows=1000),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the models")
    given, faithful = parser.parse_args(), []
    for case in CASES:
        folder = given.cache / cache_name() / Path(case.model).name
        works.prepare_model(case, folder, given.data)
        score = partial(spscore.score, given.data / case.file, model=folder / "bundle", limit=case.rows, device="cpu")
        exact, rounded = (score(precision=p, out=folder / f"{p}.parquet") for p in ("fp32", "int8"))
        faithful.append(compare(case, exact, rounded))
    return int(not all(faithful))


def compare(case: Work, exact: spscore.Result, rounded: spscore.Result) -> bool:
    same = np.mean(exact.table["prediction"].to_numpy() == rounded.table["prediction"].to_numpy())
    before, after = (result.methods["maxprob"].auc for result in (exact, rounded))
    faithful = same >= case.least_same and abs(after - before) <= case.most_auc_change
    print(
        f"{case.name}: {same:.2%} of {exact.rows:,} the same; AUC {before:.3f} to {after:.3f}",
        "MISSED" * (not faithful),
    )
    return bool(faithful)


if __name__ == "__main__":
    sys.exit(main())

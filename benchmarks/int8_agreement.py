"""How near int8 is to fp32 on public sets: python -m benchmarks.int8_agreement

Exits 1 where it is not faithful.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import spscore


@dataclass(frozen=True)
class Case:
    model: str
    file: str
    limit: int | None
    least_same: float
    most_auc_change: float


CASES = {
    "SNLI": Case("cross-encoder/nli-MiniLM2-L6-H768", "snli/snli_1.0_test.jsonl.gz", None, 0.995, 0.1),
    "SST-2": Case("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "sst2/dev.tsv", None, 0.995, 0.1),
    "SQuAD": Case("distilbert/distilbert-base-cased-distilled-squad", "squad1/dev-v1.1.part2.json", 500, 0.98, 0.3),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    data, faithful = parser.parse_args().data, []
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            bundle = spscore.export(case.model, out=Path(folder, "model"))
            exact, rounded = (
                spscore.score(
                    data / case.file, model=bundle, limit=case.limit, precision=p, out=f"{folder}/{p}.parquet"
                )
                for p in ("fp32", "int8")
            )
        faithful.append(compare(name, exact, rounded))
    return int(not all(faithful))


def compare(name: str, exact: spscore.Result, rounded: spscore.Result) -> bool:
    same = np.mean(exact.table["prediction"].to_numpy() == rounded.table["prediction"].to_numpy())
    before, after = (result.methods["maxprob"].auc for result in (exact, rounded))
    faithful = same >= CASES[name].least_same and abs(after - before) <= CASES[name].most_auc_change
    print(f"{name}: {same:.2%} of {exact.rows:,} the same; AUC {before:.3f} to {after:.3f}{' MISSED' * (not faithful)}")
    return bool(faithful)


if __name__ == "__main__":
    sys.exit(main())

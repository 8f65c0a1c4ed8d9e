"""The coverage that a guaranteed threshold gives, by the number of held-out rows.

A dump's labelled rows stand for the population. Held-out sets are drawn from it with replacement, and each
threshold is judged on all of it.
"""

import argparse
from pathlib import Path

import numpy as np

from spscore.metrics.figures import judged_rows
from spscore.metrics.thresholds import Candidates
from spscore.store.dump_file import read_dump

SIZES = (500, 1000, 3000, 10_000)
RISKS = (0.02, 0.05)
DRAWS = 1000
DELTA = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    rows = judged_rows(read_dump(parser.parse_args().dump), "error")
    confidence, wrong = rows.confidences["maxprob"], ~rows.correct
    generator = np.random.default_rng(0)
    for risk in RISKS:
        best = Candidates(confidence, wrong).empirical(risk)
        print(f"target {risk:.0%}: the best coverage is {best.answered / len(wrong) if best else 0:.1%}")
        for size in SIZES:
            samples = (generator.integers(len(wrong), size=size) for _ in range(DRAWS))
            cuts = (Candidates(confidence[drawn], wrong[drawn]).guaranteed(risk, DELTA) for drawn in samples)
            answered = [confidence >= cut.threshold for cut in cuts if cut]
            coverage = np.mean([rows.mean() for rows in answered]) if answered else 0
            over = sum(wrong[rows].mean() > risk for rows in answered)
            print(f"  {size:,} rows: found in {len(answered)}, mean coverage {coverage:.1%}, over the target in {over}")


if __name__ == "__main__":
    main()

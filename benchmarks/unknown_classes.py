"""`auto` and `mahalanobis` on rows of no known class, with none of those among the held-out rows.

A model is trained on Banking77 without some of its intents. Its unknown rows are those intents' test rows, which are
near the known ones, or as many general questions from Natural Questions, which are far from them.
"""

import argparse
import csv
import json
import logging
import random
from collections.abc import Sequence
from pathlib import Path

import spscore

BASE, LEFT_OUT, UNKNOWN = "sentence-transformers/all-MiniLM-L6-v2", 14, "unknown"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of the public sets")
    parser.add_argument("--seed", type=int, default=1, help="chooses the intents that are left out (default: 1)")
    parser.add_argument("--epochs", type=int, default=6, help="default: 6")
    parser.add_argument("--cache", type=Path, default=Path("artifacts/benchmark"), help="keeps the model")
    given = parser.parse_args(argv)
    logging.basicConfig(level=logging.ERROR)
    train, test = (_rows(given.data / "banking77" / name) for name in ("train.csv", "test.csv"))
    left_out = random.Random(given.seed).sample(sorted({row["label"] for row in train}), LEFT_OUT)
    folder = given.cache / f"unknown-classes-{given.seed}-{given.epochs}"
    if not (folder / "bundle").exists():
        rows = [row for row in train if row["label"] not in left_out]
        recipe = {"learning_rate": 2e-4, "epochs": given.epochs, "heldout_share": 0.15}
        spscore.export(spscore.finetune(BASE, rows, out=folder / "model", **recipe), out=folder / "bundle")

    known = [row for row in test if row["label"] not in left_out]
    near = [row["text"] for row in test if row["label"] in left_out]
    lines = (given.data / "nq_open" / "NQ-open.dev.jsonl").read_text().splitlines()
    far = [json.loads(line)["question"] for line in lines[-len(near) :]]
    for name, texts in {"no unknown rows": [], "intents that were left out": near, "general questions": far}.items():
        result = spscore.score(
            [*known, *({"text": text, "label": UNKNOWN} for text in texts)],
            model=folder / "bundle",
            precision="int8",
            method=["auto", "mahalanobis"],
            heldout=folder / "model-heldout.jsonl",
            out_of_scope=UNKNOWN,
        )
        print(f"{name}: {result.rows:,} rows, accuracy {result.accuracy:.1%}")
        for method, measured in result.methods.items():
            change = measured.vs_maxprob
            print(f"  {method}: AUC {measured.auc:.2f}", f"({change.auc:+.2f}, {change.verdict})" if change else "")


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return [{"text": row["text"], "label": row["category"]} for row in csv.DictReader(file)]


if __name__ == "__main__":
    main()

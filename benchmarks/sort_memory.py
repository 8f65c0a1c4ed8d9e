"""Peak memory of `score --sort confidence` as a file of long rows grows tenfold: python -m benchmarks.sort_memory

Exits 1 if sorting adds more than a quarter of the larger file's size to the peak memory.
"""

import argparse
import csv
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.scale import export_tiny_model, peak_megabytes, sentence

NOTE_BYTES = 2000
MOST_ADDED = 0.25
SCORE = ["-m", "spscore", "score", "rows.csv", "--model", "model", "--keep", "all", "--quiet"]
SORT_IN_MEMORY = """
import pyarrow.parquet as pq
table = pq.read_table("unsorted.parquet").sort_by("conf_maxprob")
assert table["id"] == pq.read_table("sorted.parquet", columns=["id"])["id"], "the rows are not in order"
"""
UNSORTED, SORTED = "score to Parquet", "score to Parquet, sorted"
RUNS = {
    UNSORTED: [*SCORE, "--out", "unsorted.parquet"],
    SORTED: [*SCORE, "--sort", "confidence", "--out", "sorted.parquet"],
    "score to a workbook, sorted": [*SCORE, "--sort", "confidence", "--out", "sorted.xlsx"],
    "pyarrow, sorting the dump in memory": ["-c", SORT_IN_MEMORY],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="of the larger file")
    most = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export_tiny_model(folder)
        for rows in (most // 10, most):
            size, peaks = write_rows(folder / "rows.csv", rows), {}
            print(f"{rows:,} rows, in a file of {size:.0f} MB", flush=True)
            for title, arguments in RUNS.items():
                peaks[title] = peak_megabytes(arguments, folder)
                print(f"  {title}: {peaks[title]:.0f} MB", flush=True)
    added = (peaks[SORTED] - peaks[UNSORTED]) / size
    print(
        f"sorting adds {added:.2f} of the file's size (at most {MOST_ADDED}){' MISSED' if added > MOST_ADDED else ''}"
    )
    return int(added > MOST_ADDED)


def write_rows(path: Path, rows: int) -> float:
    """Write unlabelled rows, each with a random note that compresses badly. Return the file's megabytes."""
    generator = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["premise", "hypothesis", "note"])
        writer.writerows(
            [sentence(n), sentence(n * 7919), generator.randbytes(NOTE_BYTES // 2).hex()] for n in range(rows)
        )
    return path.stat().st_size / 2**20


if __name__ == "__main__":
    sys.exit(main())

"""A table's other columns are shown only if they are named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spscore


@pytest.fixture(autouse=True)
def _tables():
    generator = np.random.default_rng(0)
    for name in "ab":
        confidence = generator.uniform(0.5, 1, 60)
        table = {"id": range(60), "confidence": confidence, "correct": generator.random(60) < confidence}
        private = {"Email": [f"person{row}@example.com" for row in range(60)], "tier": ["platinum", "starter"] * 30}
        pd.DataFrame(table | private).to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, (False, False)),
        ({"by": "tier"}, (False, True)),
        ({"keep": "email"}, (True, False)),
        ({"keep": "all"}, (True, True)),
    ],
)
def test_a_report_shows_only_the_columns_that_are_named(options, shown):
    page = Path(spscore.report("a.csv", **options).out).read_text(encoding="utf-8")
    assert ("example.com" in page, "platinum" in page) == shown


def test_a_table_stays_private_after_it_is_written_as_a_dump():
    page = Path(spscore.report(spscore.eval("a.csv", out="a.parquet").out).out).read_text(encoding="utf-8")
    assert "example.com" not in page


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_comparison_shows_only_the_columns_that_are_named(cli, form):
    def output(*flags):
        return cli("compare", "a.csv", "b.csv", "--out", "flips.csv", *form, *flags).out + Path("flips.csv").read_text()

    assert ("example.com" in output(), "platinum" in output()) == (False, False)
    named = output("--keep", "tier")
    assert ("example.com" in named, "platinum" in named) == (False, True)


def test_a_column_that_no_table_has_is_refused(cli):
    assert cli("report", "a.csv", "--keep", "phone").refused("phone", "Email")

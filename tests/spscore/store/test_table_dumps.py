"""The dumps that a release made of tables and logs open without the run that they pretended to have."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import spscore

STORED = Path(__file__).parents[2] / "fixtures" / "v3"
DUMPS, SOURCES = STORED / "table-dumps", STORED / "workflows"
RELEASED_AUCS = {
    "plain": {"maxprob": 4.1133},
    "fitted": {"maxprob": 4.1133, "calib_c": 4.7015, "margin": 4.1431},
    "harness": {"maxprob": 13.2087},
}


@pytest.mark.parametrize("name", RELEASED_AUCS)
def test_it_gives_the_released_figures_and_is_written_again_without_a_run(name):
    result = spscore.eval(DUMPS / f"{name}.parquet", out="again.parquet")
    assert {method: one.auc for method, one in result.methods.items()} == pytest.approx(RELEASED_AUCS[name], abs=1e-4)
    assert result.device == "elsewhere"
    metadata = json.loads(pq.read_schema("again.parquet").metadata[b"spscore"])
    assert ("model" in metadata, metadata["conditions"].get("max_length")) == (False, None)


@pytest.mark.parametrize(("name", "source"), [("plain", "tables/test.csv"), ("harness", "logs/samples.jsonl")])
def test_it_has_the_same_rows_as_its_source_read_today(name, source):
    comparison = spscore.compare(DUMPS / f"{name}.parquet", SOURCES / source)
    assert (comparison.a.unpaired, comparison.b.unpaired, comparison.auc.change) == (0, 0, 0)


def test_its_fitted_method_is_fitted_again_on_a_table_read_today():
    def auc(heldout):
        return spscore.eval(DUMPS / "fitted.parquet", heldout=SOURCES / "tables" / heldout).methods["calib_c"].auc

    assert auc("dev.csv") == pytest.approx(RELEASED_AUCS["fitted"]["calib_c"], abs=1e-4)
    assert auc("test.csv") < auc("dev.csv") - 1


def test_a_tables_column_of_a_papers_calibrator_is_fitted_again_on_heldout_rows():
    table = pd.read_csv(SOURCES / "tables" / "test.csv").assign(conf_calib_c=0.5)
    refitted = spscore.eval(table, method="calib_c", heldout=SOURCES / "tables" / "dev.csv").methods["calib_c"]
    assert refitted.auc == pytest.approx(RELEASED_AUCS["fitted"]["calib_c"], abs=1e-4)
    assert spscore.eval(table, method="calib_c").methods["calib_c"].fit is None

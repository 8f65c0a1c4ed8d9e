"""No output destroys an input, or a file that somebody else wrote or changed."""

import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import spscore

WRITING = {
    "out.parquet": "eval a.csv --out",
    "out.csv": "eval a.csv --out",
    "out.jsonl": "eval a.csv --out",
    "out.xlsx": "eval a.csv --out",
    "flips.parquet": "compare a.csv b.csv --out",
    "flips.csv": "compare a.csv b.csv --out",
    "flips.jsonl": "compare a.csv b.csv --out",
    "gate.md": "check a.csv --max-auc 100 --markdown",
    "gate.xml": "check a.csv --max-auc 100 --junit",
    "page.html": "report a.csv --out",
}


@pytest.fixture(autouse=True)
def _tables():
    generator = np.random.default_rng(0)
    for name in "ab":
        confidence = generator.uniform(0.5, 1, 60)
        table = {"id": range(60), "confidence": confidence, "correct": generator.random(60) < confidence}
        pd.DataFrame(table).to_csv(f"{name}.csv", index=False)


def save_own_table(name):
    table, path = pd.read_csv("b.csv"), Path(name)
    writers = {".parquet": table.to_parquet, ".xlsx": table.to_excel, ".html": table.to_html}
    if path.suffix == ".jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        writers.get(path.suffix, table.to_csv)(path, index=False)
    return path.read_bytes()


@pytest.mark.parametrize("name", WRITING)
def test_somebodys_own_file_is_replaced_only_by_force_and_spscores_own_always(cli, name):
    command, content = [*WRITING[name].split(), name], save_own_table(name)
    assert cli(*command).refused(name, "--force")
    assert Path(name).read_bytes() == content
    assert cli(*command, "--force").status == 0
    assert Path(name).read_bytes() != content
    assert cli(*command).status == 0


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("store", [None, "minimal"])
def test_a_run_replaces_the_rows_that_an_earlier_run_wrote(bundle, data, name, store):
    spscore.score(data, model=bundle, out=name, store=store, limit=2)
    assert spscore.score(data, model=bundle, out=name, store=store, limit=3).rows == 3


@pytest.mark.parametrize("form", ["png", "svg"])
def test_a_reports_plots_replace_only_its_own(form):
    first, *_ = spscore.report("a.csv", figures="plots", figure_format=form).figures
    spscore.report("a.csv", figures="plots", figure_format=form)
    Path(first).write_text("my own drawing")
    with pytest.raises(spscore.InputError, match="--force"):
        spscore.report("a.csv", figures="plots", figure_format=form)


def test_a_workbook_keeps_its_reviewers_edits(cli, bundle, data):
    command = ["score", data, "--model", bundle, "--limit", 5, "--out", "review.xlsx"]
    assert cli(*command).status == 0
    book = openpyxl.load_workbook("review.xlsx")
    book.active["A2"] = "checked"
    book.save("review.xlsx")
    assert cli(*command).refused("review.xlsx", "--force")
    assert openpyxl.load_workbook("review.xlsx").active["A2"].value == "checked"


@pytest.mark.parametrize(
    "command",
    [
        "check a.csv --gold victim.csv --max-auc 50 --markdown victim.csv",
        "check a.csv --gold victim.csv --baseline victim.csv --update",
        "check a.csv --heldout victim.csv --fail-on-drift --junit victim.csv",
        "check a.csv --baseline victim.csv --markdown victim.csv",
        "eval a.csv --threshold victim.csv --out victim.csv",
        "eval a.csv --gold victim.csv --out ./victim.csv",
        "compare a.csv b.csv --threshold victim.csv --out victim.csv",
        "report a.csv --gold victim.html --out victim.html",
        "report a.csv --ood victim.html --out victim.html",
    ],
)
def test_no_output_replaces_an_input_even_by_force(cli, command):
    for name in ("victim.csv", "victim.html"):
        shutil.copy("b.csv", name)
    assert cli(*command.split(), "--force").refused("victim", "input")
    assert Path("victim.csv").read_bytes() == Path("victim.html").read_bytes() == Path("b.csv").read_bytes()


def test_replacing_the_dump_of_another_source_says_whose_it_was(cli, bundle, data):
    Path("other").mkdir()
    other = shutil.copy(data, "other")
    assert "warning" not in cli("score", data, "--model", bundle, "--limit", 7).err
    assert "warning" not in cli("score", f"./{data}", "--model", bundle, "--limit", 7).err
    assert cli("score", other, "--model", bundle, "--limit", 2).warned("test.jsonl", "7 rows", other)


def test_a_study_does_not_write_into_a_folder_of_other_tables(cli, bundle, data):
    Path("study.toml").write_text(
        f'methods = ["margin"]\n[[models]]\nmodel = "{bundle.as_posix()}"\n[[sets]]\nfile = "{data}"\nsetting = "IID"\n'
    )
    shutil.copy("a.csv", "table.csv")
    assert cli("study", "study.toml", "--out", ".").refused("table.csv", "--out")

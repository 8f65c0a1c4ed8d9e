import contextlib
import csv
import inspect
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import peft
import pytest
import transformers

import spscore
from tests import tiny

pytestmark = pytest.mark.usefixtures("small_forests")
ONE_SET = 'methods = ["maxprob"]\n[[models]]\nmodel = "{}"\n[[sets]]\nfile = "a.jsonl"\nsetting = "IID"'
STUDY = """\
methods = ["mcd", "mcd_lite", "calib_c"]
heldout = "heldout.jsonl"
samples = 12
ensemble = true

[[models]]
name = "tiny_nli"
model = "model"

[[sets]]
file = "test.jsonl"
setting = "IID"

[[sets]]
file = "a.jsonl"
setting = "adv"

[[sets]]
file = "b.jsonl"
setting = "ADV"
"""


@pytest.fixture(scope="module")
def other_sets(checkpoint):
    return {name: tiny.labelled_pairs(checkpoint, 30 * seed, seed) for seed, name in enumerate("ab", 2)}


@pytest.fixture
def study_file(bundle, other_sets, data, heldout):
    shutil.copytree(bundle, "model")
    for name, rows in other_sets.items():
        tiny.write_jsonl(Path(f"{name}.jsonl"), rows)
    return write(STUDY)


@pytest.fixture
def no_report(monkeypatch):
    """Plots take most of a tiny study's time."""
    monkeypatch.setattr(inspect.getmodule(spscore.study), "report", lambda *_, **__: SimpleNamespace(out=""))


@pytest.fixture
def scored(batches):
    """The sizes of the dropout-free batches."""
    return batches.plain


def write(text):
    Path("study.toml").write_text(text, encoding="utf-8")
    return Path("study.toml")


def by_key(done):
    return {(f.scope, f.method, f.set or f.setting): f for f in done.figures}


def test_the_table_holds_what_score_gives_for_each_set(cli, study_file):
    run = cli("study", study_file, "--out", "out", "--json")
    figures = {(f["method"], f["set"] or f["setting"]): f for f in json.loads(run.out)["figures"]}
    results = spscore.score(
        ["test.jsonl", "a.jsonl", "b.jsonl"],
        model="model",
        method="mcd,mcd_lite,calib_c",
        heldout="heldout.jsonl",
        samples=12,
    )
    for method, expected in results[0].methods.items():
        assert figures[method, "IID"]["auc"] == pytest.approx(expected.auc)
        assert figures[method, "IID"]["auc_interval"] == pytest.approx(expected.auc_interval)
        assert figures[method, "ADV"]["auc"] == pytest.approx(sum(r.methods[method].auc for r in results[1:]) / 2)
    assert figures["mcd", "test"]["difference_interval"] == pytest.approx(results[0].methods["mcd"].vs_maxprob.interval)
    for method, samples in (("mcd", 12), ("mcd_lite", 10)):
        ensemble = spscore.score("test.jsonl", model="model", method=method, samples=samples, predict="ensemble")
        figure = figures[f"{method}_ensemble", "IID"]
        assert (figure["accuracy"], figure["auc"]) == pytest.approx((ensemble.accuracy, ensemble.methods[method].auc))

    auc = f"{results[0].methods['mcd'].auc:.2f} ["
    assert f"| MCD | {auc}" in Path("out/table.md").read_text(encoding="utf-8")
    latex = Path("out/table.tex").read_text(encoding="utf-8")
    assert all(part in latex for part in (f"MCD & {auc}", "IID & ADV mean & Cost", r"tiny\_nli", r"95\%", "13 passes"))
    assert latex.isascii()
    rows = list(csv.DictReader(Path("out/table.csv").read_text(encoding="utf-8").splitlines()))
    assert [float(row["auc"]) for row in rows] == pytest.approx([f["auc"] for f in figures.values()], rel=1e-5)
    assert "ADV mean" in Path("out/models/tiny_nli/all/report.html").read_text(encoding="utf-8")
    assert spscore.eval("out/models/tiny_nli/all/test.parquet").methods["mcd"].auc == figures["mcd", "IID"]["auc"]


@pytest.mark.usefixtures("fp32_only")
def test_a_model_that_needs_a_flag_of_the_export_is_studied_as_its_bundle(study_file, no_report, checkpoint):
    config = Path(shutil.copytree(checkpoint, Path(study_file).parent / "unnamed"), "config.json")
    config.write_text(config.read_text().replace("BertForSequenceClassification", ""))
    write(ONE_SET.format("unnamed"))
    with pytest.raises(spscore.InputError, match=r"(?s)--task.*spscore export.*bundle"):
        spscore.study(study_file)
    spscore.export(config.parent, task="text-classification", out=config.parent.with_name("bundle"))
    write(ONE_SET.format("bundle"))
    assert spscore.study(study_file).figures


def test_only_what_is_missing_or_stale_is_scored_again(study_file, no_report, scored, rows):
    write(STUDY.replace('"IID"', '"IID"\ndropout_rows = 50'))
    first = spscore.study(study_file)
    assert (by_key(first)["all", "calib_c", "IID"].rows, by_key(first)["dropout", "mcd", "IID"].rows) == (300, 50)
    assert ("all", "mcd", "IID") not in by_key(first)
    scored.clear()
    assert spscore.study(study_file) == first
    write(STUDY.replace('"IID"', '"IID"\ndropout_rows = 50').replace('"calib_c"', '"calib_r"'))
    spscore.study(study_file)
    assert scored == []
    write(STUDY.replace('"IID"', '"IID"\ndropout_rows = 70'))
    spscore.study(study_file)
    assert sum(scored) == 20
    tiny.write_jsonl(Path("b.jsonl"), [row | {"hypothesis": "a new text"} for row in rows[:12:3]])
    assert by_key(spscore.study(study_file))["all", "maxprob", "b"].rows == 4
    assert sum(scored) == 20 + 4 + 4


@pytest.mark.usefixtures("fp32_only")
def test_a_changed_model_is_exported_and_scored_anew(study_file, no_report):
    write(STUDY.replace('"model"', '"./checkpoint"').replace("samples = 12", "samples = 2"))
    for seed in (0, 1):
        tiny.checkpoint(Path("checkpoint"), seed=seed)
        expected = spscore.score("test.jsonl", model=spscore.export("checkpoint")).methods["maxprob"].auc
        assert by_key(spscore.study(study_file))["all", "maxprob", "IID"].auc == pytest.approx(expected)


@pytest.mark.usefixtures("fp32_only")
def test_a_study_trains_each_seed_once_and_never_judges_a_row_that_it_fitted_on(encoder, no_report, batches, caplog):
    train = tiny.animal_rows(120)
    tiny.write_jsonl(Path("train.jsonl"), train)
    tiny.write_jsonl(Path("test.jsonl"), tiny.animal_rows(50, seed=1) + train)
    write(
        f'methods = ["calib_t"]\ncalib_t_base = "{encoder}"\n[[models]]\nbase = "{encoder}"\ntrain = "train.jsonl"\n'
        'seeds = [1, 2]\nlabel_smoothing = 0.1\nepochs = 1\n[[sets]]\nfile = "test.jsonl"\nsetting = "IID"\n'
    )
    done = spscore.study("study.toml", out="out")
    assert [(f.method, f.rows, f.seeds) for f in done.figures if not f.set] == [
        (method, 50, 2) for method in ("maxprob", "label_smoothing", "calib_t")
    ]
    assert sum(path.is_dir() for path in Path("out/work/checkpoints").iterdir()) == 6
    assert re.search(r"\| Label smoothing \| [\d.]+ ± [\d.]+", Path("out/table.md").read_text(encoding="utf-8"))
    assert "120 rows" in caplog.text
    written = {path: path.stat().st_mtime_ns for path in Path("out/work/checkpoints").rglob("*")}
    batches.plain.clear()
    assert spscore.study("study.toml", out="out") == done
    assert {path: path.stat().st_mtime_ns for path in Path("out/work/checkpoints").rglob("*")} == written
    assert batches.plain == []


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ('"calib_c"', '"calib_x"', ["line 1", "calib_x"]),
        ("samples = 12", "sample = 12", ["line 3", "samples"]),
        ("samples = 12", 'samples = "12"', ["line 3", "samples", "int"]),
        ("samples = 12", "samples = 0", ["line 3", "samples"]),
        ("samples = 12", "samples = ", ["TOML", "line 3"]),
        ("samples = 12", 'loss = "f1"', ["line 3", "loss", "error"]),
        ('heldout = "heldout.jsonl"\n', "", ["calib_c", "held"]),
        ('"mcd", "mcd_lite", ', "", ["line 4", "mcd"]),
        ('model = "model"', 'model = "./none"', ["line 6", "none"]),
        ('model = "model"', 'model = "model"\nseeds = [1]', ["line 9", "seeds"]),
        ('model = "model"', 'base = "model"', ["line 6", "train"]),
        ('name = "tiny_nli"', 'name = "../up"', ["line 6", "../up"]),
        ('"adv"', '"hard"', ["line 16", "IID", "OOD", "ADV"]),
        ('setting = "adv"', "", ["line 14", "setting"]),
        ('"b.jsonl"', '"c.jsonl"', ["line 19", "c.jsonl", "--data"]),
        ('"b.jsonl"', '"a.jsonl"', ["line 18", "sets"]),
        ('"b.jsonl"', '"heldout.jsonl"', ["line 18", "fitted"]),
        ('"b.jsonl"', '"bad.jsonl"', ["line 18", "bad.jsonl, line 1", 'label_map = { "maybe" = "CLASS" }']),
        ('"b.jsonl"', '"bad.jsonl"', ['out_of_scope = ["maybe"]']),
        ("samples = 12", 'precision = "int4"', ["line 3", "precision", "int8"]),
        ('model = "model"', 'model = "model"\ndropout = 10', ["line 9", "dropout"]),
        ('model = "model"', 'model = "model"\nseed = 1', ["line 9", "seeds"]),
        ('"calib_c"', '"label_smoothing"', ["line 1", "[[models]]"]),
        ("[[models]]", "[models]", ["line 6", "[[models]]"]),
        ('"b.jsonl"', r'"C:\Users\b.jsonl"', ["line 19", "quotes"]),
        ('"ADV"', '"ADV"\nseed = 1', ["line 21", "seed", "top"]),
        ('"ADV"', '"ADV"\nrows = 0', ["line 21", "rows", " 2"]),
    ],
)
def test_a_mistake_is_found_with_its_line_before_any_model_runs(cli, study_file, scored, right, wrong, words):
    tiny.write_jsonl(Path("bad.jsonl"), [{"premise": "a", "hypothesis": "b", "label": "maybe"}])
    assert cli("study", write(STUDY.replace(right, wrong))).refused("study.toml", *words)
    assert scored == []
    assert not Path("artifacts").exists()


def test_a_study_warns_and_refuses_as_score_does(study_file, no_report, warned, rows):
    numbers = {"contradiction": 2, "entailment": 0, "neutral": 1}
    shifted = [row | {"label": numbers[row["label"]]} for row in rows]
    tiny.write_jsonl(Path("test.jsonl"), [*shifted, shifted[0] | {"premise": "cat " * 200}])
    with pytest.raises(spscore.InputError, match="--label-map 0=entailment"):
        spscore.study(write(STUDY.replace("samples = 12", "samples = 2")))
    assert warned("test", "1 of 301", "truncated")


def test_a_held_out_passage_with_a_sentence_appended_is_left_out_of_a_set(qa_bundle, no_report):
    rows = [{"question": "who", "context": f"{n} " + "the cat " * 20 + "bird", "answers": ["bird"]} for n in range(9)]
    tiny.write_jsonl(Path("heldout.jsonl"), rows[:4])
    tiny.write_jsonl(Path("adv.jsonl"), [row | {"context": row["context"] + " a dog sings"} for row in rows])
    sets = '[[sets]]\nfile = "adv.jsonl"\nsetting = "ADV"'
    done = spscore.study(write(f'methods = []\nheldout = "heldout.jsonl"\n[[models]]\nmodel = "{qa_bundle}"\n{sets}'))
    assert {figure.rows for figure in done.figures} == {5}


def test_a_study_may_have_a_byte_order_mark_crlf_and_decomposed_accents_but_no_other_encoding(cli, study_file):
    study_file.write_text(STUDY.replace("tiny_nli", "cafe\u0301"), encoding="utf-8-sig", newline="\r\n")
    assert cli("study", study_file, "--dry-run").status == 0
    study_file.write_text(STUDY.replace("tiny_nli", "café"), encoding="cp1252")
    assert cli("study", study_file, "--dry-run").refused("study.toml", "UTF-8")


def test_a_dry_run_checks_and_writes_nothing(cli, study_file, scored):
    run = cli("study", study_file, "--dry-run")
    assert (run.status, bool(run.out)) == (0, True)
    assert scored == []
    assert not Path("artifacts").exists()


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[3] / "studies").rglob("*.toml")), ids=lambda p: p.stem)
def test_a_shipped_study_lacks_nothing_but_its_data(cli, path):
    assert cli("study", path, "--data", ".").refused(path.name, "--data")


def test_own_methods_join_a_finished_study_with_no_model_run(study_file, no_report, scored):
    study = STUDY.replace('"mcd", "mcd_lite", "calib_c"', '"auto"').replace("ensemble = true", "")
    first = by_key(spscore.study(write(study)))
    expected = spscore.score("test.jsonl", model="model", method="auto", heldout="heldout.jsonl")
    assert first["all", "auto", "test"].auc == pytest.approx(expected.methods["auto"].auc)

    class Again:
        def confidence(self, signals):
            return signals.probabilities.max(axis=1)

    Path("elsewhere").mkdir()
    Path("mine.py").write_text("class Flat:\n    def confidence(self, signals): return [1] * len(signals)")
    file = write(study.replace('"auto"', '"auto", "mine.py:Flat"')).absolute()
    scored.clear()
    with contextlib.chdir("elsewhere"):
        second = by_key(spscore.study(file, out="../artifacts/studies/study", method=Again))
    assert scored == []
    assert second["all", "again", "test"].auc == first["all", "maxprob", "test"].auc
    assert second["all", "flat", "test"].auc == pytest.approx(100 * (1 - expected.accuracy))


def test_a_set_with_no_dropout_rows_is_left_out_of_their_table(cli, study_file, no_report):
    study = STUDY.replace("ensemble = true", "")
    done = spscore.study(write(re.sub('(?i)(setting = "adv")', r"\1\ndropout_rows = 0", study)))
    assert {figure.set for figure in done.figures if figure.scope == "dropout"} - {None, ""} == {"test"}
    assert {figure.set for figure in done.figures if figure.scope == "all"} >= {"test", "a", "b"}
    assert cli("study", write(re.sub("(setting = .*)", r"\1\ndropout_rows = 0", study))).refused(
        "study.toml", "dropout"
    )


def test_hidden_states_cost_no_dropout_pass_again_and_serve_a_study_without_them(study_file, no_report, batches):
    spscore.study(write(STUDY.replace('"mcd", "mcd_lite", "calib_c"', '"mcd"')))
    assert batches.dropout
    batches.dropout.clear()
    spscore.study(study_file, method="auto")
    assert batches.dropout == []
    batches.plain.clear()
    spscore.study(study_file, method="calib_c")
    assert batches.plain == []


@pytest.mark.usefixtures("fp32_only")
def test_an_adapter_is_exported_again_when_its_base_changes(study_file, no_report, checkpoint):
    shutil.copytree(checkpoint, "base")
    base = transformers.AutoModelForSequenceClassification.from_pretrained(Path("base").absolute())
    peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", r=2)).save_pretrained("adapter")
    base.config.save_pretrained("adapter")
    write(ONE_SET.format("./adapter"))

    def bundles():
        spscore.study(study_file, out="out")
        return set(Path("out/work/bundles").iterdir())

    (first,) = bundles()
    assert bundles() == {first}
    tiny.checkpoint("base", seed=1)
    assert len(bundles() - {first}) == 1


@pytest.mark.usefixtures("no_report")
def test_adding_mcd_linear_repeats_no_dropout_pass_and_keeps_the_line_of_plain_auto(study_file, batches):
    before = by_key(spscore.study(study_file, method="auto"))
    batches.dropout.clear()
    after = by_key(spscore.study(study_file, method="auto,mcd_linear"))
    assert not batches.dropout
    scored = spscore.score("test.jsonl", model="model", method="auto,mcd_linear", heldout="heldout.jsonl")
    for method in ("auto", "mcd_linear"):
        assert after["all", method, "test"].auc == pytest.approx(scored.methods[method].auc, abs=0.05)
        assert "backward" in after["all", method, "test"].cost
    plain = after["all", "auto_one_pass", "test"]
    assert (plain.auc, plain.cost) == (before["all", "auto", "test"].auc, before["all", "auto", "test"].cost)

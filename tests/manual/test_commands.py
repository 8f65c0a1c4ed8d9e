"""The commands and scripts of the README, the tutorial and the guides, run as they are written.

Each page starts in an empty folder, and gets only the files that its "You need" paragraphs name. The tickets are about
animals, and the models are tiny.
"""

import csv
import json
import random
import re
from contextlib import chdir
from pathlib import Path

import openpyxl
import pyarrow.parquet as pq
import pytest

import spscore
from tests import tiny
from tests.manual.pages import ROOT, Command, steps
from tests.manual.reader import Reader, copy
from tests.spscore.adapters.logs import made_logs

# One worker then runs the tutorial once for all the guides.
pytestmark = [pytest.mark.xdist_group("manual"), pytest.mark.usefixtures("small_forests")]

TUTORIAL = ROOT / "docs" / "start" / "tutorial.md"
GUIDES = ROOT / "docs" / "guides"
ANIMALS = ("cat", "dog", "bird")
ENCODER, NLI_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/nli-MiniLM2-L6-H768"


def tickets(count, seed):
    """A ticket's category is the animal that it names. One in four names none, so the model has to guess.

    A ticket that ends with "sings" is about a bird whatever it names. Cut short, it makes the model sure and wrong.
    """
    generator, others = random.Random(seed), [word for word in tiny.WORDS if word not in (*ANIMALS, "sings")]
    for _ in range(count):
        words, animal = generator.choices(others, k=generator.choice([7, 8, 12, 20])), generator.choice(ANIMALS)
        if generator.random() > 0.25:
            words[generator.randrange(len(words))] = animal
        if generator.random() < 0.15:
            words, animal = [*words, "sings"], "bird"
        yield " ".join(words), animal


TICKETS = {"train.csv": list(tickets(3200, "train")), "test.csv": list(tickets(1800, "test"))}


def write_csv(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def bring_tickets(name):
    write_csv(name, ("text", "category"), TICKETS[name])


def category_of(ticket_id):
    return TICKETS["test.csv"][int(ticket_id)][1]


def reader(bring, encoder, stand_ins=()):
    return Reader(bring, category_of, {ENCODER: encoder, "2e-4": "3e-3", **dict(stand_ins)})


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, encoder):
    """The folder that the tutorial leaves, and what its commands printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    with chdir(folder):
        return folder, reader(bring_tickets, encoder).follow(TUTORIAL).printed


@pytest.fixture
def follow(request, encoder):
    """Follow a guide. It gets the files in `supplied`, which are paths or rows, and any others from the tutorial."""

    def followed(guide, supplied=None):
        def bring(name):
            match (supplied or {}).get(name):
                case None:
                    copy(request.getfixturevalue("tutorial")[0] / name, name)
                case Path() as source:
                    copy(source, name)
                case rows if name.endswith(".csv"):
                    write_csv(name, rows[0], (row.values() for row in rows))
                case rows:
                    tiny.write_jsonl(Path(name), rows)

        return reader(bring, encoder).follow(GUIDES / f"{guide}.md").printed

    return followed


def test_every_guide_is_followed_by_a_test():
    followed = re.findall(r'follow\(\s*"([\w-]+)"', Path(__file__).read_text(encoding="utf-8"))
    assert sorted(followed) == sorted(page.stem for page in GUIDES.glob("*.md"))


def test_a_file_that_the_page_did_not_name_fails_it(encoder):
    Path("page.md").write_text("You need `train.csv`.\n\n```sh\nspscore eval test.csv\n```\n")
    with pytest.raises(AssertionError, match=r"error: test\.csv"):
        reader(bring_tickets, encoder).follow(Path("page.md"))


@pytest.mark.usefixtures("fp32_only")
def test_the_readme_exports_scores_and_checks(checkpoint, rows, encoder):
    def bring(name):
        {"checkpoint": lambda: copy(checkpoint, name), "data.jsonl": lambda: tiny.write_jsonl(Path(name), rows)}[name]()

    copy(ROOT / "examples", "examples")
    printed = reader(bring, encoder, {NLI_MODEL: checkpoint}).follow(ROOT / "README.md").printed
    assert all(method in printed["score"] for method in ("mcd_lite", "calib_c"))
    assert "passed" in printed["check"]
    assert set(json.loads(Path("baseline.json").read_text())["sets"][0]["auc"]) == {"maxprob", "calib_c"}


def test_make_demo_runs_the_first_two_commands_of_the_readme():
    first, second, *_ = (step.line for step in steps(ROOT / "README.md") if isinstance(step, Command))
    assert f"demo: $(INSTALLED)\n\t$(BIN)/{first}\n\t$(BIN)/{second}\n" in (ROOT / "Makefile").read_text()


def test_the_install_page_names_real_extras_and_targets(encoder):
    assert "onnxruntime" in reader(None, encoder).follow(ROOT / "docs" / "start" / "install.md").printed["doctor"]


def test_the_tutorial_routes_tickets_within_its_target(tutorial):
    folder, printed = tutorial
    result = spscore.eval(folder / "test.parquet")
    assert result.answered.risk < 0.02 < 1 - result.accuracy
    assert "guaranteed" in printed["calibrate"]
    with (folder / "routed.csv").open() as file:
        assert {row["abstain"] for row in csv.DictReader(file)} == {"True", "False"}


def test_the_pages_need_no_pandas():
    assert not [page for page in (TUTORIAL, *GUIDES.iterdir()) if "pandas" in page.read_text(encoding="utf-8")]


def test_choosing_a_method_ends_with_auto_deployed(follow):
    printed = follow("choose-a-method")
    assert all(method in printed["score"] for method in ("mcd_linear", "calib_c", "auto"))
    assert spscore.Predictor().method == "auto"


def test_each_kind_of_threshold_is_set_and_sliced(follow):
    printed = follow("thresholds")
    assert "estimated out of fold" in printed["calibrate"]
    assert all(animal in printed["eval"] for animal in ANIMALS)


def test_labels_from_two_rounds_set_a_threshold(follow):
    printed = follow("labelling")
    assert "300 rows were drawn, and 300 of them are labelled" in printed["calibrate"]
    assert "in 2 rounds" in printed["calibrate"]


def test_the_audit_finds_the_broken_week(follow):
    assert "of 200 audited answers" in follow("review")["check"]
    columns = zip(*openpyxl.load_workbook("review.xlsx").active.values, strict=True)
    queue = {heading: cells for heading, *cells in columns}
    assert list(queue)[:2] == ["text", "prediction"]
    assert {"p_correct", "runner_up_1", "runner_up_2", "label"} < set(queue)
    assert queue["confidence"] == sorted(queue["confidence"])
    assert (queue["decision"][0], set(queue["decision"])) == ("review", {"review", "answered", "audit"})


def test_the_report_doubts_the_broken_week(follow):
    follow("report")
    page = Path("artifacts/report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("may not hold on week3", "cannot be checked on week1 and week2"))


def test_the_comparison_keeps_the_whole_tickets(follow):
    assert "ship A (test.parquet)" in follow("compare")["compare"]


def test_the_gate_passes_and_then_fails_on_the_risk(follow):
    assert re.search(r"FAIL .*risk", follow("ci")["check"])
    assert [one["name"] for one in json.loads(Path("baseline.json").read_text())["sets"]] == ["test"]


def test_only_the_broken_week_has_drifted(follow):
    assert re.search(r"(?s)ok +week1.*FAIL +week3.*have drifted", follow("drift")["check"])


def test_the_cascade_hands_on_rows_and_teaches_a_student(follow, bundle):
    texts = {
        name: tiny.pairs(count, name) for name, count in (("pool.jsonl", 750), ("new.jsonl", 30), ("texts.jsonl", 60))
    }
    large = spscore.export(tiny.checkpoint(Path("other"), seed=1), out="other-bundle", precision="int8")
    follow("cascade", {"small": bundle, "large": large, **texts})
    assert "stage" in pq.read_schema("artifacts/new.parquet").names
    assert Path("student/config.json").exists()


def test_the_service_answers_a_ticket_and_refuses_a_row_without_text(follow):
    decision, refusal = map(json.loads, follow("service")["curl"].splitlines())
    assert decision["prediction"] in ANIMALS
    assert decision["answer"] == (None if decision["abstain"] else decision["prediction"])
    assert list(refusal) == ["error"]


def test_a_scikit_learn_model_gets_a_threshold(follow):
    follow("scikit-learn")
    result = spscore.eval("test.npz", threshold="rule.json")
    assert result.answered.risk < 0.02 < 1 - result.accuracy


def test_a_log_gets_a_threshold(follow):
    # Each answer is right as often as its log-probability says.
    generator = random.Random(0)
    logprobs = {f"q{number}": -(generator.random() ** 3) for number in range(600)}
    lines = [made_logs.batch_line(name, made_logs.chat({"Paris": value})) for name, value in logprobs.items()]
    gold = [
        {"custom_id": name, "answers": "Paris" if generator.expovariate(1) > -value else "Lyon"}
        for name, value in logprobs.items()
    ]
    follow("llm-logs", {"dev-log.jsonl": lines[:500], "new-log.jsonl": lines[500:], "answers.csv": gold[:500]})
    with Path("decisions.csv").open() as file:
        assert {row["abstain"] for row in csv.DictReader(file)} == {"True", "False"}


def test_the_int8_threshold_outlives_the_smaller_export(follow):
    follow("faster")
    assert not Path("int8-model/model.onnx").exists()
    assert spscore.Predictor("int8-model").threshold == spscore.Predictor().threshold


@pytest.mark.usefixtures("fp32_only")
def test_training_leaves_a_checkpoint_and_a_calibrator(follow):
    follow("training", {"train.csv": [{"text": text, "category": label} for text, label in tickets(240, "few")]})
    assert Path("intents/config.json").exists()
    assert Path("artifacts/model/calibrators/calib_t.json").exists()


def test_the_study_has_a_column_for_each_setting(follow, bundle, rows, heldout_rows):
    sets = {"snli-test.jsonl": rows[:99], "scitail.jsonl": rows[99:198], "stress.csv": rows[198:]}
    printed = follow("study", {"nli": bundle, "snli-dev.jsonl": heldout_rows[:300], **sets})
    assert all(setting in printed["study"] for setting in ("IID", "OOD", "ADV"))

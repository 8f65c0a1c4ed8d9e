"""The tutorial's commands and scripts, run as they are written, on a tiny model and tickets about animals."""

import csv
import json
import random
import shlex
import subprocess
from pathlib import Path

import openpyxl
from markdown_it import MarkdownIt

from tests import tiny

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
ANIMALS = ("cat", "dog", "bird")


def steps():
    """Yield each script and each line of shell, with its language."""
    for block in MarkdownIt().parse(TUTORIAL.read_text(encoding="utf-8")):
        if block.info == "python":
            yield "python", block.content
        elif block.info == "sh":
            yield from (("sh", line) for line in block.content.replace("\\\n", " ").splitlines())


def tickets(count, seed):
    """A ticket's category is the animal that it names. One in ten names none, so the model has to guess."""
    generator, others = random.Random(seed), [word for word in tiny.WORDS if word not in ANIMALS]
    for _ in range(count):
        words, animal = generator.choices(others, k=generator.choice([7, 8, 12, 20])), generator.choice(ANIMALS)
        if generator.random() > 0.1:
            words[generator.randrange(len(words))] = animal
        yield " ".join(words), animal


def test_the_tutorial_runs_and_its_story_holds(cli, encoder):
    for name, count in (("train", 4000), ("test", 800)):
        with Path(f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "category"), *tickets(count, name)])
    for_tiny_model = {"sentence-transformers/all-MiniLM-L6-v2": encoder, "2e-4": "3e-3"}
    names, printed = {}, {}
    for language, text in steps():
        if language == "python":
            exec(text, names)
            continue
        program, *words = (for_tiny_model.get(word, word) for word in shlex.split(text, comments=True))
        if program != "spscore":
            subprocess.run([program, *words], check=True)
            continue
        run = cli(*words)
        assert run.status == text.endswith("# exits with 1"), (text, run.out, run.err)
        printed[words[0]] = printed.get(words[0], "") + run.out

    assert all(words in printed["calibrate"] for words in ("estimated out of fold", "in all groups at once"))
    assert all(words in printed["eval"] for words in ("short", "bird", "temperature", "p_correct"))
    assert "ship A (test.parquet)" in printed["compare"]
    assert all(words in printed["check"] for words in ("a regression", "lost coverage", "have drifted"))
    assert "may not hold on week3" in Path("drift.html").read_text(encoding="utf-8")
    assert "pandas" not in TUTORIAL.read_text(encoding="utf-8")
    assert "300 rows were drawn, and 300 of them are labelled" in printed["calibrate"]
    assert "of 200 audited answers" in printed["check"]
    assert "cannot be checked on week2" in Path("artifacts/report.html").read_text(encoding="utf-8")
    queue = {
        heading: cells for heading, *cells in zip(*openpyxl.load_workbook("review1.xlsx").active.values, strict=True)
    }
    assert list(queue)[:2] == ["text", "prediction"]
    assert queue["confidence"] == sorted(queue["confidence"])
    assert (queue["decision"][0], set(queue["decision"])) == ("review", {"review", "answered", "audit"})
    assert names["result"].answered.risk < 0.02 < 1 - names["result"].accuracy
    assert [one["name"] for one in json.loads(Path("baseline.json").read_text())["sets"]] == ["test"]

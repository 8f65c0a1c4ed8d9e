"""A tagger's scores made elsewhere."""

import json
from pathlib import Path

import numpy as np
import pytest

import spscore
from spscore.errors import InputError
from tests import tiny
from tests.spscore.tasks.token_classification import tagging


@pytest.mark.parametrize("form", ["tags", "columns", "pipeline", "own.jsonl", "own.csv"])
def test_a_table_made_elsewhere_measures_as_the_dump_does(form, tagger, tagged, by_row, by_entity):
    rows = []
    for row, scored in zip(tagged, by_row.table.to_pylist(), strict=True):
        weights = np.exp(np.array(scored["logits"]))
        tags, sure = [tagging.TAGS[n] for n in weights.argmax(1)], (weights.max(1) / weights.sum(1)).tolist()
        found = [
            {"entity_group": e["type"], "score": e["confidence"], "start": e["start"], "end": e["end"]}
            for e in scored["entities"]
        ]
        piped = {"text": " ".join(row["tokens"]), "entities": found, "label": scored["gold_entities"]}
        rows.append(piped if form == "pipeline" else row | {"predictions": tags, "scores": sure})
    file = tiny.write_jsonl(Path("table.jsonl"), rows)
    if form == "columns":
        lines = (map("{} {} {} {}\n".format, *row.values()) for row in rows)
        (file := Path("table.txt")).write_text("\n".join(map("".join, lines)))
    if form.startswith("own"):
        spscore.score(tagged, model=tagger, out=(file := form))
    table = spscore.eval(file)
    assert (table.accuracy, table.f1) == (by_row.accuracy, by_row.f1)
    if form != "pipeline":
        assert table.methods["maxprob"].auc == pytest.approx(by_row.methods["maxprob"].auc)
    entities = spscore.eval(file, unit="entity")
    assert (entities.missed, *(one.auc for one in entities.methods.values())) == pytest.approx(
        (by_entity.missed, by_entity.methods["maxprob"].auc)
    )
    assert spscore.calibrate(file, unit="entity", target_coverage=0.5).labelled == by_entity.rows


ROW = {"tokens": ["Ada", "Byron", "ran"], "ner_tags": ["B-PER", "I-PER", "O"], "scores": [0.9, 0.5, 0.8]}


def test_numbered_tags_need_their_names():
    rows = [ROW | {"predictions": [1, 2, 0]}] * 2
    with pytest.raises(InputError, match="--label-map 0=O"):
        spscore.eval(rows)
    table = spscore.eval(rows, unit="entity", label_map="0=O,1=B-PER,2=I-PER").table
    assert table.select(["entity", "correct", "conf_maxprob"]).to_pylist()[0] == pytest.approx(
        {"entity": "Ada Byron", "correct": True, "conf_maxprob": 0.45}
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": [0.9, 0.5]}, "a confidence for each of 3 words"),
        ({"scores": [0.9, 0.5, 80]}, "where a probability should be"),
        ({"predictions": ["B-PER", "O"]}, "3 words and 2 tags"),
        ({"predictions": None}, "needs a predicted tag"),
    ],
)
def test_a_bad_row_is_named_or_skipped(change, message):
    good = ROW | {"predictions": ROW["ner_tags"]}
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        spscore.eval([good, good | change, good])
    result = spscore.eval([good, good | change, good], skip_bad_rows=True)
    assert (result.rows, result.skipped, result.f1) == (2, 1, 1)


def test_a_pipelines_tokens_are_not_taken_for_entities():
    found = [{"entity": "B-PER", "score": 0.9, "start": 0, "end": 3}]
    with pytest.raises(InputError, match="aggregation_strategy"):
        spscore.eval([{"text": "Ada ran", "entities": found, "label": [[0, 3, "PER"]]}])


def test_parts_of_speech_are_judged_word_by_word():
    assert spscore.eval(tagging.CASES / "pos_table.jsonl").accuracy == 0.75
    Path("a.conll").write_text("dogs NOUN NOUN 0.9\nfood NOUN NOUN 0.8\n\neat VERB NOUN 0.6\nit PRON PRON 0.9\n")
    assert spscore.eval("a.conll", unit="entity").table["correct"].to_pylist() == [True, True, False, True]


def test_positions_tagged_minus_100_count_in_no_verdict_and_no_confidence():
    file = tagging.CASES / "ignored_positions.jsonl"
    result = spscore.eval(file, label_map="0=O,1=B-PER,2=I-PER,5=B-LOC,6=I-LOC")
    scores = json.loads(file.read_text().splitlines()[0])["scores"]
    assert (result.accuracy, result.table["conf_maxprob"][0].as_py()) == pytest.approx((0.75, np.prod(scores[1:-1])))


def test_a_type_that_the_predictions_call_otherwise_is_refused():
    rows = [ROW | {"predictions": ["B-NAME", "I-NAME", "O"]}] * 2
    with pytest.raises(InputError, match=r"(?s)--label-map PER=NAME.*--out-of-scope PER"):
        spscore.eval(rows)
    assert (spscore.eval(rows, label_map="PER=NAME").f1, spscore.eval(rows, out_of_scope="PER").f1) == (1, 0)

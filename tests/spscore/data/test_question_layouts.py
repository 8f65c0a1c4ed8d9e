import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spscore import InputError
from spscore.data.cells import structured
from tests import tiny
from tests.spscore.data.reading import examples, saved

QA, CHOICE = "question-answering", "multiple-choice"
QAS = [
    {"id": "q", "question": "Who?", "answers": [{"text": "Al's", "answer_start": 0}, {"text": "Al"}, {"text": "Al"}]}
]
FLAT = {
    "id": "q",
    "question": "Who?",
    "context": "One. Two.",
    "answers": {"text": ["Al's", "Al"], "answer_start": [0, 0]},
}
ANSWERS = {"id": "q", "question": "Who?", "answers": ["Al's", "Al"]}
EXPECTED = [("q", ("Who?", "One. Two."), ("Al's", "Al"))]


def read(data, task=QA, **options):
    return [(example.id, example.texts, example.gold) for example in examples(data, (), task, **options)]


@pytest.mark.parametrize(
    "lines",
    [
        [{"version": "1.1", "data": [{"title": "T", "paragraphs": [{"context": "One. Two.", "qas": QAS}]}]}],
        [
            {"header": {"split": "dev"}},
            {"id": "", "context": "One. Two.", "qas": [ANSWERS | {"id": "other", "qid": "q"}]},
        ],
        [FLAT],
        [ANSWERS | {"context": {"title": ["T"], "sentences": [["One.", " Two."]]}}],
        [ANSWERS | {"context": [["T", ["One.", "Two."]]]}],
        [ANSWERS | {"ctxs": [{"title": "T", "text": "One. Two."}]}],
        [ANSWERS | {"paragraphs": ["One. Two."]}],
        [ANSWERS | {"passages": [["One. Two.", 0.93]]}],
        [ANSWERS | {"ctxs": "[{'text': 'One. Two.'}]"}],
    ],
)
def test_every_qa_layout_gives_the_same_example(lines):
    assert read(tiny.write_jsonl(Path("data.json"), lines)) == EXPECTED


@pytest.mark.parametrize("write", ["to_csv", "to_excel", "to_parquet"])
@pytest.mark.parametrize(
    "answers",
    [FLAT["answers"], {"text": np.array(["Al's", "Al"], dtype=object)}, ["Al's", "Al"], np.array(["Al's", "Al"])],
)
def test_lists_survive_being_saved_by_pandas(write, answers):
    getattr(pd.DataFrame([FLAT | {"answers": answers}]), write)("data.xlsx")
    assert read("data.xlsx") == EXPECTED


@given(st.lists(st.text()), st.sampled_from([json.dumps, repr]))
def test_any_list_of_texts_written_into_a_cell_comes_back(texts, write):
    assert structured(write(texts), "answers") == texts


@pytest.mark.parametrize("text", ["[1]", "[sic] it was", "{a, b}", '["quoted"] and more'])
def test_a_text_that_merely_starts_like_a_list_stays_text(text):
    assert structured(text, "answers") == text


@pytest.mark.parametrize(
    ("cells", "gold"),
    [
        ({"answers": []}, ("",)),
        ({"answers": {"text": []}}, ("",)),
        ({"answers": ["plausible"], "is_impossible": True}, ("",)),
        ({"answers": [], "is_impossible": False}, None),
        ({"answers": None}, None),
        ({"answer": ""}, None),
        ({}, None),
        ({"answer": 1921}, ("1921",)),
    ],
)
def test_unanswerable_and_unlabelled_questions_are_told_apart(cells, gold):
    assert read([{"question": "Who?", "context": "One."} | cells])[0][2] == gold


def test_one_bad_question_is_named_and_costs_its_article_no_other():
    article = {"title": "T", "paragraphs": [{"context": "One. Two.", "qas": [{"id": "broken"}, *QAS]}]}
    path = saved(json.dumps({"data": [article]}))
    with pytest.raises(InputError, match='record 1: id "broken": the row has no "question"'):
        read(path)
    assert read(path, skip_bad_rows=True) == EXPECTED
    assert examples(path, (), QA, keep="title", skip_bad_rows=True)[0].kept == ("T",)


def test_closed_book_questions_are_refused_for_want_of_a_passage():
    with pytest.raises(InputError, match="no column for the passage"):
        read([{"question": "Who?", "answer": ["Al"]}])


@pytest.mark.parametrize(
    ("cells", "gold"),
    [
        (
            {
                "question": {"stem": "Q", "choices": [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]},
                "answerKey": "B",
            },
            "B",
        ),
        ({"choices": {"label": ["1", "2"], "text": ["x", "y"]}, "answerKey": "2"}, "2"),
        ({"options": {"A": "x", "B": "y"}, "answer": "b"}, "B"),
        ({"choices": ["x", "y"], "label": 0}, "0"),
        ({"choices": ["x", "y"], "answer": "B"}, "1"),
        ({"choices": '["x", "y"]', "answer": "Y"}, "1"),
        ({"A": "x", "B": "y", "C": "", "answer": "B"}, "B"),
        ({"choice1": "x", "choice2": "y", "label": 2}, "2"),
    ],
)
def test_every_multiple_choice_layout_gives_the_same_example(cells, gold):
    assert read([{"question": "Q"} | cells], CHOICE) == [("0", ("Q", "x", "y"), (gold,))]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"choices": ["x", "y"], "label": 3}, "none of the choices"),
        ({"choices": ["x"], "label": 0}, "two or more choices"),
        ({"choices": "x or y", "label": 0}, "no list of choices"),
    ],
)
def test_a_multiple_choice_row_that_cannot_be_read_for_sure_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read([{"question": "Q"} | cells], CHOICE)


@pytest.mark.parametrize(
    ("path", "task", "rows", "unanswerable"),
    [
        ("squad1/dev-v1.1.part1.json", QA, 4961, 0),
        ("squad1/dev-v1.1.part2.json", QA, 5609, 0),
        ("squad2/dev-v2.0.cs224n-half.json", QA, 6078, 3168),
        ("mrqa/SQuAD.jsonl.gz", QA, 10_507, 0),
        ("mrqa/NewsQA.jsonl.gz", QA, 4212, 0),
        ("adversarial_squad/AddSent.json", QA, 3560, 0),
        ("hotpotqa/rpt_dev.jsonl", QA, 300, 0),
        ("nq_open/nq-open-oracle.jsonl.gz", QA, 2655, 0),
        ("commonsenseqa/dev_rand_split.jsonl", CHOICE, 1221, 0),
    ],
)
def test_a_public_file_reads_without_flags_with_its_published_row_count(shared, path, task, rows, unanswerable):
    golds = [gold for _, _, gold in read(shared / path, task)]
    assert (len(golds), golds.count(("",)), golds.count(None)) == (rows, unanswerable, 0)


@pytest.mark.parametrize(
    ("cells", "labels", "golds", "said"),
    [
        ({"A": "x", "B": "y", "C": "z"}, [1, 2, 3], "ABC", "read as positions from 1"),
        ({"choice1": "x", "choice2": "y"}, [0, 1], "12", "read as positions from 0"),
        ({"choices": "['1' '2' '3']"}, [0, 2, -1], ["0", "2", None], "read as positions from 0"),
        ({"choices": "[2, 20, -1]"}, [2, 20, -1], "012", "read as the options' texts"),
        ({"opa": "x", "opb": "y", "opc": "z"}, [0, 1], "AB", "read as positions from 0"),
    ],
)
def test_one_reading_of_the_labels_serves_the_whole_file_and_the_run_says_which(caplog, cells, labels, golds, said):
    rows = [{"question": "Q", "answer": label} | cells for label in labels]
    assert [gold and gold[0] for _, _, gold in read(rows, CHOICE)] == list(golds)
    assert said in caplog.text


def test_labels_that_fit_two_readings_are_refused_and_each_hint_gives_its_reading():
    rows = [{"question": "Q", "choices": ["x", "y", "z"], "answer": label} for label in (1, 2)]
    with pytest.raises(InputError, match=r"(?s)--label-map 0=A,1=B,2=C\n.*--label-map 1=A,2=B,3=C"):
        read(rows, CHOICE)
    for label_map, golds in (("0=A,1=B,2=C", "12"), ("1=A,2=B,3=C", "01")):
        assert [gold[0] for _, _, gold in read(rows, CHOICE, label_map=label_map)] == list(golds)
    with pytest.raises(InputError, match="the options' texts"):
        read([{"question": "Q", "choices": ["1", "0"], "answer": label} for label in (0, 1)], CHOICE)


@pytest.mark.parametrize("encoding", ["utf-32-le", "utf-16-le", "utf-8"])
def test_an_answers_place_is_found_however_it_is_counted(encoding):
    before, width = "🎉🎉 Zoë saw Oslo, and then ", len("a".encode(encoding))
    answers = {"text": ["Oslo"], "answer_start": [len(before.encode(encoding)) // width]}
    rows = [{"question": "Q", "context": before + "Oslo again", "answers": answers}]
    assert examples(rows, (), "question-answering")[0].answer_starts == (len(before),)


def test_option_keys_that_datasets_turned_into_numbers_are_read_by_their_names():
    metadata = {"huggingface": json.dumps({"info": {"features": {"answerKey": {"names": ["B", "C"]}}}})}
    rows = [{"question": "Q", "A": "x", "B": "y", "C": "z", "answerKey": number} for number in (0, 1)]
    assert [gold for _, _, gold in read(pa.Table.from_pylist(rows, metadata=metadata), CHOICE)] == [("B",), ("C",)]


def test_a_list_of_objects_as_numpy_prints_it_is_read():
    assert structured("[{'text': 'a} {b'}\n {'text': 'c'}]", "ctxs") == [{"text": "a} {b"}, {"text": "c"}]

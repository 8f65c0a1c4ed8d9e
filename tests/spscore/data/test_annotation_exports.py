"""Files as annotation tools and fastText write them, and fields inside other fields."""

import json

import pandas as pd
import pytest

from spscore import InputError
from tests.spscore.data.reading import examples, json_lines, read, saved, warnings_in

COLD, LOVELY = "Cold soup.", "Lovely bread."
BOTH = [(COLD, "NEGATIVE"), (LOVELY, "POSITIVE")]
NAMED = [(COLD, "negative"), (LOVELY, "positive")]
THREE = ("negative", "neutral", "positive")


def annotation(*choices, question="sentiment", **more):
    return {"result": [{"from_name": question, "type": "choices", "value": {"choices": list(choices)}}], **more}


def label_studio_task(text, *annotations):
    return {"id": len(text), "annotations": list(annotations), "predictions": [], "data": {"text": text}, "meta": {}}


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


FLAT = [
    {"text": text, "id": n, "mood": label, "annotator": 1, "annotation_id": n, "created_at": "2024", "lead_time": 1.5}
    for n, (text, label) in enumerate(NAMED)
]
EXPORTS = {
    "doccano": json_lines({"text": text, "label": [label], "Comments": []} for text, label in NAMED),
    "doccano 1.4": json_lines({"id": 1, "data": text, "label": [label]} for text, label in NAMED),
    "doccano through pandas": as_csv([{"text": text, "label": [label]} for text, label in NAMED]),
    "Label Studio": json.dumps([label_studio_task(text, annotation(label)) for text, label in NAMED]),
    "Label Studio with predictions": json.dumps(
        [label_studio_task(t, annotation(label)) | {"predictions": [annotation("positive")]} for t, label in NAMED]
    ),
    "Label Studio JSON-MIN": json.dumps(FLAT),
    "Label Studio CSV": as_csv(FLAT),
    "Prodigy, binary": json_lines(
        {"text": text, "label": "POSITIVE", "answer": answer} for text, answer in [(COLD, "reject"), (LOVELY, "accept")]
    ),
    "Prodigy, choices": json_lines(
        {"text": text, "options": [{"id": n, "text": n} for _, n in NAMED], "accept": [label], "answer": "accept"}
        for text, label in NAMED
    ),
    "Prodigy, numbered choices": json_lines(
        {
            "text": text,
            "options": [{"id": 0, "text": "positive"}, {"id": 1, "text": "negative"}],
            "accept": [number],
            "answer": "accept",
        }
        for text, number in [(COLD, 1), (LOVELY, 0)]
    ),
    "Argilla": json_lines(
        {"fields": {"text": text}, "responses": {"label": [{"value": label, "status": "submitted"}]}}
        for text, label in NAMED
    ),
    "Argilla, flattened": json_lines(
        {"text": text, "label.responses": [label, "x"], "label.responses.status": ["submitted", "discarded"]}
        for text, label in NAMED
    ),
    "spaCy": json_lines({"text": t, "cats": {name: float(name == label) for _, name in NAMED}} for t, label in NAMED),
    "fastText": f"__label__negative {COLD}\n__label__positive {LOVELY}\n",
    "fastText with tabs": f"__label__0\t{COLD}\r\n__label__1\t{LOVELY}\r\n",
    "fastText with the label last": f"{COLD} __label__neg\n\n{LOVELY} __label__pos",
    "fastText's labels in a CSV": f"label,text\n__label__negative,{COLD}\n__label__positive,{LOVELY}\n",
    "fastText's numbers in a TSV": f"text\tlabel\n{COLD}\t__label__0\n{LOVELY}\t__label__1\n",
    "one-item lists": json_lines({"text": [text], "label": [n]} for n, (text, _) in enumerate(NAMED)),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_is_read_with_its_labels_and_no_warning(tool, caplog):
    assert read(saved(EXPORTS[tool])) == BOTH
    assert warnings_in(caplog) == []


def test_a_label_list_may_be_empty_but_may_not_name_two_classes():
    assert read([{"text": COLD, "label": []}, {"text": LOVELY, "label": ["pos", "POSITIVE"]}]) == [
        (COLD, None),
        BOTH[1],
    ]
    with pytest.raises(InputError, match="line 2: the row has several labels"):
        read(saved(f"__label__neg {COLD}\n__label__neg __label__pos Mixed.\n"))


def test_annotators_must_agree_unless_one_is_cancelled_or_the_ground_truth(caplog):
    negative, positive = annotation("negative"), annotation("positive")
    tasks = [
        label_studio_task("agreed", negative, negative),
        label_studio_task("disputed", negative, positive),
        label_studio_task("cancelled", annotation("negative", was_cancelled=True), positive),
        label_studio_task("settled", negative, annotation("positive", ground_truth=True)),
        label_studio_task("not done"),
    ]
    assert [row[1] for row in read(tasks)] == ["NEGATIVE", None, "POSITIVE", "POSITIVE", None]
    assert warnings_in(caplog) == ["data: 1 row left unlabelled because their annotators disagree: row 2"]


def test_of_two_questions_the_user_chooses_one():
    results = annotation("negative", question="food")["result"] + annotation("positive", question="staff")["result"]
    tasks = [label_studio_task(COLD, {"result": results})]
    with pytest.raises(InputError, match='could equally be "food" or "staff"'):
        read(tasks)
    assert read(tasks, columns="label=staff") == [(COLD, "POSITIVE")]


def test_a_rejected_label_among_three_classes_leaves_its_row_unlabelled(caplog):
    rows = [{"text": answer, "label": "neutral", "answer": answer} for answer in ("accept", "reject", "ignore")]
    assert read(rows, THREE) == [("accept", "neutral"), ("reject", None), ("ignore", None)]
    assert warnings_in(caplog) == ["data: 2 rows left unlabelled because their label was rejected or ignored: row 2, 3"]


def test_a_verdict_is_found_however_late_its_first_value_comes():
    rows = [{"text": "a", "label": "pos"}] * 1500 + [{"text": COLD, "label": "pos", "answer": "reject"}]
    assert read(rows)[-1] == BOTH[0]


@pytest.mark.parametrize("path", ["data.turns.1.say", "data.turns[1].say", "Data.Turns[1].Say"])
@pytest.mark.parametrize("form", ["rows", "jsonl", "parquet", "csv"])
def test_columns_may_be_paths_into_a_field(form, path):
    rows = [{"data": {"turns": [{"say": "Hi."}, {"say": t}]}, "meta": {"y": y, "n": len(t)}} for t, y in NAMED]
    data = {
        "rows": lambda: rows,
        "jsonl": lambda: saved(json_lines(rows)),
        "parquet": lambda: saved(pd.DataFrame(rows).to_parquet()),
        "csv": lambda: saved(as_csv(rows)),
    }[form]()
    found = examples(data, columns={"text": path, "label": "meta.y"}, keep="meta.n")
    assert [(*e.texts, *e.gold, *e.kept) for e in found] == [(*BOTH[0], "10"), (*BOTH[1], "13")]


def test_a_column_whose_name_has_a_dot_comes_before_a_path():
    assert read([{"data.text": COLD, "data": {"text": LOVELY}}], columns="text=data.text") == [(COLD, None)]


def test_a_column_that_only_looks_like_a_path_does_not_hide_it():
    assert read([{"data_text": COLD, "data": {"text": LOVELY}}], columns="text=data.text") == [(LOVELY, None)]


def test_a_path_that_leads_nowhere_is_named():
    with pytest.raises(InputError, match=r'no row has the field "data\.txt"'):
        read([{"data": {"text": COLD}}], columns="text=data.txt")
    with pytest.raises(InputError, match=r'row 2: the row has no "data\.text"'):
        read([{"data": {"text": COLD}}, {"data": {"other": 1}}], columns="text=data.text")


def test_an_object_in_place_of_a_text_has_its_fields_listed():
    tasks = [{"data": {"story": COLD}, "annotations": [annotation("negative")]}]
    with pytest.raises(InputError, match=r"(?s)fields are: story.*data\.FIELD"):
        read(tasks)
    assert read(tasks, columns="text=data.story") == BOTH[:1]


QUESTION = "Which is a fruit?"


@pytest.mark.parametrize(
    ("header", "label", "columns"),
    [
        ("question,answer0,answer1,answer2,label", "1", None),
        ("question,answerA,answerB,answerC,label", "B", None),
        ("question,Option 1,Option 2,Option 3,answer", "Option 2", None),
        ("question,opa,opb,opc,cop", "b", None),
        ("question,A,B,C,answer", "['B']", None),
        ("question,first,second,third,answer", "pear", "choices=first+second+third"),
        ("q,first,second,third,answer", "second", "question=q,choices=first,second,third"),
        ("q,first,second,third,answer", "B", {"question": "q", "choices": ["first", "second", "third"]}),
    ],
)
def test_options_may_have_a_column_each(header, label, columns):
    (found,) = examples(saved(f"{header}\n{QUESTION},nail,pear,rope,{label}\n"), (), "multiple-choice", columns=columns)
    assert found.texts == (QUESTION, "nail", "pear", "rope")
    assert found.gold == (found.options[1],)


def test_a_blank_option_does_not_move_the_later_ones():
    (found,) = examples(saved(f"question,A,B,C,label\n{QUESTION},nail,,pear,2\n"), (), "multiple-choice")
    assert (found.texts[1:], found.gold) == (("nail", "pear"), ("C",))

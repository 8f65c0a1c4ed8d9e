"""Spans whose offsets are counted in another way than Python's."""

import re

import pytest

import spscore
from spscore.errors import InputError
from spscore.tasks.catalog import task_named
from spscore.tasks.kinds.entities import spans_in
from tests.spscore.data.reading import examples
from tests.spscore.tasks.token_classification.tagging import CASES, TAGS, TASK

ENGLISH = ["🎉 Zoë went to Oslo today", "Zoë left Oslo.", "so 🌧🌧 Oslo saw Zoë"]
CHINESE = ["😀李明今天去了北京开会", "李明喜欢北京的天气"]
NAMES = re.compile("Zoë|Oslo|李明|北京")
COUNTINGS = {
    "characters": ("utf-32-le", 0, 0),
    "utf-16": ("utf-16-le", 0, 0),
    "bytes": ("utf-8", 0, 0),
    "characters-inclusive": ("utf-32-le", 0, -1),
    "utf-16-inclusive": ("utf-16-le", 0, -1),
    "bytes-inclusive": ("utf-8", 0, -1),
    "characters-from-1": ("utf-32-le", 1, 0),
    "characters-from-1-exclusive": ("utf-32-le", 1, 1),
}


def marked(texts, counting, key=None):
    encoding, start_shift, end_shift = COUNTINGS[counting]

    def span(text, found):
        start, end = (len(text[:edge].encode(encoding)) // len("a".encode(encoding)) for edge in found.span())
        return {"start": start + start_shift, "end": end + end_shift, "label": "PER"} | ({key: found[0]} if key else {})

    return [{"text": text, "entities": [span(text, found) for found in NAMES.finditer(text)]} for text in texts]


def entities(data, **options):
    return [[e.texts[0][a:b] for a, b, _ in spans_in(e.gold)] for e in examples(data, TAGS, TASK, **options)]


@pytest.mark.parametrize("counting", COUNTINGS)
@pytest.mark.parametrize(("texts", "key"), [(ENGLISH, None), (CHINESE, "text"), (CHINESE, "word"), (CHINESE, "name")])
def test_word_boundaries_or_stated_texts_show_the_counting(counting, texts, key):
    assert entities(marked(texts, counting, key)) == list(map(NAMES.findall, texts))


@pytest.mark.parametrize("counting", COUNTINGS)
def test_the_flag_says_what_the_file_cannot_show(counting):
    assert entities(marked(CHINESE, counting), offsets=counting) == [["李明", "北京"]] * 2


@pytest.mark.parametrize(("counting", "copies"), [("utf-16", 1), ("characters-inclusive", 100)])
def test_a_file_that_fits_two_countings_is_refused(counting, copies):
    with pytest.raises(InputError, match="--offsets characters or --offsets"):
        entities(marked(CHINESE[1:] * copies if copies > 1 else CHINESE, counting))


def test_one_faulty_span_does_not_shift_the_others():
    rows = [*marked(CHINESE[1:] * 3, "characters"), {"text": "李明喜欢", "entities": [[1, 1, "PER"]]}]
    with pytest.raises(InputError, match="--offsets"):
        entities(rows)


def test_a_part_of_a_word_needs_its_text_or_the_flag_and_keeps_its_text_when_held_out():
    rows = [*marked(ENGLISH, "characters"), {"text": "the Osloer fjord", "entities": [[4, 8, "LOC"]]}]
    with pytest.raises(InputError, match=r"(?s)row 4: .*inside a word.*--offsets characters"):
        entities(rows)
    assert entities(rows, offsets="characters")[-1] == ["Oslo"]
    heldout = map(task_named(TASK).reader.training_row, examples(rows, TAGS, TASK, offsets="characters"))
    assert entities(list(heldout))[-1] == ["Oslo"]


def test_a_canonical_name_is_not_taken_for_the_spans_text():
    span = {"start": 3, "end": 6, "entity": "LOC", "value": "New York"}
    assert entities([{"text": "to NYC", "entities": [span]}]) == [["NYC"]]


def test_gold_and_predicted_spans_may_each_have_their_own_counting():
    assert spscore.eval(CASES / "utf16_table.jsonl").accuracy == 1
    assert spscore.eval(CASES / "utf16_table.jsonl", offsets="utf-16").accuracy == 1


def test_the_sample_files_give_their_entities():
    with pytest.raises(InputError, match="--offsets utf-16"):
        entities(CASES / "utf16_chinese.jsonl")
    assert entities(CASES / "utf16_chinese.jsonl", offsets="utf-16")[0] == ["李明", "北京"]
    assert entities(CASES / "span_pair.jsonl") == [["札幌"], ["奈良"]]
    assert entities(CASES / "ragged_columns.tsv") == [["Mara Lind", "Oslo"]] * 12


@pytest.mark.parametrize("counting", ["characters-from-1", "characters-from-1-exclusive", "characters-inclusive"])
def test_the_first_hint_names_the_counting_that_most_spans_fit(counting):
    rows = [*marked(ENGLISH, counting), {"text": "the Osloer fjord", "entities": [[6, 8, "LOC"]]}]
    with pytest.raises(InputError) as refusal:
        entities(rows)
    hinted = re.search(r"--offsets (\S+)", str(refusal.value))[1]
    assert entities(rows, offsets=hinted)[:-1] == list(map(NAMES.findall, ENGLISH))

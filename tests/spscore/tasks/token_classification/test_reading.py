"""The ways in which people save tagged text, read without a model."""

import json
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spscore
from spscore.errors import InputError
from spscore.tasks.kinds.entities import spans_in
from tests.spscore.data.reading import examples, json_lines, saved, warnings_in
from tests.spscore.tasks.token_classification.tagging import TAGS, TASK, chunks

WORDS = [["Ada", "Byron", "saw", "Rome", "Oslo"], ["#", '"', "no"], ["Zoë"]]
BIO = [["B-PER", "I-PER", "O", "B-LOC", "B-LOC"], ["O", "O", "O"], ["B-PER"]]
TEXTS = list(map(" ".join, WORDS))
SPANS = [[(0, 9, "PER"), (14, 18, "LOC"), (19, 23, "LOC")], [], [(0, 3, "PER")]]
ROWS = [{"tokens": words, "ner_tags": tags} for words, tags in zip(WORDS, BIO, strict=True)]
CONLL_ORDER = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]


def read(data, classes=TAGS, **options):
    return [(e.texts[0], e.gold and spans_in(e.gold)) for e in examples(data, classes, TASK, **options)]


def conll(line="{word} {tag}", tags=BIO, gap="\n", end="\n"):
    sentences = (
        "".join(line.format(word=word, tag=tag, n=n) + end for n, (word, tag) in enumerate(zip(*row, strict=True), 1))
        for row in zip(WORDS, tags, strict=True)
    )
    return gap.join(sentences)


def with_spans(form):
    return [form(text, spans) for text, spans in zip(TEXTS, SPANS, strict=True)]


def objects(spans, start="start", end="end", label="label"):
    return [{start: first, end: last, label: kind} for first, last, kind in spans]


def by_type(spans):
    return {kind: [[a, b] for a, b, one in spans if one == kind] for *_, kind in spans}


def cluener(text, spans):
    groups = {kind: {text[a:b]: [[a, b - 1]] for a, b in places} for kind, places in by_type(spans).items()}
    return {"text": text, "label": groups}


def label_studio(text, spans):
    results = [{"type": "labels", "value": {"start": a, "end": b, "labels": [kind]}} for a, b, kind in spans]
    return {"data": {"text": text}, "annotations": [{"result": results}]}


WORD_ROWS = pd.DataFrame({"sentence_id": range(3), "words": WORDS, "labels": BIO}).explode(["words", "labels"])
KAGGLE = WORD_ROWS.set_axis(["Sentence #", "Word", "Tag"], axis=1).assign(POS="NN")
KAGGLE["Sentence #"] = KAGGLE["Sentence #"].map("Sentence: {}".format).mask(KAGGLE.index.duplicated())

FILES = {
    "a word per row": WORD_ROWS.to_csv(index=False),
    "a word per row, with tabs": WORD_ROWS.to_csv(index=False, sep="\t"),
    "a word per row, under a title": "Entities\n\n" + WORD_ROWS.to_csv(sep="\t").replace("\n2", "\n\n2"),
    "a word per row, with an empty row": WORD_ROWS.to_csv(index=False).replace("\n0,saw", "\n\n0,saw"),
    "a word per row, in JSON": WORD_ROWS.to_json(orient="records", lines=True),
    "a word per row, in documents": WORD_ROWS.assign(doc_id=WORD_ROWS.index, sentence_id=0).to_csv(index=False),
    "a sentence named at its first word": KAGGLE.to_csv(index=False),
    "tags before words": conll("{tag}\t{word}"),
    "two columns": conll(),
    "CoNLL-2003": "-DOCSTART- -X- -X- O\n\n" + conll("{word} NN B-NP {tag}"),
    "tabs, CRLF and a byte-order mark": "\ufeff" + conll("{word}\t{tag}", gap="\t\r\n\r\n", end="\r\n"),
    "CR CR LF": conll(gap="\r\r\n", end="\r\r\n"),
    "a header": "word\ttag\n" + conll("{word}\t{tag}"),
    "saved as CSV": "word,tag\n" + conll("{word},{tag}", gap=",\n").replace('"', '""""'),
    "saved with semicolons": conll("{word};{tag}", gap=";\r\n", end="\r\n").replace('"', '""""'),
    "every cell quoted": conll('"{word}"\t"{tag}"').replace('"""', '""""'),
    "comments and numbers": "# sent_id = 1\n" + conll("{n}\t{word}\t{tag}\tO", gap="\n# text = more\n"),
    "further columns on some lines": conll("{n}\t{word}\t{tag}").replace("-LOC", "-LOC\tQ2\tA city\thttp://a.b"),
    "further columns on most lines": conll().replace("-LOC", "-LOC Q2").replace("-PER", "-PER Q1 painter"),
    "IOB1": conll(tags=[["I-PER", "I-PER", "O", "I-LOC", "B-LOC"], BIO[1], ["I-PER"]]),
    "BIOES": conll(tags=[["B-PER", "E-PER", "O", "S-LOC", "S-LOC"], BIO[1], ["S-PER"]]),
    "BILOU, spelt out": conll(tags=[["B-person", "L-person", "O", "U-Location", "U-Location"], BIO[1], ["U-person"]]),
    "names": json_lines(ROWS),
    "numbers": json_lines(row | {"ner_tags": list(map(TAGS.index, row["ner_tags"]))} for row in ROWS),
    "lists in CSV": pd.DataFrame(ROWS).to_csv(index=False),
    "spaced in CSV": pd.DataFrame({"text": TEXTS, "labels": map(" ".join, BIO)}).to_csv(index=False),
    "doccano": json_lines(with_spans(lambda text, spans: {"text": text, "label": spans})),
    "doccano with relations": json_lines(
        with_spans(lambda text, spans: {"text": text, "entities": objects(spans, "start_offset", "end_offset")})
    ),
    "spans as pairs": json_lines(
        with_spans(lambda text, spans: {"text": text, "entities": [{"span": [a, b], "type": t} for a, b, t in spans]})
    ),
    "pairs beside types": json_lines(
        with_spans(lambda text, spans: {"text": text, "label": [[t, [a, b]] for a, b, t in spans]})
    ),
    "spans by type": json_lines(with_spans(lambda text, spans: {"text": text, "entities": by_type(spans)})),
    "spans by type in CSV": pd.DataFrame({"text": TEXTS, "label": map(by_type, SPANS)}).to_csv(index=False),
    "CLUENER": json_lines(with_spans(cluener)),
    "spans in CSV": pd.DataFrame({"text": TEXTS, "entities": SPANS}).to_csv(index=False),
    "spaCy's pairs": json.dumps(with_spans(lambda text, spans: [text, {"entities": spans}])),
    "spaCy's pairs in lines": json_lines(with_spans(lambda text, spans: [text, {"entities": spans}])),
    "spaCy's documents": json_lines(
        with_spans(lambda text, spans: {"text": text, "ents": objects(spans), "tokens": [{"id": 0, "start": 0}]})
    ),
    "Prodigy": json_lines(
        with_spans(
            lambda text, spans: (
                {"text": text, "_input_hash": 1, "answer": "accept"} | ({"spans": objects(spans)} if spans else {})
            )
        )
    ),
    "Label Studio": json.dumps(with_spans(label_studio)),
}


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_entities(form, caplog):
    assert read(saved(FILES[form])) == list(zip(TEXTS, SPANS, strict=True))
    assert not warnings_in(caplog)


def test_a_limit_counts_sentences_and_not_the_rows_of_their_words():
    assert [spans for _, spans in read(WORD_ROWS, limit=2)] == SPANS[:2]


def test_a_file_of_one_sentence_is_not_taken_for_two_columns_of_words():
    assert read(saved(json_lines(ROWS[:1]))) == [(TEXTS[0], SPANS[0])]


@pytest.mark.parametrize("tags", ["B-PER,I-PER", "B-PER, I-PER", "3,4"])
def test_commas_separate_tags_even_where_none_is_outside(tags):
    assert read([{"sentence": "Ada Byron", "word_labels": tags}]) == [("Ada Byron", [(0, 9, "PER")])]


@pytest.mark.parametrize(
    "content",
    [
        "今天天气很好。\n我们去了北京。\n\n他在上海工作。\n她住在广州。\n",
        "Ada ran home.\nBob sat down.\n\nEve went out.\nTom came in.\n",
        "Context, as ever, matters to Ada.\nBob ran.\n",
    ],
)
def test_prose_is_taken_neither_for_conll_columns_nor_for_a_header(content):
    assert read(saved(content)) == [(line, None) for line in content.splitlines() if line]


def test_numbers_take_the_names_that_a_parquet_file_gives_them():
    table = pa.table({"tokens": WORDS, "ner_tags": [list(map(CONLL_ORDER.index, tags)) for tags in BIO]})
    features = {"ner_tags": {"feature": {"names": CONLL_ORDER, "_type": "ClassLabel"}, "_type": "List"}}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), "a.pq")
    assert [spans for _, spans in read("a.pq")] == SPANS


def test_numbers_in_another_order_are_noticed_and_the_hint_mends_them(tagger, tagged, cli):
    # As in real text, no entity's tag is on most of the words.
    tagged = [*tagged, *[{"tokens": ["a", "the"], "ner_tags": ["O", "O"]}] * 200]
    saved(json_lines(row | {"ner_tags": list(map(CONLL_ORDER.index, row["ner_tags"]))} for row in tagged))
    warning = cli("score", "data.txt", "--model", tagger).err
    assert "Try " in warning
    hint = warning.partition("Try ")[2].splitlines()[0]
    mended = cli("score", "data.txt", "--model", tagger, "--json", *shlex.split(hint))
    assert json.loads(mended.out)["f1"] == spscore.score(tagged, model=tagger).f1
    assert "warning" not in mended.err


def test_a_type_is_mapped_ignored_or_missed_and_two_mapped_types_stay_two_entities():
    rows = [{"tokens": list("abcde"), "tags": ["B-city", "I-river", "B-drug", "B-date", "B-PER"]}]
    with pytest.raises(InputError, match=r'row 1: the model has no type "city", "river", "drug", "date"'):
        read(rows)
    ((_, spans),) = read(rows, label_map={"city": "LOC", "river": "loc", "date": "O"}, out_of_scope="drug")
    assert spans == [(0, 1, "LOC"), (2, 3, "LOC"), (4, 5, "drug"), (8, 9, "PER")]


def test_parts_of_speech_are_judged_word_by_word():
    file = saved("1\tdogs\tNOUN\n2-3\tdon't\t_\n2\tfood\tNOUN\n3\teat\tVERB\n\n", "a.conllu")
    assert read(file, ("VERB", "NOUN")) == [("dogs food eat", [(0, 4, "NOUN"), (5, 9, "NOUN"), (10, 13, "VERB")])]


def test_no_entities_is_a_label_and_no_cell_is_none():
    rows = [{"text": " Ada ", "label": [[0, 5, "PER"]]}, {"text": "a", "label": []}, {"text": "b", "label": None}]
    assert [spans for _, spans in read(rows)] == [[(1, 4, "PER")], [], None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (conll() + "\nNew York B-LOC\n", "line 13: the line has 3 columns, and most have 2"),
        (conll("{word} {tag} {tag}"), 'the tags could equally be "2" or "3"'),
        (json_lines([*ROWS, {"tokens": ["a", "b"], "ner_tags": ["O"]}]), "line 4: the row has 2 words and 1 tag"),
        (json_lines([*ROWS, {"tokens": ["a"], "ner_tags": [-7]}]), 'line 4: the tag "-7" is not among'),
        (json_lines([{"tokens": ["a"] * 9, "ner_tags": [4] * 9}] * 9), "most of its tags are 4"),
        (json_lines([{"text": "Ada", "label": [[0, 4, "PER"]]}] * 2), "line 1: the entity from 0 to 4 marks no part"),
        (
            json_lines([{"text": "🙂 Ada ran", "spans": [{"start": 6, "end": 9, "label": "PER", "text": "Ada"}]}] * 2),
            'line 1: the entity "Ada" is said to be from 6 to 9',
        ),
        ("word,tag\nAda,B-PER\nran,O\n", "one word per row"),
        ("tokens,ner_tags\nAda,B-PER\nByron,I-PER\nran,O\n", "one word per row"),
        ("sentence_id,word,tag\n,Ada,B-PER\n,ran,O\n", "one word per row"),
        ("sentence_id,word,tag\n1,Ada,B-PER\n1,ran,O\n2,Bob,\n2,ran,O\n", "line 4: a word has no tag"),
    ],
)
def test_a_fault_is_named_with_its_line(content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_a_short_line_among_conll_columns_is_a_fault_and_sets_no_width():
    with pytest.raises(InputError, match="line 25: the line has 3 columns, and most have 4"):
        read(saved(2 * (conll("{word} NN B-NP {tag}") + "\n") + "Ada NN B-NP\n"))


def test_a_tagger_of_parts_of_speech_takes_their_column():
    rows = [{"tokens": ["dogs", "eat"], "pos_tags": ["NOUN", "VERB"], "ner_tags": ["B-PER", "O"]}]
    assert read(rows, ("VERB", "NOUN")) == [("dogs eat", [(0, 4, "NOUN"), (5, 8, "VERB")])]
    assert read(rows) == [("dogs eat", [(0, 4, "PER")])]


@pytest.mark.parametrize(
    ("tokens", "tags"),
    [
        (["Zoë", "Byron", "ran"], [-100, 3, 4, -100, 0, -100]),
        (["[CLS]", "Zoë", "By", "##ron", "ran", "[SEP]"], [-100, 3, 4, -100, 0, -100, -100]),
        (["<s>", "▁Zoë", "▁By", "ron", "▁ran", "</s>"], [-100, 3, 4, -100, 0, -100]),
        (["<s>", "Zo", "Ã«", "ĠBy", "ron", "Ġran", "</s>"], [-100, 3, -100, 4, -100, 0, -100]),
    ],
)
def test_tags_that_were_aligned_with_tokens_give_the_words_entities(tokens, tags):
    assert read([{"tokens": tokens, "labels": tags}]) == [("Zoë Byron ran", [(0, 9, "PER")])]


def test_a_word_tagged_minus_100_is_read_by_the_model_and_not_judged(tagger, tagged, by_row):
    rows = [row | {"ner_tags": [-100, *row["ner_tags"][1:]]} for row in tagged]
    table = spscore.score(rows, model=tagger).table
    for row, got, whole in zip(tagged, table.to_pylist(), by_row.table["logits"].to_pylist(), strict=True):
        assert np.allclose(got["logits"], whole[1:], atol=1e-5)
        assert got["correct"] == (chunks([TAGS[n] for n in np.argmax(whole[1:], 1)]) == chunks(row["ner_tags"][1:]))


def test_plain_text_has_a_text_on_each_line_whatever_its_commas_and_quotes(tagger):
    lines = ['the cat, the dog and "a bird', "text", "a man, a woman"]
    saved("\n\n".join(lines))
    expected = spscore.score([{"text": line} for line in lines], model=tagger).table
    assert spscore.score("data.txt", model=tagger).table.equals(expected)


def test_a_classifier_refuses_a_tagging_file_and_reads_one_that_also_has_labels(bundle, rows, cli):
    assert cli("score", saved(conll()), "--model", bundle).refused("looks like a token-classification file")
    extended = [row | {"tokens": ["a"], "entities": [[0, 1, "PER"]]} for row in rows[:5]]
    assert "entities" in spscore.score(extended, model=bundle, keep="entities").table.column_names


def test_the_public_sets_have_their_published_sizes(shared):
    classes = (*TAGS, "B-ORG", "B-MISC")
    assert len(read(shared / "conll/conllpp_test.txt", classes)) == 3453
    rows = read(
        shared / "wnut17/emerging.test.annotated", classes, out_of_scope="corporation,group,product,creative-work"
    )
    assert (len(rows), sum(len(spans) for _, spans in rows)) == (1287, 1079)

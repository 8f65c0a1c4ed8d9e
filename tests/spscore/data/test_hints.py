"""A flag that a message suggests, pasted into a shell, gives the right reading. A column that matters is named."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spscore import InputError
from spscore.data.options import pairs_flag
from spscore.options.forms import pairs
from tests.spscore.data.reading import SENTIMENT, examples, read, saved, warnings_in

NLI = ("entailment", "neutral", "contradiction")
TOPICS = ("World", "Sports", "Business", "Sci/Tech")
POLARITY = ("positive", "neutral", "negative")
FLAG = re.compile(r"--(label-map|out-of-scope|columns|quoting)[ =]((?:'[^']*'|\"'\"|[^\s'])+)")


def said_of(data, caplog, *arguments, **options):
    """Return the error that a reading gives, or else its warnings."""
    caplog.clear()
    try:
        examples(data, *arguments, **options)
    except InputError as error:
        return str(error)
    return "\n".join(warnings_in(caplog))


def suggested(message):
    """Return each flag that a message's advice spells out, as the shell would pass it on."""
    found = FLAG.findall(message.partition("\n")[2])
    whole = [(flag, value) for flag, value in found if not re.search("CLASS|NAME|^instead", value)]
    return [{flag.replace("-", "_"): shlex.split(value)[0]} for flag, value in whole]


def labelled(labels):
    return [{"premise": f"text {n}", "hypothesis": "it", "label": label} for n, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("labels", "classes", "right"),
    [
        ([1, 2, 1], SENTIMENT, ["NEGATIVE", "POSITIVE", "NEGATIVE"]),
        ([2.0, None, 1.0, "-"], SENTIMENT, ["POSITIVE", None, "NEGATIVE", None]),
        ([[2], [1]], SENTIMENT, ["POSITIVE", "NEGATIVE"]),
        (["__label__2", "__label__1"], SENTIMENT, ["POSITIVE", "NEGATIVE"]),
        ([3, 4, 1], TOPICS, ["Business", "Sci/Tech", "World"]),
        ([1] * 40 + [2] * 9000 + [3], NLI, ["entailment"] * 40 + ["neutral"] * 9000 + ["contradiction"]),
        ([0, 4, 2], tuple("12345"), ["1", "5", "3"]),
        ([1, 2], ("LABEL_0", "LABEL_1"), ["LABEL_0", "LABEL_1"]),
        ([1, 2], ("no, thanks", "it's $good"), ["no, thanks", "it's $good"]),
        ([-1, 1], SENTIMENT, ["NEGATIVE", "POSITIVE"]),
        ([-1, 1], SENTIMENT[::-1], ["NEGATIVE", "POSITIVE"]),
        ([-1, 0, 1], POLARITY, ["negative", "neutral", "positive"]),
        (["postive", "negatve"], SENTIMENT, ["POSITIVE", "NEGATIVE"]),
        (["mixed", "pos", "can't tell"], SENTIMENT, ["mixed", "POSITIVE", "can't tell"]),
        (["unhappy", "sad"], ("happy", "sad"), ["unhappy", "sad"]),
        (["NA", "pos"], SENTIMENT, ["NA", "POSITIVE"]),
    ],
)
def test_a_hint_about_labels_gives_the_right_labels_and_no_further_warning(labels, classes, right, caplog):
    hints = suggested(said_of(labelled(labels), caplog, classes))
    # The last hint may be the one that keeps -1 unlabelled.
    hints = [hint for hint in hints if hint != {"label_map": "-1=-"}]
    options = hints[0] if len(hints) == 1 else {"label_map": [hint["label_map"] for hint in hints]}
    assert said_of(labelled(labels), caplog, classes, **options) == ""
    assert [row[-1] for row in read(labelled(labels), classes, **options)] == right


@pytest.mark.parametrize("labels", [[0, 4], [1, 2, 3, 4, 5], [0, 1, 2], [-2, 2]])
def test_no_class_is_suggested_for_numbers_that_could_mean_anything(labels, caplog):
    message = said_of(labelled(labels), caplog)
    assert ",".join(f"{label}=CLASS" for label in labels) in message
    assert suggested(message) == []


@pytest.mark.parametrize("options", [{"skip_bad_rows": True}, {"limit": 1}, {"label_map": "2=POSITIVE"}])
def test_labels_that_count_from_one_are_noticed_when_the_last_is_never_refused(options):
    with pytest.raises(InputError, match="--label-map 1=NEGATIVE,2=POSITIVE"):
        examples(labelled([1, 2]), **options)


@pytest.mark.parametrize(
    ("labels", "label_map", "words"),
    [
        (
            [1, 2],
            "1=POSITIVE,2=POSITIVE",
            ['"1", "2" are each read as "POSITIVE"', "every labelled row has the same class"],
        ),
        (["neg", "pos", "mixed"], "mixed=neg", ['"mixed", "neg" are each read as "NEGATIVE"']),
        (["neg", "pos"], "neg=-", ["every labelled row has the same class"]),
    ],
)
def test_a_map_that_merges_labels_or_leaves_one_class_is_warned_of(labels, label_map, words, caplog):
    message = said_of(labelled(labels), caplog, label_map=label_map)
    assert all(word in message for word in words)


def test_a_minus_beside_a_plus_is_not_left_out_in_silence(caplog):
    rows = labelled(["+", "-"])
    assert "--label-map +=CLASS,-=CLASS" in said_of(rows, caplog)
    assert "--label-map=-=CLASS" in said_of(rows, caplog, label_map="+=POSITIVE")
    assert [row[-1] for row in read(rows, label_map="+=POSITIVE,-=-")] == ["POSITIVE", None]
    assert said_of(rows, caplog, label_map="+=POSITIVE,-=NEGATIVE") == ""
    assert [row[-1] for row in read(rows, label_map="+=POSITIVE,-=NEGATIVE")] == ["POSITIVE", "NEGATIVE"]


def test_a_map_that_swaps_two_labels_is_not_warned_of(caplog):
    assert said_of(labelled([0, 1, "1.0"]), caplog, label_map="0=POSITIVE,1=NEGATIVE") == ""


@pytest.mark.parametrize("marker", ["NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL", "None", "\\N"])
def test_a_marker_of_a_missing_value_means_unlabelled_unless_it_is_a_class(marker, caplog):
    data = saved(f"text,label\n{marker},{marker}\ngood,1\n")
    assert read(data) == [(marker, None), ("good", "POSITIVE")]
    assert f"the label {marker} means unlabelled" in caplog.text
    assert read(data, (marker, "other")) == [(marker, marker), ("good", "other")]
    assert read(data, label_map={marker: "negative"})[0] == (marker, "NEGATIVE")


@pytest.mark.parametrize(
    ("labels", "before", "after"),
    [
        (["EU", "NA", "AS"], ["EU", None, "AS"], ["EU", "NA", "AS"]),
        (["a", "None", "b"], ["a", "None", "b"], ["a", None, "b"]),
        (["-1", "0", "1"], [None, "0", "1"], ["-1", "0", "1"]),
        (["-", "0", "+"], [None, "0", "+"], ["-", "0", "+"]),
        (["-1", "1"], [None, "1"], ["-1", "1"]),
        (["-1", "negative", "positive"], [None, "negative", "positive"], ["-1", "negative", "positive"]),
    ],
)
def test_a_hint_about_a_training_files_labels_changes_that_label_alone(labels, before, after, caplog):
    (hint,) = suggested(said_of(labelled(labels), caplog, ()))
    assert [row[-1] for row in read(labelled(labels), ())] == before
    assert [row[-1] for row in read(labelled(labels), (), **hint)] == after
    assert said_of(labelled(labels), caplog, (), **hint) == ""


LONG = "The museum opens on every day of the week."


@pytest.mark.parametrize(
    ("row", "right", "declined"),
    [
        ({"question": "is it open", "passage": LONG, "label": True}, ("is it open", LONG, "POSITIVE"), "text2="),
        ({"Title": "Hours", "text": LONG, "label": 1}, ("Hours", LONG, "POSITIVE"), "text2="),
        ({"text": "open", "what they, said": LONG, "label": 1}, ("open", LONG, "POSITIVE"), "text2="),
        ({"text": "open", "reply": "No", "label": 1}, ("open", "No", "POSITIVE"), "text2="),
        ({"question": "open", "answer": "Not today", "label": 1}, ("open", "Not today", "POSITIVE"), "text2="),
        ({"text": "open", "label": 0, "label_2": 1}, ("open", "POSITIVE"), "label=label"),
        ({"text": "open", "label": 0, "is_correct": "no"}, ("open", "POSITIVE"), "verdict="),
        ({"text": "open", "label": 0, "true label": 1}, ("open", "POSITIVE"), "label=label"),
        ({"text": "open", "label": "neg", "y_true": "pos"}, ("open", "POSITIVE"), "label=label"),
        ({"text": "open", "label": "neg", "sentiment": "pos"}, ("open", "POSITIVE"), "label=label"),
        ({"text": "open", "label": "neg", "review status": "Rejected"}, ("open", "POSITIVE"), "verdict="),
        ({"text": "open", "label": "neg", "accepted": False}, ("open", "POSITIVE"), "verdict="),
    ],
)
def test_a_column_that_may_change_the_meaning_is_named_with_the_flag_that_uses_it(row, right, declined, caplog):
    # The first row gives no sign of it.
    rows = [{name: cell if name in ("text", "question", "label") else None for name, cell in row.items()}, row]
    rows[0] |= {name: "" for name, cell in row.items() if cell in right[:-1] and rows[0][name] is None}
    hints = [hint["columns"] for hint in suggested(said_of(rows, caplog))]
    columns = [hint for hint in hints if hint != declined]
    assert read(rows, columns=columns)[1] == right
    assert said_of(rows, caplog, columns=declined) == ""


def test_columns_that_change_nothing_are_passed_over_in_silence(caplog):
    row = {"premise": "A dog runs.", "hypothesis": "It moves.", "gold_label": "neutral", "correct": False}
    row |= {"label1": "entailment", "label2": "neutral", "label3": "neutral"}
    row |= {"premise_parse": "( A ( dog runs in the park ) )", "genre": "fiction", "predicted_label": "entailment"}
    assert said_of([row], caplog, NLI) == ""


@pytest.mark.parametrize(
    ("content", "right"),
    [
        ("What is two and two?,3,4,5,6,B\nWhich is a fruit?,pear,brick,nail,rope,A\n", ["4", "pear"]),
        ("What is two and two?\t3\t4\t1\nWhich is a fruit?\tpear\tbrick\t0\n", ["4", "pear"]),
        ("Which letter is first?,B,A,C,B\nWhich is a fruit?,pear,brick,nail,A\n", ["A", "pear"]),
        ("question,A,B,C,label\nOne or two?,one,two,three,1\nWhich fruit?,nail,pear,rope,2\n", ["one", "pear"]),
    ],
)
def test_a_hint_about_a_multiple_choice_file_gives_the_right_options(content, right, caplog):
    hint = suggested(said_of(saved(content), caplog, (), "multiple-choice"))[-1]
    found = examples(saved(content), (), "multiple-choice", **hint)
    assert [e.texts[1 + e.options.index(e.gold[0])] for e in found] == right
    assert said_of(saved(content), caplog, (), "multiple-choice", **hint) == ""


def test_a_multiple_choice_files_unused_passage_and_second_answer_are_named(caplog):
    rows = [{"question": "When?", "story": LONG, "choices": ["never", "daily"], "label": 0, "answer_idx": "B"}]
    hints = [hint["columns"] for hint in suggested(said_of(rows, caplog, (), "multiple-choice"))]
    assert hints == ["context=story", "context=", "label=answer_idx"]
    (found,) = examples(rows, (), "multiple-choice", columns=hints[::2])
    assert (found.texts[0], found.gold) == (f"{LONG} When?", ("1",))


names = st.text("ab-,'\"$ *é\\", min_size=1, max_size=6).map(lambda name: " ".join(name.split())).filter(bool)


@given(st.dictionaries(names, names, min_size=1, max_size=3))
def test_suggested_pairs_survive_the_shell_and_the_parser(mapping):
    words = shlex.split(pairs_flag("--label-map", mapping))
    values = [word.removeprefix("--label-map=") for word in words if word != "--label-map"]
    assert pairs("--label-map", values, "") == mapping
    assert not any(word.startswith("-") for word in words if not word.startswith("--label-map"))


@pytest.mark.parametrize(
    ("early", "late", "flag"),
    [
        ({}, {"passage": LONG}, "text2=passage"),
        ({"status": "approved"}, {"status": "rejected"}, "verdict=status"),
        ({"true_label": 0}, {"true_label": 1}, "label=true_label"),
    ],
)
def test_a_column_is_named_although_it_only_tells_after_many_rows(early, late, flag, caplog):
    rows = [{"text": "open", "label": 0} | cells for cells in [early] * 1500 + [late]]
    assert flag in said_of(rows, caplog)

"""What `help` shows of each public function, and how the shared keywords are checked."""

import inspect
import pydoc
import re
from dataclasses import asdict

import numpy as np
import pytest

import spscore
from spscore.scoring.options import Options, RunOptions, TableOptions, as_flags, split_options

WITH_TABLES = ["eval", "compare", "check", "report", "finetune"]
PUBLIC = ["score", "calibrate", *WITH_TABLES, "export", "study", "Predictor"]


def described(function):
    section = inspect.getdoc(function).partition("\nArgs:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w+): (.+(?:\n {8}.+)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


@pytest.mark.parametrize("name", PUBLIC)
def test_help_shows_every_keyword_with_its_meaning_and_an_example(name):
    function = getattr(spscore, name)
    keywords, meanings = list(inspect.signature(function).parameters), described(function)
    assert list(meanings) == keywords
    assert [key for key, meaning in meanings.items() if len(meaning.split()) < 4 or not meaning.endswith(".")] == []
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert "**" not in shown
    assert ("Attributes:" if name == "Predictor" else "Returns:") in shown
    assert f"spscore.{name}(" in shown.partition("Example:")[2]


@pytest.mark.parametrize(("name", "shared"), [("calibrate", Options), *((name, TableOptions) for name in WITH_TABLES)])
def test_a_shared_keyword_is_described_in_the_same_words_everywhere(name, shared):
    here, in_score = described(getattr(spscore, name)), described(spscore.score)
    assert [here[key] for key in shared.__annotations__] == [in_score[key] for key in shared.__annotations__]


def test_each_shared_keyword_reaches_the_reader_or_the_run():
    reading, running = split_options({})
    not_shared = {"keep", "ignore_gold", "gold", "for_sheet"}
    assert set(Options.__annotations__) == {*asdict(reading), *asdict(running)} - not_shared


@pytest.mark.parametrize(("name", "keyword"), [("eval", "samples"), ("calibrate", "keep"), ("score", "ignore_gold")])
def test_a_keyword_that_the_verb_does_not_have_is_a_type_error(name, keyword):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        getattr(spscore, name)("unread.jsonl", **{keyword: 1})


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        *(("samples", value) for value in (0, 1001, "3", 2.5)),
        *(("seed", value) for value in (-1, 2**63, 2**70)),
        *(("device", value) for value in ("gpu", "cuda:x", 0)),
        ("batch_tokens", 0),
        ("limit", 0),
        ("precision", "int4"),
        ("sheet", 1),
    ],
)
def test_a_bad_value_is_an_input_error_that_names_its_flag(keyword, value):
    with pytest.raises(spscore.InputError, match=f"^--{keyword.replace('_', '-')}"):
        split_options({keyword: value})


def test_a_dumps_flags_do_not_depend_on_the_order_of_the_keywords():
    options = {"seed": 1, "limit": 5, "samples": 2, "columns": {"text": "Body"}}
    assert as_flags(*split_options(options)) == ("--columns=text=Body", "--limit=5", "--samples=2", "--seed=1")


def test_none_means_not_given_and_numpy_values_are_accepted():
    assert split_options(dict.fromkeys(Options.__annotations__)) == split_options({})
    given = {"samples": np.int32(3), "seed": np.array(7), "precision": np.str_("tf32"), "device": "cuda:1"}
    reading, running = split_options(given | {"skip_bad_rows": np.True_})
    assert running == RunOptions(samples=3, seed=7, precision="tf32", device="cuda:1")
    assert reading.skip_bad_rows is True
    assert type(running.precision) is str

"""What `help` shows of each public function, and how the shared keywords are checked."""

import inspect
import json
import pydoc
import re
from fractions import Fraction

import numpy as np
import pyarrow.parquet as pq
import pytest

import spscore

WITH_TABLES = ["eval", "compare", "check", "report", "finetune"]
PUBLIC = ["score", "calibrate", *WITH_TABLES, "export", "study", "Predictor"]
TABLE_KEYWORDS = ["columns", "encoding", "quoting", "sheet", "skip_bad_rows", "label_map", "out_of_scope"]
SHARED_KEYWORDS = [
    *TABLE_KEYWORDS,
    *("limit", "task", "labels", "prompt", "chat", "stop", "max_new_tokens", "unit"),
    *("device", "precision", "samples", "seed", "predict", "max_length", "threads", "batch_tokens"),
]


def metadata_of(data, bundle, **options):
    return json.loads(pq.read_schema(spscore.score(data, model=bundle, **options).out).metadata[b"spscore"])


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


@pytest.mark.parametrize(
    ("name", "shared"), [("calibrate", SHARED_KEYWORDS), *((name, TABLE_KEYWORDS) for name in WITH_TABLES)]
)
def test_a_shared_keyword_is_described_in_the_same_words_everywhere(name, shared):
    here, in_score = described(getattr(spscore, name)), described(spscore.score)
    assert [here[key] for key in shared] == [in_score[key] for key in shared]


@pytest.mark.parametrize("keyword", [keyword for keyword in SHARED_KEYWORDS if keyword != "out_of_scope"])
def test_no_shared_keyword_is_ignored(bundle, data, keyword):
    with pytest.raises(spscore.InputError):
        spscore.score(data, model=bundle, **{keyword: object()})


def test_out_of_scope_which_takes_any_label_is_not_ignored_either(bundle, rows):
    assert spscore.score([rows[0] | {"label": "other"}], model=bundle, out_of_scope="other").accuracy == 0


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
def test_a_bad_value_is_an_input_error_that_names_its_flag(bundle, data, keyword, value):
    with pytest.raises(spscore.InputError, match=f"^--{keyword.replace('_', '-')}"):
        spscore.score(data, model=bundle, **{keyword: value})


def test_a_dumps_flags_do_not_depend_on_the_order_of_the_keywords(bundle, data):
    options = {"seed": 1, "limit": 5, "samples": 2, "columns": {"text": "premise"}}
    for given in (options, dict(reversed(options.items()))):
        flags = metadata_of(data, bundle, **given)["flags"]
        assert flags == ["--columns=text=premise", "--limit=5", "--samples=2", "--seed=1"]


def test_none_means_not_given_and_numpy_values_are_accepted(bundle, data):
    assert metadata_of(data, bundle, **dict.fromkeys(SHARED_KEYWORDS)) == metadata_of(data, bundle)
    given = {"samples": np.int32(3), "seed": np.array(7), "precision": np.str_("int8"), "skip_bad_rows": np.True_}
    plain = {name: value.item() for name, value in given.items()}
    assert metadata_of(data, bundle, **given) == metadata_of(data, bundle, **plain) != metadata_of(data, bundle)


@pytest.mark.parametrize(("keyword", "value"), [("precision", "tf32"), ("device", "cuda:1")])
def test_the_cuda_choices_pass_the_checks_that_come_before_the_bundle_is_opened(data, keyword, value):
    with pytest.raises(spscore.InputError, match=r"^nowhere"):
        spscore.score(data, model="nowhere", **{keyword: value})


def test_a_switch_may_be_0_or_1_a_share_any_real_number_and_a_loss_a_results_own():
    table = {"confidence": [0.9, 0.8, 0.6, 0.3], "correct": [1, 0.75, 0.25, 0]}
    result = spscore.eval(table, skip_bad_rows=1)
    assert spscore.eval(table, loss=result.loss).to_dict() == result.to_dict()
    assert [spscore.check(table, threshold=0.7, max_risk=risk).passed for risk in (Fraction(1, 5), ".1")] == [
        True,
        False,
    ]

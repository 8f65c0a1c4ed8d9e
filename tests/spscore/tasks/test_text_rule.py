"""One rule says whether two texts are the same answer, in a log and in a table."""

import numpy as np
import pytest

import spscore
from spscore.tasks.kinds.squad import judge_extracted
from spscore.tasks.kinds.text_rule import judge_text

DIFFERENT = [
    *[("1/2", "12"), ("-1/2", "1/2"), ("B-", "B+"), ("A-", "A+"), ("O-", "O+"), ("C++", "C#"), ("C", "C++")],
    *[("3.5 kg", "35 kg"), ("1.5 million", "15 million"), ("-5 °C", "5 °C"), ("x = -3", "x = 3"), ("-$5", "$5")],
    *[("**-5**", "5"), ("2^3", "23"), ("2³", "23"), ("1½", "11/2"), ("Hepatitis A", "Hepatitis"), ("<5", ">5")],
    *[("3:15", "31.5"), ("(1, -2)", "(-1, 2)"), ("(0, 1)", "[0, 1]"), ("€1.50", "€150"), ("€5", "$5"), ("5!", "5")],
    *[("-5", "5"), ("3.14", "314"), (".5", "5"), ("1,5", "15"), ("+", "-"), ("", "A"), ("The", "A"), ("?", ".")],
    *[("(1+2)*3", "1+2*3"), ("a + b", "+ b"), ("A or B", "or B"), ("vitamin A intake", "vitamin intake")],
    *[("1.2.3", "1.2.30"), ("f'(x)", "f(x)"), ("1" * 30 + "2", "1" * 30 + "3"), ("It is Paris.", "Paris")],
    *[("x != 5", "x = 5"), ("!x", "x"), ("O(n!)", "O(n)"), ("(n+1)!", "(n+1)")],
    *[(text, text.replace("-", " ")) for text in ("2-sqrt(3)", "10-pi", "pi-1", "xy-1", "x-sin(x)", "1-2pi", "ab-cd")],
    *[(text, text.replace("-", " ")) for text in ("1-alpha", "1-erf(x)", "2*width-height", "1-cos x", "It is 4-ln2")],
]
SAME = [
    *[("A.", "A"), ("(a)", "A"), ("A)", "a"), ("The Nile.", "nile"), ("a cat", "Cat"), ("An apple!", "the apple")],
    *[("$1,000.", "1000.0"), ("12", "12.0"), ("+5", "5"), ("−5", "-5"), (".5", "0.50"), ("3.50 kg", "3.5kg")],
    *[("**Paris**", "Paris"), ('"Paris."', "Paris"), ("**-5**", "-5"), ("c++.", "C++"), ("U.S.", "US")],
    *[("Paris, France", "Paris France"), ("well-known", "well known"), ("1990–1995", "1990-1995"), ("x=3", "x = 3")],
    *[("vitamin a intake", "Vitamin A intake"), ("東京。", "東京"), ("cafe\u0301", "Café"), ("Ada’s", "Ada's")],
    *[("B!", "b"), ("Yes!!", "yes"), ("東京！", "東京"), ("Oman!", "Oman")],
    *[(text, text.replace("-", " ")) for text in ("COVID-19", "10-year-old", "x-ray", "Jay-Z", "omega-3", "10-km")],
    *[(text, text.replace("-", " ")) for text in ("Jean-Paul", "log-normal", "beta-blocker", "GPT-4", "4-by-4")],
    *[("10-pi", "10 - pi"), ("2−sqrt(3)", "2 - sqrt(3)"), ("xy-1", "xy - 1")],
]
LAYOUTS = {
    "log": lambda prediction, gold: {"prediction": prediction, "answer": gold, "logprobs": [-0.1]},
    "table": lambda prediction, gold: {"prediction": prediction, "label": gold, "confidence": 0.9},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("pairs", "right"), [(DIFFERENT, False), (SAME, True)])
def test_signs_and_symbols_count_and_case_articles_and_number_formats_do_not(layout, pairs, right):
    rows = [LAYOUTS[layout](*pair) for pair in [("yes", "yes"), *pairs]]
    _, *verdicts = spscore.eval(rows).table["correct"].to_pylist()
    assert [pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict is not right] == []


def test_plain_words_get_the_verdict_and_f1_of_an_extracted_answer():
    generator, words = np.random.default_rng(0), ["Nile", "river", "the Blue", "café,", "U.S."]
    for _ in range(300):
        prediction, *gold = (" ".join(generator.choice(words, generator.integers(1, 3))) for _ in range(3))
        assert judge_text(prediction, gold) == judge_extracted(prediction, gold)


def test_a_script_without_spaces_has_an_f1_by_characters():
    assert judge_text("東京", ["東京都"]) == (False, 0.8)

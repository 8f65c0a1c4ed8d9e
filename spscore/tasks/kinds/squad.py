"""When two extracted answers are the same.

Predictions are judged by MLQA's extension (Lewis et al. 2020) of SQuAD's rule (Rajpurkar et al. 2016). The two agree on
ASCII text. The span search and the estimators use SQuAD's, because stored thresholds and calibrators depend on them.
"""

import re
import string
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spscore.arrays import Ints
from spscore.data.list_arrays import list_lengths, offsets_of, row_sums
from spscore.store.dump_stream import DumpStream

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_WIDTH_FORMS = re.compile("[\uff00-\uffef]+")
UNSPACED = re.compile(
    "(["
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"  # Japanese kana, and marks such as 々
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese characters
    "])"
)


def normalised(answer: str) -> str:
    """Return an answer in lower case, without punctuation, articles or extra spaces."""
    return " ".join(_ARTICLES.sub(" ", answer.lower().translate(_NO_PUNCTUATION)).split())


def normalised_column(answers: Sequence[str]) -> pa.LargeStringArray:
    """Return `normalised` of each answer. Arrow does those in ASCII, for which its rules are the same as Python's."""
    column = pa.array(answers, pa.large_string())
    bare = pc.replace_substring_regex(pc.ascii_lower(column), "[[:punct:]]+", "")
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring_regex(bare, _ARTICLES.pattern, " ")))
    others = pc.invert(pc.string_is_ascii(column))
    theirs = pa.array([normalised(answers[i]) for i in np.flatnonzero(others).tolist()], column.type)
    return pc.replace_with_mask(pc.binary_join(words, pa.scalar(" ", column.type)), others, theirs)


def character_sums(text: str) -> Ints:
    """Return a running sum over a text's characters, which rises equally over any two parts that normalise alike.

    Whatever normalising can remove counts as 0, and so does sigma, whose lower case depends on its neighbours.
    """
    codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
    weights = np.zeros(codes.max(initial=0) + 1, np.int64)
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        counted = (one for one in chr(code).lower().translate(_NO_PUNCTUATION) if one not in "antheσς")
        weights[code] = sum(zlib.crc32(one.encode()) ** 2 % 2**32 for one in counted if not one.isspace())
    return offsets_of(weights[codes])


def exact_match(prediction: str, gold: Sequence[str]) -> bool:
    return judge_extracted(prediction, gold)[0]


def judge_extracted(prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
    """Return whether the prediction equals any gold answer, and its best F1 with any of them."""
    texts = "".join([prediction, *gold])
    if texts.isascii():
        return judge_as_squad(prediction, gold)
    # The A of 维生素A is no article, and MLQA removes none from Chinese.
    return _verdict(prediction, gold, _by_characters if UNSPACED.search(_bare(texts)) else _by_words)


def judge_as_squad(prediction: str, gold: Sequence[str]) -> tuple[bool, float]:
    return _verdict(prediction, gold, normalised)


def _verdict(prediction: str, gold: Sequence[str], normalise: Callable[[str], str]) -> tuple[bool, float]:
    # A gold answer such as "." must not make the empty answer right where there is a real one.
    key, keys = normalise(prediction), list(filter(None, map(normalise, gold))) or [""]
    if key in keys:
        return True, 1.0
    return False, max(token_f1(key.split(), answer.split()) for answer in keys)


def _by_words(answer: str) -> str:
    return normalised(_bare(answer))


def _by_characters(answer: str) -> str:
    """Make a word of each character of a script that is written without spaces. Other words stay whole."""
    return " ".join(UNSPACED.sub(r" \1 ", _bare(answer).lower().translate(_NO_PUNCTUATION)).split())


def _bare(answer: str) -> str:
    """Compose accents, give full-width forms their usual width, and drop Unicode's punctuation and invisible marks."""
    text = unicodedata.normalize("NFC", _WIDTH_FORMS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), answer))
    return "".join(c for c in text if not unicodedata.category(c).startswith(("P", "Cf")))


def token_f1(words: Sequence[object], gold: Sequence[object]) -> float:
    if set(words).isdisjoint(gold):
        return 0.0
    return 2 * (Counter(words) & Counter(gold)).total() / (len(words) + len(gold))


@dataclass
class BySquad:
    """What SQuAD's own script makes of a dump's labelled rows."""

    rows: int = 0
    exact_matches: int = 0
    f1_sum: float = 0
    gold_beyond_ascii: int = 0
    differing: int = 0

    @property
    def needed(self) -> bool:
        """Whether the rule matters. The gold answers decide where they can, so that all models of a set agree."""
        return bool(self.gold_beyond_ascii or self.differing)

    @property
    def figures(self) -> dict[str, float]:
        return {"accuracy": self.exact_matches / self.rows, "f1": self.f1_sum / self.rows}


def by_squad(dump: DumpStream) -> BySquad:
    found = BySquad()
    for table in dump.tables():
        table = table.select(["prediction", "gold_answers", "correct", "f1"]).filter(pc.is_valid(table["correct"]))
        gold = table["gold_answers"].combine_chunks()
        in_gold = row_sums(~np.asarray(pc.string_is_ascii(gold.flatten())), list_lengths(gold)) > 0
        beyond = in_gold | ~np.asarray(pc.string_is_ascii(table["prediction"]), bool)
        found.rows += len(table)
        found.gold_beyond_ascii += int(in_gold.sum())
        found.exact_matches += pc.sum(table["correct"], min_count=0).as_py()
        found.f1_sum += pc.sum(table["f1"], min_count=0).as_py()
        for row in table.filter(beyond).to_pylist():
            exact, f1 = judge_as_squad(row["prediction"], row["gold_answers"])
            found.differing += (exact, f1) != (row["correct"], row["f1"])
            found.exact_matches += exact - row["correct"]
            found.f1_sum += f1 - row["f1"]
    return found

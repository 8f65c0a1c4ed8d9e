"""The public datasets, as they are published."""

import pandas as pd
import pytest

from tests.spscore.data.reading import SENTIMENT, examples
from tests.tiny import NLI

DUPLICATES = ("not_duplicate", "duplicate")


@pytest.mark.parametrize(
    ("path", "classes", "rows", "unlabelled"),
    [
        ("snli/snli_1.0_dev.jsonl.gz", NLI, 10_000, 158),
        ("snli/snli_1.0_test.jsonl.gz", NLI, 10_000, 176),
        ("snli/snli_train_sample.jsonl", NLI, 8329, 0),
        ("mnli/dev_matched.jsonl", NLI, 9815, 0),
        ("breaking_nli/breaking_nli_dataset.zip", NLI, 8193, 0),
        ("glue_diagnostic/diagnostic.jsonl", NLI, 1104, 0),
        ("stress_tests/numerical_reasoning.csv", NLI, 7596, 0),
        ("mrpc/msr_paraphrase_train.txt", DUPLICATES, 4076, 0),
        ("mrpc/msr_paraphrase_test.txt", DUPLICATES, 1725, 0),
        ("qqp/cs224n_quora-dev.csv", DUPLICATES, 20_214, 2),
        ("paws_qqp/dev_and_test.tsv", DUPLICATES, 677, 0),
        ("paws_wiki/dev.tsv", DUPLICATES, 8000, 0),
        ("sst2/dev.tsv", SENTIMENT, 872, 0),
        ("imdb_cad/orig/test.tsv", SENTIMENT, 488, 0),
    ],
)
def test_a_file_reads_without_flags_with_its_published_row_count(shared, path, classes, rows, unlabelled):
    found = examples(shared / path, classes)
    assert (len(found), sum(example.gold is None for example in found)) == (rows, unlabelled)
    assert {len(example.texts) for example in found} == {1 if classes == SENTIMENT else 2}


@pytest.mark.parametrize(
    ("path", "classes", "columns", "dialect"),
    [
        ("mrpc/msr_paraphrase_test.txt", DUPLICATES, ["#1 String", "#2 String"], {"sep": "\t", "quoting": 3}),
        ("qqp/cs224n_quora-dev.csv", DUPLICATES, ["sentence1", "sentence2"], {"sep": "\t"}),
        ("paws_wiki/dev.tsv", DUPLICATES, ["sentence1", "sentence2"], {"sep": "\t"}),
        ("imdb_cad/orig/test.tsv", SENTIMENT, ["Text"], {"sep": "\t"}),
        ("stress_tests/numerical_reasoning.csv", NLI, ["premise", "hypothesis"], {}),
        ("banking77/test.csv", None, ["text"], {}),
        ("banking77/train.csv", None, ["text"], {}),
        ("format_samples/glue_qqp_dev.tsv", DUPLICATES, ["question1", "question2"], {"sep": "\t", "quoting": 3}),
        *(
            (f"format_samples/{name}", NLI, ["sentence1", "sentence2"], {"sep": "\t", "quoting": 3})
            for name in (
                "glue_mnli_dev_matched.tsv",
                "hans_heuristics_evaluation_set.txt",
                "multinli_1.0_dev_matched.txt",
            )
        ),
    ],
)
def test_every_text_is_what_pandas_reads_when_told_the_dialect(shared, path, classes, columns, dialect):
    frame = pd.read_csv(shared / path, dtype=str, keep_default_na=False, **dialect)
    found = examples(shared / path, classes or tuple(frame.category.unique()))
    assert [example.texts for example in found] == list(frame[columns].itertuples(index=False, name=None))


def test_paws_qqp_is_unwrapped(shared):
    texts = [text for example in examples(shared / "paws_qqp/dev_and_test.tsv", DUPLICATES) for text in example.texts]
    assert not [text for text in texts if text.startswith(("b'", 'b"')) or "\\x" in text]


def test_dialogue_nli_is_one_array_with_labels_of_its_own(shared):
    found = examples(shared / "format_samples/dialogue_nli_train.jsonl", NLI)
    assert [example.gold for example in found[:2]] == [("contradiction",), ("entailment",)]

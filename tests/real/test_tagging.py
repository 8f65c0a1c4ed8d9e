import pytest

import spscore

pytestmark = pytest.mark.real

NER = "dslim/bert-base-NER"


@pytest.fixture(scope="module")
def result(shared, exported):
    return spscore.score(shared / "conll/conllpp_test.txt", model=exported(NER), limit=1000)


def test_the_first_1000_sentences_score_as_in_pytorch(result):
    assert (result.accuracy, result.f1) == pytest.approx((0.883, 0.93066), abs=1e-5)
    assert result.methods["maxprob"].auc == pytest.approx(1.7696, abs=1e-3)


def test_entity_f1_and_precision_are_seqevals(shared, result):
    seqeval = pytest.importorskip("seqeval.metrics")
    blocks = (shared / "conll/conllpp_test.txt").read_text().split("\n\n")
    gold = [[line.split()[-1] for line in one.strip().splitlines()] for one in blocks if "-DOCSTART-" not in one][:1000]
    tags = ["O", "B-MISC", "I-MISC", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"]
    predicted = [[tags[word.index(max(word))] for word in row] for row in result.table["logits"].to_pylist()]
    entities = spscore.eval(result, unit="entity")
    assert (result.f1, entities.accuracy, 1 - entities.missed / entities.gold) == pytest.approx(
        [measure(gold, predicted) for measure in (seqeval.f1_score, seqeval.precision_score, seqeval.recall_score)]
    )

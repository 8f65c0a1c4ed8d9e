import pytest

import spscore
from spscore.store.bundle import open_bundle

pytestmark = pytest.mark.real

SQUAD = "distilbert/distilbert-base-cased-distilled-squad"


def test_the_first_500_questions_score_as_in_pytorch(shared, exported):
    assert not open_bundle(exported(SQUAD)).manifest.empty_answer
    result = spscore.score(shared / "squad1/dev-v1.1.part2.json", model=exported(SQUAD), limit=500)
    assert result.accuracy == pytest.approx(0.782, abs=0.005)
    assert result.methods["maxprob"].auc == pytest.approx(8.6071, abs=0.3)


def test_the_whole_dev_set_scores_as_the_model_card_says(shared, exported):
    parts = spscore.score(sorted(shared.glob("squad1/*.json")), model=exported(SQUAD))
    assert sum(part.rows for part in parts) == 10_570
    assert sum(part.accuracy * part.rows for part in parts) / 105.70 == pytest.approx(79.6, abs=0.5)
    assert sum(part.f1 * part.rows for part in parts) / 105.70 == pytest.approx(87.0, abs=0.5)


def test_a_relevance_cross_encoder_answers_commonsenseqa_better_than_chance(shared):
    bundle = spscore.export("cross-encoder/ms-marco-MiniLM-L6-v2", task="multiple-choice")
    result = spscore.score(shared / "commonsenseqa/dev_rand_split.jsonl", model=bundle)
    assert result.rows == 1221
    assert result.accuracy_interval[0] > 1 / 5

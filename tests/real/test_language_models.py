"""The expected figures are PyTorch's, in fp32."""

import pytest

import spscore

pytestmark = pytest.mark.real


def test_flan_t5_answers_the_first_300_questions_as_in_pytorch(shared, exported):
    result = spscore.score(
        shared / "squad1/dev-v1.1.part2.json",
        model=exported("google/flan-t5-small"),
        prompt="question: {question} context: {context}",
        method="mean_token",
        limit=300,
    )
    assert result.accuracy == pytest.approx(0.71)
    assert [method.auc for method in result.methods.values()] == pytest.approx([12.9218, 14.137], abs=0.01)


def test_smollm2_chooses_on_the_first_200_questions_as_in_pytorch(shared, exported):
    result = spscore.score(
        shared / "arc/arc_easy.jsonl",
        model=exported("HuggingFaceTB/SmolLM2-135M-Instruct"),
        task="multiple-choice",
        prompt="{query}\nAnswer:",
        limit=200,
    )
    assert result.accuracy == pytest.approx(0.485)
    assert result.methods["maxprob"].auc == pytest.approx(43.9345, abs=0.01)

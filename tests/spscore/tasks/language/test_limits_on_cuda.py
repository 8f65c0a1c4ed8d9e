"""How a language model's batches are planned for a GPU. No graph is run."""

import numpy as np
import pytest

import spscore
from spscore.engine.language.decoding import Ending
from spscore.engine.language.engine import LanguageEngine
from spscore.engine.language.inputs import Prompts
from spscore.engine.sessions import GpuMemory
from spscore.store.bundle import open_bundle


@pytest.fixture
def engine(llama):
    return LanguageEngine(open_bundle(llama.bundle), "cuda")


def largest_decoded_batch(engine, monkeypatch, card_bytes, free_share=1, samples=0, length=9000):
    memory = GpuMemory(int(free_share * card_bytes), card_bytes)
    monkeypatch.setattr("spscore.engine.language.engine.gpu_memory", lambda gpu: memory)
    monkeypatch.setattr(engine, "_generate", lambda *given: [len(given[-1])] * len(given[-1]))
    return max(engine.generate(Prompts([np.zeros(length, int)] * 4000), Ending(10), samples))


def test_the_cache_grows_with_the_card_and_not_with_what_is_free(engine, monkeypatch):
    small, large = (largest_decoded_batch(engine, monkeypatch, gibibytes * 2**30) for gibibytes in (9, 25))
    assert large == pytest.approx(3 * small, rel=0.01)
    assert 0.2 < large * 9010 * engine.model.cache_bytes / (25 * 2**30) < 1 / 3
    assert largest_decoded_batch(engine, monkeypatch, 25 * 2**30, free_share=0.5) == large


def test_the_scores_of_many_samples_stay_within_cudas_indices_on_any_card(engine, monkeypatch):
    engine.budget = 65_536
    rows = largest_decoded_batch(engine, monkeypatch, 2**50, samples=100, length=20_000)
    assert 2**30 < rows * engine.model.heads * 100 * (20_000 + 100 * 10) < 2**31


def test_a_prompt_too_long_for_cudas_indices_is_refused_before_it_runs(engine):
    prompts = Prompts([np.zeros(24_000, int)] * 2, shared=23_990)
    with pytest.raises(spscore.InputError, match="--max-length"):
        engine.generate(prompts, Ending(10))
    with pytest.raises(spscore.InputError, match="--max-length"):
        engine.likelihoods(prompts, [((5,),)] * 2)

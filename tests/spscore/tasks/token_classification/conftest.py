import pytest

import spscore
from tests.spscore.tasks.token_classification import tagging


@pytest.fixture(scope="session")
def tagger_source(tmp_path_factory):
    return tagging.tagger(tmp_path_factory.mktemp("tagger"))


@pytest.fixture(scope="session")
def tagger(tagger_source, tmp_path_factory):
    """Shared by every test, so never written to."""
    return spscore.export(tagger_source, out=tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="session")
def tagged(tagger_source):
    return tagging.tagged_rows(tagger_source, 200)


@pytest.fixture(scope="session")
def tagged_heldout(tagger_source):
    return tagging.tagged_rows(tagger_source, 500, seed=1)


@pytest.fixture(scope="session")
def by_row(tagger, tagged):
    return spscore.score(tagged, model=tagger)


@pytest.fixture(scope="session")
def by_entity(tagger, tagged):
    return spscore.score(tagged, model=tagger, unit="entity")

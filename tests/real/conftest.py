from functools import cache

import pytest

import spscore


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    return cache(lambda name: spscore.export(name, out=tmp_path_factory.mktemp("real")))

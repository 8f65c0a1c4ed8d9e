from dataclasses import dataclass
from pathlib import Path

import pytest

import spscore
from tests import tiny_language


@dataclass(frozen=True)
class Exported:
    bundle: Path
    """Shared by every test, so never written to."""
    pytorch: tiny_language.PyTorch


def _exported(family, tmp_path_factory):
    saved = tiny_language.checkpoint(tmp_path_factory.mktemp(family), family)
    return Exported(spscore.export(saved, out=tmp_path_factory.mktemp("bundle")), tiny_language.PyTorch(saved))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return _exported("llama", tmp_path_factory)


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    return _exported("t5", tmp_path_factory)


@pytest.fixture(params=["llama", "t5"])
def either(request):
    return request.getfixturevalue(request.param)

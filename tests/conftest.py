import gc
import logging
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq
import pytest
from hypothesis import settings

import spscore
from spscore.cli.main import main
from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection_finish():
    # Otherwise every full garbage collection walks all of torch and transformers again.
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SPSCORE_MODEL", raising=False)
    caplog.set_level(logging.INFO, "spscore")


@pytest.fixture(autouse=True)
def _no_open_figures():
    """pyplot keeps every figure until it is closed, so one test's would reach the next."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def small_forests(monkeypatch):
    """For tests of what is done with a forest, and not of how well it ranks."""
    monkeypatch.setattr("spscore.estimators.forest.TREES", 10)


@pytest.fixture
def fp32_only(monkeypatch):
    """For tests of an export that read none of its further graphs, which take half of its time."""
    monkeypatch.setattr("spscore_export.bundling.with_further_graphs", lambda bundle, *_: bundle.manifest)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public datasets are not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return tiny.checkpoint(tmp_path_factory.mktemp("checkpoint"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A model with no head, to fine-tune."""
    return tiny.checkpoint(tmp_path_factory.mktemp("encoder"), head="", initializer_range=0.05)


@pytest.fixture(scope="session")
def bundle(checkpoint, tmp_path_factory):
    """Shared by every test, so never written to."""
    return spscore.export(checkpoint, out=tmp_path_factory.mktemp("bundle"))


@pytest.fixture
def own_bundle(bundle):
    """A copy in the default place."""
    return Path(shutil.copytree(bundle, "artifacts/model"))


@pytest.fixture(scope="session")
def rows(checkpoint):
    return tiny.labelled_pairs(checkpoint, 300)


@pytest.fixture(scope="session")
def heldout_rows(checkpoint):
    return tiny.labelled_pairs(checkpoint, 900, seed=1)


@pytest.fixture
def data(rows):
    return tiny.write_jsonl(Path("test.jsonl"), rows)


@pytest.fixture
def heldout(heldout_rows):
    return tiny.write_jsonl(Path("heldout.jsonl"), heldout_rows)


@dataclass
class Run:
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Exit status 2, with one error that holds every one of `words`."""
        assert (self.status, self.out) == (2, ""), self.err
        assert self.err.count("error: ") == 1
        assert "Traceback" not in self.err
        message = self.err[self.err.index("error: ") :]
        assert all(word in message for word in words), message
        return True

    def warned(self, *words):
        """Whether one warning holds every one of `words`."""
        warnings = re.findall(r"^warning: .*(?:\n .*)*", self.err, re.MULTILINE)
        return any(all(word in warning for word in words) for warning in warnings)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def warned(caplog):
    """Whether one warning since `caplog.clear()` holds every one of the given words."""

    def has(*words):
        warnings = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
        return any(all(word in warning for word in words) for warning in warnings)

    return has


@dataclass
class Batches:
    """The number of inputs in each batch."""

    plain: list = field(default_factory=list)
    dropout: list = field(default_factory=list)


@pytest.fixture
def batches(monkeypatch):
    """What ONNX Runtime is given to run through a model, in this process."""
    # Imported after spscore, which turns its telemetry off.
    from onnxruntime import InferenceSession

    seen, run = Batches(), InferenceSession.run

    def watched(session, outputs, feed, *rest):
        if "dropout_key" in feed:
            seen.dropout.append(len(feed["dropout_key"]))
        elif "input_ids" in feed:
            seen.plain.append(len(feed["input_ids"]))
        return run(session, outputs, feed, *rest)

    monkeypatch.setattr(InferenceSession, "run", watched)
    return seen


@pytest.fixture
def journal_of():
    """Stop a `score` once all its rows are scored, and return the bytes of the journal that it leaves."""

    def stopped(data, out="stopped.parquet", **options):
        with mock.patch.object(pq, "ParquetWriter", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
            spscore.score(data, out=out, **options)
        return Path(f".{out}.progress").read_bytes()

    return stopped


@pytest.fixture(scope="session")
def qa_bundle(tmp_path_factory):
    return spscore.export(tiny.needle_finder(tmp_path_factory.mktemp("qa")), out=tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="session")
def abstaining_qa_bundle(tmp_path_factory):
    source = tiny.needle_finder(tmp_path_factory.mktemp("qa"), abstains=True)
    return spscore.export(source, out=tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="session")
def choice_bundle(tmp_path_factory):
    source = tiny.checkpoint(tmp_path_factory.mktemp("choice"), head="MultipleChoice")
    return spscore.export(source, out=tmp_path_factory.mktemp("bundle"))

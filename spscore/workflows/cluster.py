"""Scoring chunks on a Ray cluster. Ray Data schedules them, and runs again those whose worker died.

The machines share no disk. The driver reads the file and keeps the journal; chunks and the bundle travel
through Ray's object store.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import ray
from ray.data.block import BlockMetadata

from spscore.data.example import Example
from spscore.errors import InputError, first_line
from spscore.render.progress import Advance
from spscore.store.bundle import MANIFEST, Bundle, open_bundle
from spscore.store.journal import Place, packed, unpacked
from spscore.version import __version__
from spscore.workflows.options import RunOptions
from spscore.workflows.runner import Job, Runner
from spscore.workflows.scoring import Chunks, Scored

log = logging.getLogger(__name__)

WORKER_CORES = 4
CHUNKS_A_FILE = 16
_Shipped = dict[str, Any]
"""A bundle's files by name, each as a reference into the object store."""


@contextmanager
def connected(address: str, running: RunOptions, scratch: Path | None) -> Iterator["Cluster"]:
    """A program that is connected already keeps its connection. `scratch` is a folder for the rows on their way."""
    if address.startswith("ray://"):
        raise InputError(
            f"--ray {address}: Ray Data does not run through Ray Client.\nRun this on a node, with --ray auto."
        )
    with ExitStack() as resources:
        if not ray.is_initialized():
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"--ray {address}: no cluster answers: {first_line(error)}\n"
                    "Start one with `ray start --head`, and run this on one of its nodes."
                ) from error
            resources.callback(ray.shutdown)
        yield _cluster(running, scratch)


def _cluster(running: RunOptions, scratch: Path | None) -> "Cluster":
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores, gpus = ([int(node.get(kind, 0)) for node in nodes] for kind in ("CPU", "GPU"))
    if running.device == "cuda" and not any(gpus):
        raise InputError("--device cuda: the cluster has no GPU.")
    if running.device != "cpu" and any(gpus):
        return Cluster(replace(running, device="cuda", threads=running.threads or 1), sum(gpus), scratch)
    threads = running.threads or min(WORKER_CORES, *(count for count in [*cores, WORKER_CORES] if count))
    if max(cores) < threads:
        raise InputError(f"no node of the cluster has the {threads} cores that a worker takes.\nLower --threads.")
    return Cluster(replace(running, device="cpu", threads=threads), sum(count // threads for count in cores), scratch)


@dataclass(frozen=True)
class Cluster:
    running: RunOptions
    """Each worker's, with the device settled."""
    workers: int
    scratch: Path | None

    def score(self, runner: Runner, job: Job, chunks: Chunks, advance: Advance) -> Scored:
        with tempfile.TemporaryDirectory(
            ".partial", f".{self.scratch.name[:100]}." if self.scratch else None, self.scratch and self.scratch.parent
        ) as folder:
            files, count = _spooled(chunks, Path(folder).absolute())
            if not files:
                return
            workers = min(self.workers, count)
            log.info("%s: scoring on %d of the cluster's workers", job.name, workers)
            try:
                for batch in self._dataset(runner, job, files, workers).iter_batches(
                    batch_size=None, batch_format="pyarrow", prefetch_batches=0
                ):
                    for row in batch.to_pylist():
                        if row["error"]:
                            raise InputError(row["error"])
                        scores = unpacked(row["scores"])
                        yield Place(row["number"], row["fingerprint"]), scores
                        advance(len(scores))
            except ray.exceptions.RayError as error:
                raise InputError(
                    f"the cluster failed: {str(error).strip().splitlines()[-1][:400]}\n"
                    f"Every node needs spscore {__version__}."
                ) from error

    def _dataset(self, runner: Runner, job: Job, files: list[Path], workers: int) -> Any:
        context = ray.data.DataContext.get_current().copy()
        # One chunk a block, so that each is scheduled, and is in the journal, by itself.
        context.target_max_block_size = context.target_min_block_size = 1
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        calibrator = job.recording.calibrator
        shipped = _shipped(runner.bundle), calibrator and _shipped(calibrator)
        with ray.data.DataContext.current(context):
            here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            chunks = ray.data.read_datasource(
                _Spool(files), num_cpus=0, concurrency=1, label_selector=here, override_num_blocks=len(files)
            )
            return chunks.map_batches(
                _Worker,
                fn_constructor_args=(__version__, self.running, job, *shipped),
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
                num_cpus=self.running.threads,
                num_gpus=int(self.running.device == "cuda"),
            )


def _spooled(chunks: Chunks, folder: Path) -> tuple[list[Path], int]:
    """On disk, the chunks can be read again for a retry, and do not fill the object store."""
    files: list[Path] = []
    count = 0
    for count, (place, examples) in enumerate(chunks, 1):
        if count % CHUNKS_A_FILE == 1:
            files.append(folder / str(len(files)))
        row = pa.Table.from_pylist([place._asdict() | {"examples": msgspec.msgpack.encode(examples)}])
        content = packed(row)
        with files[-1].open("ab") as file:
            file.write(len(content).to_bytes(8, "little") + content)
    return files, count


def _read_spool(path: Path) -> Iterator[pa.Table]:
    with path.open("rb") as file:
        while size := int.from_bytes(file.read(8), "little"):
            yield unpacked(file.read(size))


class _Spool(ray.data.Datasource):
    def __init__(self, files: list[Path]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._files = files

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None)
        return [ray.data.ReadTask(partial(_read_spool, path), unknown) for path in self._files]


def _shipped(bundle: Bundle) -> _Shipped:
    return {name: ray.put(np.fromfile(bundle.path / name, np.uint8)) for name in (MANIFEST, *bundle.manifest.files)}


def _received(shipped: _Shipped, folder: Path) -> Bundle:
    folder.mkdir()
    for name, reference in shipped.items():
        np.asarray(ray.get(reference)).tofile(folder / name)
    return open_bundle(folder)


class _Worker:
    """An error in the input goes back as data, since no retry would mend it and Ray would bury its message."""

    def __init__(
        self, version: str, running: RunOptions, job: Job, model: _Shipped, calibrator: _Shipped | None
    ) -> None:
        self._error = ""
        try:
            if version != __version__:
                raise InputError(f"a worker has spscore {__version__}, and this machine {version}.")
            # The files go as soon as they are loaded, so that a killed worker leaves none.
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                text_model = _received(calibrator, Path(folder, "calibrator")) if calibrator else None
                self._job = replace(job, recording=replace(job.recording, calibrator=text_model))
                self._runner = Runner(_received(model, Path(folder, "model")), running)
                self._runner.load(self._job.recording)
        except (InputError, OSError) as error:
            self._error = f"on a worker: {error}"

    def __call__(self, batch: pa.Table) -> pa.Table:
        return pa.Table.from_pylist([self._scored(**row) for row in batch.to_pylist()])

    def _scored(self, number: int, fingerprint: str, examples: bytes) -> dict[str, object]:
        scores, error = b"", self._error
        try:
            if not error:
                decoded = msgspec.msgpack.decode(examples, type=list[Example])
                scores = packed(self._runner.score_chunk(self._job, decoded, lambda _: None))
        except InputError as failure:
            error = str(failure)
        return {"number": number, "fingerprint": fingerprint, "scores": scores, "error": error}

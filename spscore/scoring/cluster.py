"""Scoring chunks on a Ray cluster. Ray Data schedules them, and retries those whose worker died.

The machines share no disk. The driver reads the file and keeps the journal; chunks and the bundle travel
through Ray's object store.
"""

import gc
import logging
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data.block import BlockMetadata
from ray.data.exceptions import ExecutionTimeoutError

from spscore.errors import InputError, first_line
from spscore.progress import Advance
from spscore.scoring.options import RunOptions
from spscore.scoring.runner import Job, Runner
from spscore.scoring.workers import Chunks, Scored
from spscore.store.atomic import scratch_folder
from spscore.store.bundle import MANIFEST, Bundle, open_bundle
from spscore.store.journal import packed, unpacked
from spscore.version import __version__

log = logging.getLogger(__name__)

WORKER_CORES = 4
CHUNKS_PER_FILE = 16
CHUNK_RETRIES = 5
"""How often a chunk is scored again after its worker died. A chunk that kills every worker must end the run."""
THREAD_SECONDS = 30
"""How long to wait for Ray Data's threads. They end within a moment, unless a node has stopped answering."""
_Shipped = dict[str, Any]
"""A bundle's files by name, each as a reference into the object store."""


@contextmanager
def connected(address: str, running: RunOptions) -> Iterator["Cluster"]:
    """Connect to the cluster at `address`. A program that is already connected keeps its connection."""
    if running.device.startswith("cuda:"):
        raise InputError(f"--device {running.device}: Ray gives each worker its GPU.\nWith --ray, use --device cuda.")
    if address.startswith("ray://"):
        raise InputError(
            f"--ray {address}: Ray Data does not run through Ray Client.\nRun this on a node, with --ray auto."
        )
    threads: set[threading.Thread] = set()
    with ExitStack() as resources:
        if not ray.is_initialized():
            # Ray's core prints an error for any restartable worker that is handed objects, even though they stay alive.
            os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
            # Collecting usage figures would start a thread that never ends.
            os.environ.setdefault("RAY_DATA_USAGE_DISABLED", "1")
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"--ray {address}: no cluster answers: {first_line(error)}\n"
                    "Start one with `ray start --head`, and run this on one of its nodes."
                ) from error
            resources.callback(ray.shutdown)
            resources.callback(_wait_for_ray_data, threads)
        data_log = logging.getLogger("ray.data")
        resources.callback(data_log.setLevel, data_log.level)
        # Its errors are raised too, and are reported then without a traceback.
        data_log.setLevel(logging.CRITICAL)
        yield Cluster(*_plan_workers(running), threads)


def _wait_for_ray_data(threads: set[threading.Thread]) -> None:
    """A thread or a finaliser that calls Ray during or after its shutdown can end the process, with no exception."""
    deadline = time.monotonic() + THREAD_SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())
    # Ray Data leaves its handles in reference cycles, which any thread might otherwise collect at the wrong moment.
    gc.collect()


def _plan_workers(running: RunOptions) -> tuple[RunOptions, int | None]:
    """Return each worker's options, and how many fit in the cluster. None means that it has yet to scale up."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores, gpus = ([int(node.get(kind, 0)) for node in nodes] for kind in ("CPU", "GPU"))
    if running.device == "cuda" or (running.device == "auto" and running.precision != "int8" and any(gpus)):
        device, threads, kind, present = "cuda", running.threads or 1, "GPU", any(gpus)
        workers = sum(min(node_gpus, node_cores // threads) for node_cores, node_gpus in zip(cores, gpus, strict=True))
    else:
        # The nodes that a cluster would add may have only one core.
        usual = min(filter(None, [*cores, WORKER_CORES])) if any(cores) else 1
        device, threads, kind, present = "cpu", running.threads or usual, "CPU", any(cores)
        workers = sum(count // threads for count in cores)
    if not present:
        log.warning(
            "the cluster has no %s yet, so the run waits for it to scale up.\nIf it does not autoscale, add a node.",
            kind,
        )
    elif not workers:
        raise InputError(f"no node of the cluster has the {threads} cores that a worker takes.\nLower --threads.")
    return replace(running, device=device, threads=threads), workers or None


@dataclass(frozen=True)
class Cluster:
    running: RunOptions
    """Each worker's options, with the device settled."""
    workers: int | None
    """The most workers to start, or None for as many as the cluster will make room for."""
    threads: set[threading.Thread]
    """The background threads that began while chunks were scored. Ray Data may leave its own running."""

    def score(self, runner: Runner, job: Job, chunks: Chunks, advance: Advance, output: Path | None) -> Scored:
        with scratch_folder(output) as folder:
            files, count = _spooled(chunks, folder.absolute())
            if not files:
                return
            workers, earlier = min(self.workers or count, count), set(threading.enumerate())
            log.info(
                "%s: scoring on %s%d of the cluster's workers", job.name, "" if self.workers else "up to ", workers
            )
            try:
                dataset = self._dataset(runner, job, files, workers)
                for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                    for row in batch.to_pylist():
                        if row["error"]:
                            raise InputError(row["error"])
                        scores = unpacked(row["scores"])
                        yield row["first_row"], scores
                        advance(len(scores))
            except ExecutionTimeoutError as error:
                raise InputError(
                    "the cluster finishes no chunk.\nSee whether `ray status` shows free cores and GPUs."
                ) from error
            except ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1][:400]
                remedy = f"\nEvery node needs spscore {__version__}." if "No module named" in str(error) else ""
                if isinstance(error, ray.exceptions.RayActorError) and not remedy:
                    remedy = (
                        "\nWorkers kept dying on the same rows, as they do when memory runs out. Give each more memory "
                        "with a higher --threads, or lower --max-length."
                    )
                raise InputError(f"the cluster failed: {cause}{remedy}") from error
            finally:
                self.threads.update(thread for thread in set(threading.enumerate()) - earlier if thread.daemon)

    def _dataset(self, runner: Runner, job: Job, files: list[Path], workers: int) -> Any:
        context = ray.data.DataContext.get_current().copy()
        # With one chunk per block, each is scheduled and saved by itself.
        context.target_max_block_size = context.target_min_block_size = 1
        context.enable_progress_bars = context.print_on_execution_start = False
        shipped = _shipped(runner.bundle), [_shipped(model.bundle) for model in job.recording.second_models]
        with ray.data.DataContext.current(context):
            here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            chunks = ray.data.read_datasource(
                _Spool(files), num_cpus=0, concurrency=1, label_selector=here, override_num_blocks=len(files)
            )
            return chunks.map_batches(
                _Worker,
                fn_constructor_args=(
                    __version__,
                    replace(self.running, precision=runner.options.precision),
                    job,
                    *shipped,
                ),
                batch_size=1,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(
                    min_size=1, initial_size=workers if self.workers else 1, max_size=workers
                ),
                max_task_retries=CHUNK_RETRIES,
                num_cpus=self.running.threads,
                num_gpus=int(self.running.device == "cuda"),
            )


def _spooled(chunks: Chunks, folder: Path) -> tuple[list[Path], int]:
    """Write the chunks to files, where they can be read again for a retry and do not fill the object store."""
    files: list[Path] = []
    count = 0
    for count, (first_row, chunk) in enumerate(chunks, 1):
        if count % CHUNKS_PER_FILE == 1:
            files.append(folder / str(len(files)))
        row = pa.Table.from_pylist([{"first_row": first_row, "examples": packed(pa.table(chunk))}])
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
    return {
        name: ray.put(np.fromfile(bundle.path / name, np.uint8))
        for name in (MANIFEST, *bundle.manifest.files_for(None))
    }


def _received(shipped: _Shipped, folder: Path) -> Bundle:
    folder.mkdir()
    for name, reference in shipped.items():
        np.asarray(ray.get(reference)).tofile(folder / name)
    return open_bundle(folder)


class _Worker:
    """An input error is returned as data, because no retry would mend it and Ray would bury its message."""

    def __init__(
        self, version: str, running: RunOptions, job: Job, model: _Shipped, second_models: list[_Shipped]
    ) -> None:
        self._error = ""
        try:
            if version != __version__:
                raise InputError(f"a worker has spscore {__version__}, and this machine {version}.")
            # The files are deleted as soon as they are loaded, so that a killed worker leaves none.
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                self._job = job
                if step := job.recording.step:
                    received = (_received(files, Path(folder, str(n))) for n, files in enumerate(second_models))
                    models = tuple(replace(one, bundle=b) for one, b in zip(step.models, received, strict=True))
                    self._job = replace(job, recording=replace(job.recording, step=replace(step, models=models)))
                self._runner = Runner(_received(model, Path(folder, "model")), running)
                self._runner.load(self._job.recording)
            if self._runner.conditions != job.run.conditions:
                raise InputError(f"{job.name}: its bundle was exported again while it was being used.")
        except (InputError, OSError) as error:
            self._error = f"on a worker: {error}"

    def __call__(self, batch: pa.Table) -> pa.Table:
        return pa.Table.from_pylist([self._scored(**row) for row in batch.to_pylist()])

    def _scored(self, first_row: int, examples: bytes) -> dict[str, object]:
        scores, error = b"", self._error
        try:
            if not error:
                decoded = unpacked(examples).to_batches()[0]
                scores = packed(self._runner.score_chunk(self._job, decoded, lambda _: None))
        except InputError as failure:
            error = str(failure)
        return {"first_row": first_row, "scores": scores, "error": error}

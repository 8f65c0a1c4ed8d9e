"""`--ray` on two nodes of one core each, on loopback."""

import gc
import json
import os
import re
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import spscore
from spscore.scoring import runner
from spscore.store.journal import Journal
from tests import tiny

# Ray reads these when it is imported. The first keeps its nodes on 127.0.0.1.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
ray = pytest.importorskip("ray")
pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("cluster")]


NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 * 2**20}


@contextmanager
def running_cluster(head_cores):
    from ray.cluster_utils import Cluster

    started = Cluster(initialize_head=True, head_node_args=NODE | {"num_cpus": head_cores, "include_dashboard": False})
    try:
        yield started
    finally:
        started.shutdown()


@pytest.fixture(scope="module")
def cluster():
    with running_cluster(1) as started:
        started.add_node(num_cpus=1, **NODE)
        yield started


def workers(cluster):
    """The processes of this cluster that hold the model."""
    raylets = [psutil.Process(node.all_processes["raylet"][0].process.pid) for node in cluster.list_all_nodes()]
    children = {child.pid for raylet in raylets for child in raylet.children(recursive=True)}
    return [p for p in psutil.process_iter(["name"]) if p.pid in children and "MapWorker" in (p.info["name"] or "")]


def test_a_cluster_runs_both_stages_of_a_cascade(cluster, checkpoint, own_bundle, data, fp32_only):
    large = spscore.export(checkpoint, labels=tiny.NLI[::-1], out="large")
    spscore.calibrate(data, then=large, target_agreement=0.7)
    local = spscore.score(data, then=large).table
    assert set(local["stage"].to_pylist()) == {1, 2}
    assert spscore.score(data, then=large, ray=cluster.address).table.equals(local)


def test_a_cluster_writes_the_local_dump_through_a_killed_worker_and_a_stopped_driver(
    cli, cluster, own_bundle, data, monkeypatch
):
    monkeypatch.setattr(runner, "CHUNK_ROWS", 500)  # five rows, at 400 samples
    command = ["score", data, "--method", "mcd,mcd_linear", "--samples", 400, "--keep", "premise"]
    assert cli(*command, "--out", "local.parquet").status == 0

    add, added, stops, killed, seen = Journal.add, [], [], set(), set()

    def watched(journal, run, first_row, *rest):
        if len(added) == 3:
            for worker in workers(cluster):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
                killed.add(worker.pid)
        if len(added) == 50 and not stops:
            stops.append(first_row)
            raise KeyboardInterrupt
        if not stops and not seen - killed:
            seen.update(worker.pid for worker in workers(cluster) if killed)
        added.append(first_row)
        add(journal, run, first_row, *rest)

    monkeypatch.setattr(Journal, "add", watched)
    monkeypatch.setattr("onnxruntime.InferenceSession.run", None)  # so that only the workers can score
    command += ["--out", "cluster/x.parquet", "--ray", cluster.address]
    stopped = cli(*command)
    assert stopped.status == 130, stopped.err
    assert re.search(r"\b2\b.*workers", stopped.err)
    assert killed
    assert seen - killed
    assert cli(*command).status == 0
    assert sorted(added) == list(range(0, 300, 5))
    assert Path("cluster/x.parquet").read_bytes() == Path("local.parquet").read_bytes()
    assert [path.name for path in Path("cluster").iterdir()] == ["x.parquet"]


@pytest.mark.parametrize(("thread", "call"), [("iter_threaded", "get"), ("StreamingExecutor", "wait")])
def test_a_stopped_run_disconnects_only_once_rays_threads_have_ended(
    cluster, own_bundle, rows, monkeypatch, thread, call
):
    monkeypatch.setattr(runner, "CHUNK_ROWS", 1)
    original, shutdown = getattr(ray, call), ray.shutdown
    stopping, holding, held, alive = threading.Event(), threading.Event(), [], []

    def late(*arguments, **keywords):
        if stopping.is_set() and not held and threading.current_thread().name.startswith(thread):
            held.append(threading.current_thread())
            holding.set()
            time.sleep(3)  # Ray itself waits two seconds at most.
        return original(*arguments, **keywords)

    def stop(*_):
        stopping.set()
        if holding.wait(0.5):
            raise KeyboardInterrupt

    def watched():
        for one in held:
            alive.append(one.is_alive())
            one.join(60)  # so that a failure here does not end the process
        shutdown()

    monkeypatch.setattr(ray, call, late)
    monkeypatch.setattr(ray, "shutdown", watched)
    monkeypatch.setattr(Journal, "add", stop)
    with pytest.raises(KeyboardInterrupt):
        spscore.score(rows, ray=cluster.address)
    assert alive == [False]
    assert not ray.is_initialized()


def test_no_handle_is_left_for_the_collector_to_release_while_ray_shuts_down(cluster, own_bundle, rows, monkeypatch):
    shutdown, released = ray.shutdown, []

    def handles():
        return sum(type(one) is ray.actor.ActorHandle for one in gc.get_objects())

    def watched():
        before = handles()
        gc.collect()
        released.append(before - handles())
        shutdown()

    monkeypatch.setattr(ray, "shutdown", watched)
    gc.disable()
    try:
        spscore.score(rows, ray=cluster.address)
    finally:
        gc.enable()
    assert released == [0]


def test_rays_notice_of_a_dead_worker_stays_out_of_the_json(cli, cluster, own_bundle, data, monkeypatch, capsys):
    local, add, printed = cli("score", data, "--json"), Journal.add, []

    def with_a_dead_worker(*arguments):
        with pytest.raises(ray.exceptions.WorkerCrashedError):
            ray.get(ray.remote(num_cpus=0, max_retries=0)(lambda: os._exit(1)).remote())
        for _ in range(600):
            printed.append(capsys.readouterr())
            if any("worker died" in text for text in printed[-1]):
                break
            time.sleep(0.1)
        add(*arguments)

    monkeypatch.setattr(Journal, "add", with_a_dead_worker)
    run = cli("score", data, "--json", "--ray", cluster.address)
    assert json.loads("".join(part.out for part in printed) + run.out) == json.loads(local.out)
    assert "worker died" in printed[-1].err


@pytest.mark.usefixtures("fp32_only")
def test_calib_t_reaches_the_workers_with_the_bundle(cluster, own_bundle, encoder, rows, capfd):
    spscore.calibrate(rows[:60], method="calib_t", calib_t_base=encoder)
    there, here = (spscore.score(rows[60:90], method="calib_t", ray=ray) for ray in (cluster.address, None))
    assert there.table.equals(here.table)
    assert "constructor arguments" not in capfd.readouterr().err


def test_what_a_cluster_cannot_do_is_a_plain_error(cli, cluster, own_bundle, data):
    assert cli("score", data, "--ray", cluster.address, "--device", "cuda:1").refused("--device cuda.")
    assert cli("score", data, "--ray", cluster.address, "--threads", 2).refused("2 cores", "--threads")
    assert cli("score", data, "--ray", "ray://127.0.0.1:10001").refused("--ray auto")


def test_a_gpu_that_never_comes_is_waited_for_and_then_an_error(cli, cluster, own_bundle, data, monkeypatch):
    monkeypatch.setattr(ray.data.DataContext.get_current(), "execution_no_progress_timeout_s", 3)
    run = cli("score", data, "--ray", cluster.address, "--device", "cuda")
    assert "GPU" in run.err.partition("error: ")[0]
    assert run.refused("ray status")


def test_a_cluster_without_cores_scores_once_it_gains_a_node(cli, own_bundle, data, monkeypatch):
    assert cli("score", data, "--out", "local.parquet").status == 0
    with running_cluster(0) as empty:
        map_batches = ray.data.Dataset.map_batches

        def then_scale_up(*arguments, **keywords):
            empty.add_node(num_cpus=1, **NODE)
            return map_batches(*arguments, **keywords)

        monkeypatch.setattr(ray.data.Dataset, "map_batches", then_scale_up)
        run = cli("score", data, "--ray", empty.address, "--out", "cluster.parquet")
    assert (run.status, "CPU" in run.err) == (0, True), run.err
    assert Path("cluster.parquet").read_bytes() == Path("local.parquet").read_bytes()


@pytest.mark.usefixtures("fp32_only")
def test_a_chunk_that_kills_every_worker_ends_the_run(cli, cluster, own_bundle, data, monkeypatch):
    class Crashing:
        def __init__(self, *_):
            pass

        def __call__(self, batch):
            os._exit(1)

    monkeypatch.setattr("spscore.scoring.cluster._Worker", Crashing)
    monkeypatch.setattr("spscore.scoring.cluster.CHUNK_RETRIES", 1)
    run = cli("score", data, "--limit", 3, "--ray", cluster.address)
    assert (run.status, "--threads" in run.err, "Traceback" in run.err) == (2, True, False)


def test_a_row_that_fails_on_a_worker_is_named_as_it_is_locally(cli, cluster):
    source = tiny.checkpoint(Path("checkpoint"))
    network = tiny.model()
    network.bert.embeddings.word_embeddings.weight.data[tiny.VOCABULARY.index("7")] = float("nan")
    network.save_pretrained(source)
    spscore.export(source)
    tiny.write_jsonl(Path("rows.jsonl"), [{"premise": "a", "hypothesis": text} for text in ("cat", "7")])
    assert cli("score", "rows.jsonl", "--ray", cluster.address).refused("rows.jsonl, line 2", "finite")

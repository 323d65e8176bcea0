"""A real Ray: the same results as the local engine, whatever is killed."""

import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import pyarrow.parquet as pq
import pytest
import spies
from dying_exchange import EXPECTED, exchanged
from helpers import Project, prose, wait_for
from ray_cluster import running_ray

import calve
from calve.jobs.engines.protocol import Pool
from calve.jobs.engines.ray_engine import RayEngine

pytestmark = pytest.mark.models
COUNT = 160
EMBED = "{use: embed, with: {batch_size: 1}}"


def test_fineweb_exports_the_same_digest_as_on_the_local_engine(project):
    project.records("data/a.jsonl", ["\n".join(prose(seed % 50 * 9 + n, 3) for n in range(4)) for seed in range(60)])
    exports = {}
    for engine in ("local", "ray"):
        corpus = calve.Corpus("web", warehouse=engine)
        result = corpus.run("fineweb", inputs="data", engine=engine)
        assert {stage.ran_on for stage in result.stages} == {(engine,)}
        exports[engine] = corpus.export(f"out-{engine}", engine=engine)
    assert exports["ray"].digest == exports["local"].digest and 0 < exports["ray"].documents < 60


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("undisturbed"))
    project.records("data/a.jsonl", [prose(seed, 2) for seed in range(COUNT)])
    project.run(EMBED)
    return project.everything()


@pytest.fixture(scope="module")
def cluster():
    with running_ray({"num_cpus": 1}, {"num_cpus": 1}) as running:
        yield running


def saved(project):
    files = (project.warehouse / "test/model_outputs").rglob("*.parquet")
    return {key for path in files if path.exists() for key in pq.ParquetFile(path).read()["input_id"].to_pylist()}


def test_a_worker_that_is_killed_in_an_exchange_changes_nothing(cluster, tmp_path):
    with closing(RayEngine(Pool("ray", address=cluster.address))) as engine:
        assert exchanged(engine, tmp_path) == EXPECTED
    assert sys.modules["ray.data"].DataContext.get_current().shuffle_compression != "none"


@pytest.mark.parametrize("victim", ["actor", "driver", "node"])
def test_a_kill_changes_no_row_and_repeats_no_saved_work(project, cluster, expected, victim):
    import psutil

    project.records("data/a.jsonl", [prose(seed, 2) for seed in range(COUNT)])
    log, job = project.folder / "calls", project.job(EMBED)
    command = [sys.executable, "-c", "import spies; spies.main()", log, "0.15", "run", job, "--engine", "ray"]
    command += ["--address", cluster.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver, ExitStack() as stack:
        stack.callback(driver.kill)
        wait_for(lambda: len(spies.calls(log)) > 60 or driver.poll() is not None, 180)
        actor = psutil.Process(spies.calls(log)[-1][0])
        actor.suspend()
        finished = saved(project)
        if victim == "driver":
            driver.kill()
        elif victim == "node":
            parents = {each.pid for each in actor.parents()}
            (node,) = [each for each in cluster.others if each.all_processes["raylet"][0].process.pid in parents]
            cluster.remove_node(node, allow_graceful=False)
        with suppress(psutil.NoSuchProcess):
            actor.kill()
        errors = driver.communicate(timeout=240)[1]
    if victim == "driver":
        wait_for(lambda: not any(psutil.pid_exists(pid) for pid, _ in spies.calls(log)))
        project.corpus.gc(yes=True)
        finished = saved(project)
        subprocess.run(command, check=True)
        assert project.corpus.log()[0].stages[1].documents_computed == COUNT - len(finished)
    else:
        assert driver.returncode == 0, errors
    assert 20 < len(finished) < COUNT and not finished & spies.repeated(log)
    assert project.everything() == expected


def test_gpus_that_the_cluster_lacks_are_an_error_and_no_hang(project, cluster):
    project.records("data/a.jsonl", ["A text."])
    job = project.job("{use: embed, resources: {gpus: 0.5}}")
    outcome = project.cli("run", job, "--engine", "ray", "--address", cluster.address)
    assert outcome.status == 2 and "0.5 GPUs, but the Ray cluster has 1 CPU and 0 GPUs" in outcome.err


def test_an_ablation_in_a_managed_bucket_trains_on_the_cluster(project, lake, cluster):
    project.records("data/a.jsonl", [prose(seed, 2) for seed in range(200)])
    project.records("held.jsonl", [prose(-seed, 2) for seed in range(1000, 1005)])
    corpus = calve.Corpus("ablated", catalog="rest")
    corpus.run(project.job(), workers=1)
    options = {"eval": "held.jsonl", "tokens": 4096, "seeds": 2}
    there = corpus.ablate("v1", "v1", engine="ray", address=cluster.address, **options)
    assert there.runs_trained == 2 and there.arms[0].curves["held"][-1] < there.arms[0].curves["held"][0]
    # The tokens are the same on any engine, so another spelling of the arm finds the runs.
    assert corpus.ablate("v1", "v1 where text <> ''", workers=1, **options).runs_trained == 0

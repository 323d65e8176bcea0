"""One job with every kind of stage gives the same rows and export, on every engine and storage."""

import json

import pytest
from helpers import Project, computed, prose, wait_for
from ray_cluster import running_ray

import calve
from calve.transforms.stages.language import default_model

pytestmark = pytest.mark.models
JOB = """
    sources: [{name: docs, path: data, columns: {n: n, score: CAST(score AS DOUBLE)}}]
    lookups: {banned: banned.csv}
    stages:
      - {name: banned, drop: n IN (SELECT n FROM banned)}
      - {use: chunk, with: {size: 1500}}
      - {python: "stages.py:shout", where: n % 7 = 0}
      - {use: url_dedup, with: {prefer: score DESC}}
      - {use: exact_dedup, with: {prefer: 'score / n, length(text) DESC'}}
      - {use: near_dedup, with: {prefer: n DESC}}
      - {use: line_dedup, with: {min_documents: 3}}
      - {use: dsir, with: {target: n < 20, min_words: 1}}
      - {use: top_share, with: {score: score, share: 0.9}, where: n > 5}
      - {sql: ranks.sql}
    exports:
      out: {format: jsonl, readers: 3, by: [half]}
"""
RANKS = """
    SELECT id, row_number() OVER (ORDER BY length(text) DESC, score) AS place, n % 2 AS half,
        n / (SELECT count(*) FROM banned) AS ratio
    FROM documents
"""
STAGES = """
    import os, time
    import calve

    @calve.stage(reads=["text"], writes={"text": "string"}, per="document")
    def shout(document):
        gate = os.path.join(os.path.dirname(__file__), "gate")
        if os.path.exists(gate):
            os.rename(gate, f"{gate}-{os.getpid()}")
            time.sleep(300)
        return {"text": document["text"].upper()}
"""


def write_project(project):
    words = prose(99, 28).split()
    for part in range(4):
        rows = []
        for n in range(part * 30 + 1, part * 30 + 31):
            # Each link of the chain is like its neighbours only, so its cluster takes several rounds to find.
            chain = " ".join(words[n : n + 150])
            footed = f"{prose(n % 45, 6)}\nAll rights reserved by the owner of this page."
            text, score = [chain, footed, prose(n, 5 + n % 20)][n % 3], [None, "nan", n % 5][min(n % 9, 2)]
            rows.append({"text": text, "n": n, "score": score, "url": f"https://example.org/{n % 110}"})
        project.records(f"data/part{part % 2}/{part}.jsonl", rows)
    for name, text in {
        "job.yaml": JOB,
        "ranks.sql": RANKS,
        "stages.py": STAGES,
        "banned.csv": "n\n4\n50\n77\n",
    }.items():
        project.write(name, text)


def outcome(corpus, folder, **engine):
    rows = corpus.sql("SELECT * EXCLUDE (shard) FROM documents ORDER BY id").to_pylist()
    return list(map(repr, rows)), corpus.export(folder / "out", job=folder / "job.yaml", **engine).digest


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reference"))
    write_project(project)
    result = project.corpus.run(project.folder / "job.yaml", workers=1)
    assert all(stage.dropped for stage in result.stages if stage.name in ("url_dedup", "exact_dedup", "top_share"))
    ((largest, footers),) = project.rows(
        "SELECT max(near_cluster_size), count_if(is_valid AND text LIKE '%All rights%') FROM documents"
    )
    assert largest > 20 and footers <= 1
    return outcome(project.corpus, project.folder)


@pytest.mark.parametrize("engine", ["local", "ray", "spark"])
@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_the_same_rows_and_digest(project, request, monkeypatch, expected, engine, storage):
    monkeypatch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 60_000)
    write_project(project)
    corpus = project.corpus
    if storage == "s3":
        request.getfixturevalue("lake")
        corpus = calve.Corpus(f"on_{engine}", catalog="rest" if engine == "ray" else "lake")
    result = corpus.run("job.yaml", engine=engine)
    assert {stage.ran_on for stage in result.stages} == {(engine,)}
    assert corpus.sql("SELECT count(DISTINCT shard) FROM documents")[0][0].as_py() > 2
    assert outcome(corpus, project.folder, engine=engine) == expected


def test_spark_survives_a_killed_executor(project, expected):
    import psutil
    import pyspark

    write_project(project)
    project.write("gate", "")
    home = {"SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13"}
    command = "run", "job.yaml", "--corpus=test", "--engine=spark", "--address=local-cluster[2,1,1024]", "--json"
    with project.start(*command, **home) as driver:
        try:
            wait_for(lambda: any(project.folder.glob("gate-*")) or driver.poll() is not None, 200)
            assert driver.poll() is None, driver.communicate()[1]
            worker = psutil.Process(int(next(project.folder.glob("gate-*")).name[5:]))
            (executor,) = [each for each in worker.parents() if "ExecutorBackend" in " ".join(each.cmdline())]
            for process in (executor, worker):
                process.kill()
            out, errors = driver.communicate(timeout=300)
        finally:
            driver.kill()
    assert driver.returncode == 0, errors
    assert json.loads(out)["version"] == "v1" and outcome(project.corpus, project.folder) == expected


def test_a_run_begun_on_spark_resumes_on_the_local_engine(project, small_shards):
    project.records("data/a.jsonl", [prose(seed) for seed in range(24)])
    project.write(
        "flaky.py",
        """
        import os, time
        import calve

        @calve.stage(reads=["shard"], writes={"seen": "boolean"})
        def flaky(batch):
            if batch["shard"][0].as_py() == 1 and os.path.exists(os.path.join(os.path.dirname(__file__), "broken")):
                time.sleep(2)
                raise ValueError("not yet")
            return {"seen": [True] * batch.num_rows}
        """,
    )
    broken = project.write("broken", "")
    with pytest.raises(calve.CalveError, match="not yet"):
        project.run("python: flaky.py:flaky", engine="spark", workers=2)
    broken.unlink()
    resumed = computed(project.corpus.run("job.yaml", workers=1))
    assert resumed["ingest"] == 0 and 0 < resumed["flaky"] < 24


def test_one_job_goes_from_spark_to_rays_gpu_pool_and_back(project):
    project.records("data/a.jsonl", [*(prose(seed, 2) for seed in range(8)), prose(0, 2)])
    nodes = {"num_cpus": 2, "labels": {"pool": "cpu"}}, {"num_cpus": 1, "num_gpus": 1, "labels": {"pool": "gpu"}}
    with running_ray(*nodes) as cluster:
        ray = {"engine": "ray", "address": cluster.address}
        pools = {
            "cpu": {"engine": "spark", "workers": 2},
            "spare": {**ray, "labels": {"pool": "cpu"}, "priority": 9},
            "gpu": {**ray, "labels": {"pool": "gpu"}},
        }
        # The node only claims a GPU, which a torch model would refuse.
        scorer = f"{{use: fasttext, with: {{model: {default_model()}, label: en}}, resources: {{gpus: 1}}}}"
        stages = "use: exact_dedup", scorer, "{name: full, keep: fasttext_label IS NOT NULL}"
        result = project.run(*stages, "{use: split, pool: spare}", top=f"pools: {json.dumps(pools)}", workers=None)
    assert {stage.name: stage.ran_on for stage in project.corpus.log()[0].stages} == {
        "ingest": ("cpu: spark",),
        "exact_dedup": ("cpu: spark",),
        "fasttext": ("cpu: spark", "gpu: ray (pool=gpu)"),
        "full": ("cpu: spark",),
        "split": ("spare: ray (pool=cpu)",),
    }
    assert result.stages[-1].documents_out == 8


def test_a_rule_that_spark_would_get_wrong_is_refused_before_any_work(project):
    project.records("data/a.jsonl", [{"text": "A.", "score": 0.5}])
    project.write("rule.sql", "SELECT id, avg(score) OVER () AS mean FROM documents")
    with pytest.raises(calve.UsageError, match=r"Stage 'rule' cannot run faithfully on Spark.*a sum of floats"):
        project.run("sql: rule.sql", source="columns: {score: score}", engine="spark")
    assert len(project.iceberg().snapshots()) == 1

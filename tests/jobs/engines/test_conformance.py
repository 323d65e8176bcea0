"""One job with every kind of stage gives the same rows, export and purge, on every engine and storage."""

import json
from collections import Counter
from contextlib import closing, contextmanager

import pyarrow as pa
import pytest
from audited import check_audits
from helpers import Project, computed, prose, wait_for
from ray_cluster import running_ray
from scripted_server import said, scripted_server
from spark_connect import running_spark_connect
from tokenizer_files import write_tokenizer

import calve
from calve.jobs.engines.protocol import Pool
from calve.jobs.engines.spark_engine import SparkEngine
from calve.transforms.stages.language import default_model

pytestmark = pytest.mark.models
JOB = """
    sources: [{name: docs, path: data, columns: {n: n, score: CAST(score AS DOUBLE), kind: kind}}]
    lookups: {banned: banned.csv}
    stages:
      - {name: banned, drop: n IN (SELECT n FROM banned)}
      - {use: chunk, with: {size: 1500}}
      - {name: known, use: exact_dedup, with: {against: other}, where: kind = 'known'}
      - {name: nearly_known, use: near_dedup, with: {against: other, min_jaccard: 0.5}, where: kind = 'known'}
      - {use: bloom_dedup, with: {prefer: n DESC, against: other}, where: kind = 'bloom'}
      - {name: checked, use: near_dedup, with: {min_jaccard: 0.9, bands: 40, rows: 2}, where: kind = 'checked'}
      - {use: substring_dedup, with: {min_bytes: 100, by: kind}, where: kind = 'checked'}
      - {name: menus, use: line_dedup, with: {min_share: 0.05, keep_first: false}, where: kind = 'menu'}
      - {use: semantic_dedup, with: {prefer: n, clusters: 2}, where: kind = 'meaning'}
      - {python: "stages.py:shout", where: n % 7 = 0}
      - {use: url_dedup, with: {prefer: score DESC}}
      - {use: exact_dedup, with: {prefer: 'score / n, length(text) DESC'}}
      - {use: near_dedup, with: {prefer: n DESC}}
      - {use: line_dedup, with: {min_documents: 3}}
      - {use: dsir, with: {target: n < 20, min_words: 1}}
      - {use: top_share, with: {score: score, share: 0.9}, where: n > 5}
      - {use: fasttext, with: {model: MODEL, label: en}}
      - {use: judge, with: {model: m, server: "${SERVER}"}, where: n % 4 = 0}
      - {use: synthesize, with: {model: m, server: "${SERVER}", count: 2}, where: n % 10 = 1}
      - {name: after_synthesis, use: exact_dedup}
      - {python: "stages.py:longer"}
      - {sql: ranks.sql}
    exports:
      out: {format: jsonl, readers: 3, by: [half]}
      mixed: {tokenizer: tokenizer, sequence_length: 64, packing: best-fit, readers: 2,
        repeat: 0.4 + place % 3 / 2, mix_by: half, mix: {0: 3, 1: 1}, max_epochs: 2, allow_unknown_tokens: true}
"""
RANKS = """
    SELECT id, row_number() OVER (ORDER BY length(text) DESC, score, id) AS place, n % 2 AS half,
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

    @calve.stage(reads=["id", "text"], writes={"longer": "long"}, per="corpus")
    def longer(documents):
        sizes = [len(text) for text in documents["text"].to_pylist()]
        return {"id": documents["id"], "longer": [sum(other > size for other in sizes) for size in sizes]}
"""
COPIES = 400
"""Of one text, with one URL, and of another that differs in a word. That gives each dedup a hot key."""
KNOWN = [prose(seed, 12) for seed in range(500, 504)]
"""The texts of the corpus that stages run against."""
MEANINGS = [
    "The court dismissed the late appeal.",
    "Stir the soup and add a little salt.",
    "The Court dismissed  the late appeal.",
    "The jury found the accused guilty at trial.",
]


def special_rows():
    """For the stages that pick their documents by `kind`. Each gets some to change and some to leave."""
    long = prose(600, 10)
    return {
        "known": [KNOWN[0], f"{KNOWN[1]} Thanks.", prose(510)],
        "bloom": [f"{KNOWN[2]} Thanks.", prose(511, 12), f"{prose(511, 12)} Thanks.", prose(512)],
        "checked": [long, f"{long} Thanks.", f"{long} {prose(601, 4)}", prose(602)],
        "menu": [f"{prose(700 + n, 2)}\n{'Next page' if n < 2 else 'Home and contact'}" for n in range(80)],
        "meaning": MEANINGS,
        "same": [prose(800, 2)] * COPIES,
        "same url": [f"{prose(801, 1)} {n}" for n in range(COPIES)],
        "alike": [f"{prose(802, 10)} Copy {n}." for n in range(COPIES)],
    }


@pytest.fixture(scope="module", autouse=True)
def model_server():
    def answer(prompt):
        grade = {"reason": "Made up.", "score": len(prompt) % 6}
        return said(json.dumps(grade) if "score" in prompt else prose(len(prompt) % 7, 1))

    with scripted_server() as server, pytest.MonkeyPatch.context() as patch:
        server.answer = answer
        patch.setenv("SERVER", server.url)
        yield


def write_project(project):
    words = prose(99, 28).split()
    special = [(kind, text) for kind, texts in special_rows().items() for text in texts]
    for part in range(4):
        rows = [
            {
                "text": text,
                "n": n,
                "score": 9,
                "kind": kind,
                "url": "https://example.org/" * (kind == "same url") or None,
            }
            for n, (kind, text) in list(enumerate(special, 1000))[part::4]
        ]
        for n in range(part * 30 + 1, part * 30 + 31):
            # Each link of the chain is like its neighbours only, so its cluster takes several rounds to find.
            chain = " ".join(words[n : n + 150])
            footed = f"{prose(n % 45, 6)}\nAll rights reserved by the owner of this page."
            text, score = [chain, footed, prose(n, 5 + n % 20)][n % 3], [None, "nan", n % 5][min(n % 9, 2)]
            rows.append({"text": text, "n": n, "score": score, "url": f"https://example.org/{n % 110}"})
        project.records(f"data/part{part % 2}/{part}.jsonl", rows)
    for name, text in {
        "job.yaml": JOB.replace("MODEL", str(default_model())),
        "ranks.sql": RANKS,
        "stages.py": STAGES,
        "banned.csv": "n\n4\n50\n77\n",
    }.items():
        project.write(name, text)
    write_tokenizer(project.folder / "tokenizer")


def write_other_corpus(project, **where):
    project.records("other/a.jsonl", KNOWN)
    job = project.write("other.yaml", "sources: [{name: docs, path: other}]\nstages: []")
    calve.Corpus("other", **where or {"warehouse": project.warehouse}).run(job, workers=1)


def outcome(corpus, folder, **engine):
    # The last digits of an embedding depend on the batch that it was in.
    query = "SELECT * EXCLUDE (shard) REPLACE (round(semantic_similarity, 2) AS semantic_similarity) FROM documents"
    place = f"s3://lake/exports/{corpus.name}" if engine else folder
    exports = (
        corpus.export(f"{place}/{name}", job=folder / "job.yaml", name=name, **engine) for name in ("out", "mixed")
    )
    rows = sorted(map(repr, corpus.sql(query).to_pylist()))
    return rows, [export.digest for export in exports], erased(corpus, **engine)


def erased(corpus, **engine):
    """What is left once a document has gone that has synthetic texts and a model's outputs."""
    counts = "SELECT (SELECT count(*) FROM documents), (SELECT count(*) FROM model_outputs)"
    before = corpus.sql(counts).to_pylist()[0]
    parent = "SELECT min(parent_id) FROM documents WHERE synthetic_model IS NOT NULL"
    purge = corpus.purge(where=f"id = '{corpus.sql(parent)[0][0]}'", at="main", yes=True, **engine)
    assert corpus.gc(yes=True, **engine).texts == 0 and len(purge.exports) > 0
    assert all(count < before[name] for name, count in corpus.sql(counts).to_pylist()[0].items())
    texts = corpus.sql("SELECT DISTINCT content_id FROM content ORDER BY 1").to_pylist()
    return purge.documents, corpus.sql("SELECT id FROM documents ORDER BY id").to_pylist(), texts


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reference"))
    write_project(project)
    write_other_corpus(project)
    result = project.corpus.run(project.folder / "job.yaml", workers=1)
    dropped = {stage.name: stage.documents_lost for stage in result.stages}
    few = {"known": 1, "nearly_known": 1, "bloom_dedup": 2, "checked": 1, "semantic_dedup": 1}
    assert {name: dropped[name] for name in few} == few and dropped["top_share"] and dropped["after_synthesis"]
    assert min(dropped[name] for name in ("url_dedup", "exact_dedup", "near_dedup")) > COPIES / 2
    ends = Counter(
        text.lower().partition("\n")[2] for text in project.values("SELECT text FROM documents WHERE kind = 'menu'")
    )
    assert project.values("SELECT count_if(repeated_passages = 1) FROM documents") == [1]
    assert ends["next page"] and not ends["home and contact"]
    assert project.rows("SELECT count(judge_score) > 9, count(synthetic_model) > 9 FROM documents") == [(True, True)]
    ((largest, footers),) = project.rows(
        "SELECT max(near_cluster_size), count_if(is_valid AND text LIKE '%All rights%') FROM documents WHERE n < 999"
    )
    assert largest > 20 and footers <= 1
    return outcome(project.corpus, project.folder)


@contextmanager
def running(cluster, folder):
    """The options that send work to it."""
    if cluster == "ray":
        with running_ray({"num_cpus": 1}, {"num_cpus": 1}) as nodes:
            yield {"engine": "ray", "address": nodes.address}
    elif cluster == "connect":
        with running_spark_connect(folder) as address:
            yield {"engine": "spark", "address": address}
    else:
        yield {"engine": cluster}


def opened(corpus, monkeypatch, engine, address):
    """The rows of the engine's own kind of dataset."""
    if engine == "spark":
        with closing(SparkEngine(Pool("spark", address=address))):
            return corpus.to_spark(columns=["n"]).toArrow()
    import ray

    monkeypatch.setenv("RAY_ADDRESS", address)
    try:
        return pa.concat_tables(corpus.to_ray(columns=["n"]).iter_batches(batch_format="pyarrow"))
    finally:
        ray.shutdown()


@pytest.mark.parametrize("cluster", ["local", "ray", "spark", "connect"])
def test_the_same_rows_and_digest(project, lake, monkeypatch, expected, cluster):
    monkeypatch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 200_000)
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", 150_000)
    write_project(project)
    where = {"catalog": "rest" if cluster == "ray" else "lake"}
    write_other_corpus(project, **where)
    corpus = calve.Corpus(f"on_{cluster}", **where)
    with running(cluster, project.folder) as engine:
        result = corpus.run("job.yaml", **engine)
        assert {stage.ran_on for stage in result.stages} == {(engine["engine"],)}
        assert corpus.sql("SELECT count(DISTINCT shard) FROM documents")[0][0].as_py() > 3
        if "address" in engine:
            wanted = corpus.sql("SELECT id, text, source, url, license, n FROM documents WHERE is_valid ORDER BY id")
            assert opened(corpus, monkeypatch, **engine).sort_by("id").to_pylist() == wanted.to_pylist()
        assert outcome(corpus, project.folder, **engine) == expected
        check_audits(project, calve.Corpus(f"audited_on_{cluster}", **where), **engine)


def test_spark_survives_a_killed_executor(project):
    import psutil
    import pyspark

    project.records("data/a.jsonl", [prose(seed % 20) for seed in range(24)])
    project.write("stages.py", STAGES)
    undisturbed = Project(project.folder / "undisturbed")
    undisturbed.corpus.run(project.job("python: stages.py:shout", "use: near_dedup"), workers=1)
    project.write("gate", "")
    home = {"SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13"}
    command = "run", "job.yaml", "--engine=spark", "--address=local-cluster[2,1,1024]", "--json"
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
    assert json.loads(out)["version"] == "v1" and project.everything() == undisturbed.everything()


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
    """It is given as a notebook gives it: a dict, a dataset and a frame, and functions that cannot be imported."""
    import datasets
    import pandas as pd

    def writing(column, **declared):
        def function(batch, greeting):
            return {column: [greeting] * batch.num_rows}

        declare = calve.stage(reads=[], writes={column: "string"}, loads={"greeting": lambda: column[::-1]}, **declared)
        return {"name": column, "python": declare(function)}

    texts = {"text": [prose(seed, 2) for seed in range(12)]}
    inputs = {"docs": datasets.Dataset.from_dict(texts).select(range(8)), "copy": pd.DataFrame(texts).iloc[[3]]}
    nodes = {"num_cpus": 2, "labels": {"pool": "cpu"}}, {"num_cpus": 1, "num_gpus": 1, "labels": {"pool": "gpu"}}
    with running_ray(*nodes) as cluster:
        ray = {"engine": "ray", "address": cluster.address}
        pools = {
            "cpu": {"engine": "spark", "workers": 2},
            "spare": {**ray, "labels": {"pool": "cpu"}, "priority": 9},
            "gpu": {**ray, "labels": {"pool": "gpu"}},
        }
        # The node only claims a GPU, which a torch model would refuse.
        scorer = {"use": "fasttext", "with": {"model": default_model(), "label": "en"}, "resources": {"gpus": 1}}
        stages = [{"use": "exact_dedup"}, scorer, {"name": "full", "keep": "fasttext_label IS NOT NULL"}]
        stages += [writing("plain"), writing("heavy", resources={"gpus": 1}), {"use": "split", "pool": "spare"}]
        result = project.corpus.run({"stages": stages, "pools": pools}, inputs=inputs)
    assert {stage.name: stage.ran_on for stage in project.corpus.log()[0].stages} == {
        "ingest": ("cpu: spark",),
        "exact_dedup": ("cpu: spark",),
        "fasttext": ("cpu: spark", "gpu: ray (pool=gpu)"),
        "full": ("cpu: spark",),
        "plain": ("cpu: spark",),
        "heavy": ("gpu: ray (pool=gpu)",),
        "split": ("spare: ray (pool=cpu)",),
    }
    assert result.stages[-1].documents_out == 8
    query = "SELECT DISTINCT source, plain, heavy, metadata FROM documents ORDER BY source"
    assert project.rows(query) == [("copy", None, None, "{}"), ("docs", "nialp", "yvaeh", "{}")]


def test_a_rule_that_spark_would_get_wrong_is_refused_before_any_work(project):
    project.records("data/a.jsonl", [{"text": "A.", "score": 0.5}])
    project.write("rule.sql", "SELECT id, avg(score) OVER () AS mean FROM documents")
    with pytest.raises(calve.UsageError, match=r"Stage 'rule' cannot run faithfully on Spark.*a sum of floats"):
        project.run("sql: rule.sql", source="columns: {score: score}", engine="spark")
    assert len(project.iceberg().snapshots()) == 1

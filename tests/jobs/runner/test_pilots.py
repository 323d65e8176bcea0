from helpers import computed, numbered


def test_a_sample_is_shared_among_the_sources_and_never_published(project):
    project.records("large/a.jsonl", numbered(50))
    project.records("large/b.jsonl", numbered(50, 50))
    project.records("small/a.jsonl", numbered(2, 100))
    for n in range(40):
        project.write(f"tiny/{n}.txt", f"A note, number {n}.")
    job, inputs = project.job("drop: source_id = '0'"), ["large", "small", "tiny"]
    pilot = project.corpus.run(job, inputs=inputs, sample=52, workers=1)
    assert (pilot.version, pilot.branch, project.corpus.log()) == (None, "pilot", [])
    query = "SELECT source, count(*), count(DISTINCT split_part(origin, ':', 1)) FROM documents GROUP BY 1 ORDER BY 1"
    assert project.rows(query, "pilot") == [("large", 25, 2), ("small", 2, 1), ("tiny", 25, 25)]

    whole = project.corpus.run(job, inputs=inputs, workers=1)
    assert whole.version == "v1" and whole.stages[0].documents_out == 142
    ids = {row["id"] for row in project.everything()}
    assert {row["id"] for row in project.everything("pilot")} < ids


def test_another_sample_size_is_read_anew(project):
    project.records("data/a.jsonl", numbered(30))
    assert [project.run(sample=size).stages[0].documents_out for size in (5, 9, 1000)] == [5, 9, 30]
    assert computed(project.run(sample=9)) == {"ingest": 0}

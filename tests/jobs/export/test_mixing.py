from collections import Counter
from pathlib import Path

import pytest
from exported import samples

import calve


def tokens_by(shared, group, part="index"):
    groups, totals = dict(shared.rows(f"SELECT id, {group} FROM documents")), Counter()
    for row in samples("out", part):
        totals[groups[row["id"]]] += row["length"]
    return totals


def test_a_mix_meets_its_weights_and_repeats_only_what_is_short(shared, tokenizer):
    arguments = ["--tokenizer", tokenizer, "--tokens", "20k", "--mix", "web=0.7,code=0.3", "--max-epochs", 3]
    outcome = shared.cli("export", "out", *arguments)
    totals = tokens_by(shared, "source")
    assert totals == pytest.approx({"web": 14_000, "code": 6000}, rel=0.005)
    assert {share["group"]: share["achieved"] for share in calve.verify("out").manifest["mix"]} == totals
    assert "Asked tokens" in outcome.out and "70.0" in outcome.out
    index = samples("out", "index")
    web, code = (Counter(row["id"] for row in index if row["source"] == name) for name in ("web", "code"))
    assert set(web.values()) == {1} and set(code.values()) == {2, 3} and len(code) == 61
    assert {row["source"] for row in index[-20:]} == {row["source"] for row in index[:20]} == {"web", "code"}


def test_phases_in_the_job_file_draw_different_documents(shared, tokenizer):
    exports = f"""
exports:
  other: {{format: jsonl}}
  staged:
    tokenizer: {tokenizer.name}
    where: source = 'web'
    mix_by: CASE WHEN n % 2 = 0 THEN 'even' ELSE 'odd' END
    phases:
      - {{name: warm, tokens: 20k, mix: {{even: 1, odd: 1}}}}
      - {{name: anneal, tokens: 5_000, mix: {{even: 4, odd: 1}}}}
    """
    job = shared.write("staged.yaml", (shared.folder / "job.yaml").read_text().rstrip() + exports)
    assert "--name, one of: other, staged" in shared.cli("export", "out", "--job", job).err
    assert shared.cli("export", "out", "--job", job, "--name", "staged", "--seed", 3).status == 0
    assert tokens_by(shared, "n % 2", "index/1-warm") == pytest.approx({0: 10_000, 1: 10_000}, rel=0.005)
    assert tokens_by(shared, "n % 2", "index/2-anneal") == pytest.approx({0: 4000, 1: 1000}, rel=0.005)
    ids = [row["id"] for phase in ("1-warm", "2-anneal") for row in samples("out", f"data/{phase}")]
    assert len(ids) == len(set(ids)) and shared.corpus.reproduce("out").manifest["options"]["seed"] == 3

    job.write_text(job.read_text().replace("5_000", "lots"))
    with pytest.raises(calve.UsageError, match=r"staged.yaml:\d+: 'phases.1.tokens' has a wrong value. Write it like"):
        shared.corpus.export("bad", job=job, name="staged")


def test_without_a_budget_the_scarcest_group_is_used_whole(shared, tokenizer):
    shared.corpus.export("out", tokenizer=tokenizer, as_text=True, mix={"web": 3, "code": 1})
    sizes = Counter()
    for row in samples("out"):
        sizes[row["source"]] += len(row["text"].encode()) + 1
    (code,) = shared.values("SELECT sum(strlen(text) + 1) FROM documents WHERE source = 'code'")
    assert sizes == pytest.approx({"code": int(code), "web": 3 * int(code)}, rel=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": 10_000, "mix": "web=1,code=1"}, r"'code' is 2,6\d\d tokens short: .* --max-epochs 2.1"),
        ({"mix": "web=1,cod=1"}, "'cod' has no documents. Did you mean 'code'"),
        ({"tokens": "1B", "where": "n > 0"}, "'all' is 999,9"),
        ({"tokens": 1000, "mix": "web=1,code=0.001"}, "No document of 'code' fits"),
        ({"mix": "web"}, "like web=0.7"),
        ({"mix": "web=1", "mix_by": "rank() OVER (ORDER BY n)"}, "one document's group"),
    ],
)
def test_a_mix_that_cannot_be_had_says_why(shared, tokenizer, options, message):
    with pytest.raises(calve.CalveError, match=message):
        shared.corpus.export("out", tokenizer=tokenizer, **options)
    assert not Path("out").exists()

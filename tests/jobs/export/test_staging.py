import json
import os
from pathlib import Path

import pytest
from exported import contents, flip

import calve
from calve.functions import stage_export


@pytest.fixture
def export(shared):
    shared.cli("keygen", "maker")
    return shared.corpus.export("out", format="mds", readers=4, sign="maker")


def test_a_copy_stops_at_a_bad_file_and_goes_on_from_there(shared, export):
    flip(Path("out/index/part-00003.parquet"))
    with pytest.raises(calve.VerificationError, match=r"part-00003\.parquet was changed"):
        stage_export("out", "copy")
    assert not {"manifest.json", "index/part-00003.parquet"} & set(contents("copy"))
    flip(Path("out/index/part-00003.parquet"))
    flip(Path("copy/data/shard.00000.mds"))
    assert shared.cli("stage", "out", "copy", "--key", "maker.pub", "--json").json["copied"] == 2
    assert contents("copy") == contents("out")

    Path("copy/notes.txt").write_text("mine")
    assert "never overwrites" in shared.cli("stage", "out", "copy").err
    shared.cli("keygen", "other")
    assert "another key" in shared.cli("stage", "out", "new", "--key", "other.pub").err and not Path("new").exists()


def test_each_node_gets_its_share(shared, export):
    for node in range(2):
        stage_export("out", f"node{node}", node=f"{node}/2")
        names = [f"shard.{number:05}.mds" for number in (node, node + 2)]
        assert sorted(os.listdir(f"node{node}/data")) == ["index.json", *names]
        index = json.loads(Path(f"node{node}/data/index.json").read_text())
        assert [shard["raw_data"]["basename"] for shard in index["shards"]] == names
        assert calve.verify(f"node{node}", node=f"{node}/2", key="maker.pub").digest == export.digest
    for node in (None, "1/2"):
        with pytest.raises(calve.VerificationError, match=r"shard\.00001\.mds is missing"):
            calve.verify("node0", node=node)
    assert "cannot share evenly" in shared.cli("stage", "out", "third", "--node", "0/3").err
    assert "does not name a node" in shared.cli("stage", "out", "third", "--node", "2/2").err


@pytest.mark.heavy
def test_to_s3_and_back(shared, export, s3_server):
    url = "s3://lake/deliveries/one"
    assert calve.stage_export("out", url).kept == 0
    shard = next(path for path in s3_server.find(url) if "/data/" in path and "index" not in path)
    s3_server.pipe(shard, b"?" * s3_server.size(shard))
    with pytest.raises(calve.VerificationError, match="was changed"):
        calve.stage_export(url, "back")
    assert calve.stage_export("out", url).copied == 1
    calve.stage_export(url, "back")
    assert contents("back") == contents("out")
    calve.stage_export(url, "share", node="1/2")
    assert calve.verify("share", node="1/2").digest == calve.verify("out").digest

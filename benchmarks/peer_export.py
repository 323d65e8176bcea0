"""Tokenises and writes JSON Lines as a peer would. Runs in that peer's environment, so it imports nothing from calve.

peer_export.py mds|datatrove INPUT.jsonl.zst TOKENIZER.json OUT.json
"""

import io
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

EOS = "<|endoftext|>"


def mds(source: Path, tokenizer_file: str, folder: str) -> dict[str, float]:
    import numpy as np
    import pyarrow as pa
    from streaming import MDSWriter
    from tokenizers import Tokenizer

    tokenizer, tokenising = Tokenizer.from_file(tokenizer_file), 0.0
    eos, started = tokenizer.token_to_id(EOS), time.process_time()
    records = map(json.loads, io.BufferedReader(pa.CompressedInputStream(str(source), "zstd")))
    with MDSWriter(out=folder, columns={"input_ids": "ndarray:uint16", "id": "str"}, hashes=["sha256"]) as writer:
        while batch := list(itertools.islice(records, 1000)):
            before = time.process_time()
            encodings = tokenizer.encode_batch_fast([record["text"] for record in batch], add_special_tokens=False)
            arrays = [np.array([*encoding.ids, eos], np.uint16) for encoding in encodings]
            tokenising += time.process_time() - before
            for record, ids in zip(batch, arrays, strict=True):
                writer.write({"input_ids": ids, "id": str(record["id"])})
    return {"cpu_seconds": time.process_time() - started, "tokenising_seconds": tokenising}


def datatrove(source: Path, tokenizer_file: str, folder: str) -> dict[str, float]:
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    step = DocumentTokenizer(folder, tokenizer_name_or_path=tokenizer_file, eos_token=EOS, shuffle_documents=True)
    started = time.process_time()
    step.run(JsonlReader(str(source.parent), glob_pattern=source.name).run())
    return {"cpu_seconds": time.process_time() - started}


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    peer, given, tokenizer_path, out = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        result = {"mds": mds, "datatrove": datatrove}[peer](Path(given), tokenizer_path, f"{scratch}/out")
    Path(out).write_text(json.dumps(result))

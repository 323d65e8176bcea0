"""Goes on training a small model from an MDS export, on a CPU. Run again, it resumes at the exact sample.

    calve export out --format mds --tokenizer distilbert/distilgpt2 --sequence-length 128
    python examples/train/train.py out --steps 10
    python examples/train/train.py out --steps 20    # takes steps 11 to 20

It needs torch, transformers and mosaicml-streaming, and not calve. infra/install-consumers makes such an environment.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from streaming import StreamingDataLoader, StreamingDataset
from transformers import AutoModelForCausalLM

BATCH_SIZE = 4


def as_batch(samples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    return {"input_ids": torch.stack([torch.tensor(sample["input_ids"], dtype=torch.long) for sample in samples])}


def endless(loader: StreamingDataLoader) -> Iterator[torch.Tensor]:
    while True:
        yield from (batch["input_ids"] for batch in loader)


def main() -> None:
    parser = argparse.ArgumentParser(description="Goes on training a small model from an MDS export.")
    parser.add_argument("export", type=Path, help="an export of packed tokens")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the hub, or a folder")
    parser.add_argument("--steps", type=int, default=10, help="the step to stop after")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    options = parser.parse_args()
    digest = json.loads((options.export / "manifest.json").read_text())["digest"]

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(options.model).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    dataset = StreamingDataset(local=str(options.export), shuffle=True, batch_size=BATCH_SIZE)
    loader = StreamingDataLoader(dataset, batch_size=BATCH_SIZE, collate_fn=as_batch, generator=torch.Generator())
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    done = 0
    if options.checkpoint.exists():
        saved = torch.load(options.checkpoint)
        if saved["digest"] != digest:
            parser.error(f"{options.checkpoint} was trained on another export, whose digest is {saved['digest']}")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])
        done = saved["step"]

    for step, tokens in zip(range(done + 1, options.steps + 1), endless(loader), strict=False):
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.6f}, token sums {tokens.sum(dim=1).tolist()}")

    if options.steps > done:
        state = {name: part.state_dict() for name, part in parts.items()}
        draft = options.checkpoint.with_suffix(".draft")
        torch.save({**state, "digest": digest, "step": options.steps, "random": torch.get_rng_state()}, draft)
        draft.replace(options.checkpoint)


if __name__ == "__main__":
    main()

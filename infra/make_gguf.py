"""Converts a GPT-2 model for llama.cpp's server, which the tests talk to: `make_gguf.py MODEL FILE`."""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
from safetensors.torch import load_file

from calve.transforms.hub import find_model

# GPT-2 has none. The tests need the server's protocol and its grammars, and no good answers.
TEMPLATE = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}assistant: The"


def add_vocabulary(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)


def main(model: str, path: str) -> None:
    folder = find_model(model, Path()).path
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(f"{path}.draft", "gpt2")
    writer.add_context_length(config["n_ctx"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_block_count(config["n_layer"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    add_vocabulary(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):  # Causal masks, and no weights.
            continue
        # GPT-2's layers store their matrices transposed.
        weights = (tensor.T if ".h." in name and tensor.ndim == 2 else tensor).float().contiguous().numpy()
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    Path(f"{path}.draft").replace(path)


if __name__ == "__main__":
    main(*sys.argv[1:])

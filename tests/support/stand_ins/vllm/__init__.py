"""Stands in for vLLM where there is no GPU. test_real_llms.py holds what it imitates to vLLM's source.

Like vLLM, it starts a child that only a finalizer stops, and its errors point at a log. It answers a prompt with the
prompt itself, so a test's documents script it: `FINISH|TEXT` ends for that reason, `fault` is fatal, `hang` never ends.
"""

import json
import logging.config
import os
import subprocess
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

from vllm.v1.engine.exceptions import EngineDeadError


def _log(message, error):
    if path := os.environ.get("VLLM_LOGGING_CONFIG_PATH"):
        logging.config.dictConfig(json.loads(Path(path).read_text()))
    logging.getLogger("vllm.v1.engine.core").error(message, exc_info=error)


class _Tokenizer:
    added_tokens_decoder = dict(  # noqa: RUF012
        enumerate(SimpleNamespace(content=token, special=True) for token in ("[THINK]", "[/THINK]", "<end>"))
    )

    def __init__(self, config):
        self._config = config

    def apply_chat_template(self, chat, *, tokenize, enable_thinking=True, **_):
        opening = self._config.get("opening", "") * enable_thinking
        text = f"{chat[0]['content']}\0{opening}"
        return list(text.encode()) if tokenize else text


class LLM:
    def __init__(self, model, max_model_len=None, **_):
        self._config = json.loads(Path(model, "config.json").read_text())
        if "failure" in self._config or (max_model_len is None and self._config.get("context_is_too_large")):
            _log("EngineCore failed to start.", ValueError(self._config.get("failure", "The KV cache is too small.")))
            raise RuntimeError("Engine core initialization failed. See root cause above.")
        self.model_config = SimpleNamespace(max_model_len=max_model_len if (max_model_len or 0) > 0 else 1000)
        child = subprocess.Popen(["sleep", "120"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        weakref.finalize(self, child.kill)
        with open("children", "a") as file:
            print(os.getpid(), child.pid, file=file)

    def get_tokenizer(self):
        return _Tokenizer(self._config)

    def generate(self, prompts, sampling_params, use_tqdm):
        texts = [bytes(prompt["prompt_token_ids"]).decode().partition("\0")[0] for prompt in prompts]
        if any(text.startswith("fault") for text in texts):
            _log("EngineCore encountered a fatal error.", RuntimeError("CUDA error: an illegal memory access"))
            raise EngineDeadError("EngineCore encountered an issue. See stack trace (above) for the root cause.")
        if "hang" in texts:
            time.sleep(120)
        for token in _Tokenizer.added_tokens_decoder.values():
            pairs = zip(texts, sampling_params, strict=True)
            texts = [
                text.replace(token.content, "") if own.get("skip_special_tokens", True) else text for text, own in pairs
            ]
        outputs = [text.rpartition("|") for text in texts]
        return [
            SimpleNamespace(outputs=[SimpleNamespace(text=text, finish_reason=finish or "stop")])
            for finish, _, text in outputs
        ]

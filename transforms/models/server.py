"""Any server that speaks OpenAI's chat completions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from calve.catalog.errors import UsageError
from calve.transforms.api.models import Hardware, Settings
from calve.transforms.extras import require
from calve.transforms.models.llm import Complete, Sampling


@dataclass(frozen=True)
class ModelServer:
    name: str
    revision: str
    url: str = field(repr=False)
    key: str | None = field(repr=False)
    runs_on = "server"

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UsageError("`server` is a URL, such as http://localhost:8000/v1.")
        if parts.password:
            raise UsageError("`server` must hold no password. Give the key in `api_key`.")
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise UsageError("`api_key` holds a line break or another character that a header cannot.")

    def device(self, hardware: Hardware) -> str:
        return "server"

    def choices(self, given: Settings) -> Mapping[str, Sequence[Any]]:
        return {"concurrency": (8,), "timeout": (600,), "retries": (6,)}

    def load(self, hardware: Hardware, settings: Settings, sampling: Sampling) -> Complete:
        require("openai", extra="openai", purpose="A language model on a `server`")
        from calve.transforms.models.chat_api import ChatApi
        from calve.transforms.models.requesting import Requester

        return Requester(ChatApi(self.url, self.key, self.name, settings, sampling), settings)

"""Chooses where a stage's language model runs."""

from calve.catalog.errors import UsageError
from calve.transforms.api.context import Context
from calve.transforms.extras import require_installed
from calve.transforms.hub import find_model
from calve.transforms.models.llm import Backend
from calve.transforms.models.server import ModelServer
from calve.transforms.models.vllm_engine import Vllm


def find_backend(context: Context, model: str, server: str | None, api_key: str | None) -> Backend:
    if server is not None:
        require_installed("openai", extra="openai", purpose="A language model on a `server`")
        # A server does not say which weights it has. `NAME@ANYTHING` is the user's word that they have changed.
        return ModelServer(model.rpartition("@")[0] or model, model, server, api_key)
    if api_key is not None:
        raise UsageError("`api_key` goes with `server`.")
    require_installed("vllm", extra="vllm", purpose="A language model without a `server`")
    return Vllm(find_model(model, context.job_folder))

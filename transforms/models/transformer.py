"""The options of a stage that has a Hugging Face model, and the model that they name."""

from typing import Annotated, Literal

from annotated_types import Interval

from calve.catalog.errors import UsageError
from calve.transforms.api.context import Context
from calve.transforms.api.models import MAX_ERRORS
from calve.transforms.api.option_marks import MaxErrors
from calve.transforms.extras import require_installed
from calve.transforms.hub import ModelFiles, find_model
from calve.transforms.models.torch_model import Task, Transformer

Count = Annotated[int, Interval(ge=1, lt=2**31)]
Length = Annotated[int, Interval(ge=8, lt=2**31)]
_ARCHITECTURES = {"classify": ("ForSequenceClassification",), "perplexity": ("ForCausalLM", "LMHeadModel")}
_LONGEST_DEFAULT = 2048


def settings(
    *,
    batch_size: Count | None = None,
    batch_tokens: Count | None = None,
    precision: Literal["float32", "float16", "bfloat16", "int8"] | None = None,
    max_errors: MaxErrors = MAX_ERRORS,
) -> None:
    """The options that every stage with such a model takes."""


def find_transformer(
    name: str, context: Context, task: Task, max_tokens: int | None, windows: int, prefix: str = ""
) -> Transformer:
    """This reads the model's description, and no weights."""
    require_installed("torch", "transformers", extra="models", purpose="This stage")
    files = find_model(name, context.job_folder)
    config = files.read_json("config.json")
    if not isinstance(config, dict):
        raise UsageError(f"'{name}' has no config.json, so it is not a transformers model.")
    found = config.get("architectures") or []
    if task in _ARCHITECTURES and found and not any(each.endswith(_ARCHITECTURES[task]) for each in found):
        wanted = "a classifier or a regressor" if task == "classify" else "a causal language model"
        raise UsageError(f"'{name}' is a {found[0]}, and this stage needs {wanted}.")
    limits = [
        (files.read_json("tokenizer_config.json") or {}).get("model_max_length"),
        # RoBERTa's kind spends two positions on padding.
        (config.get("max_position_embeddings") or 0) - 2 * ("roberta" in config.get("model_type", "")),
        config.get("n_positions"),
    ]
    longest = int(min((limit for limit in limits if limit and limit > 0), default=2**31))
    if max_tokens is not None and max_tokens > longest:
        raise UsageError(f"'{name}' reads at most {longest:,} tokens at once. For more of a text, raise `windows`.")
    trained_on = (files.read_json("sentence_bert_config.json") or {}).get("max_seq_length") if task == "embed" else None
    length = max_tokens or min(longest, trained_on or _LONGEST_DEFAULT)
    return Transformer(files, task, length, windows, _pooling(files) if task == "embed" else None, prefix)


def _pooling(files: ModelFiles) -> str:
    """As sentence-transformers describes it, and otherwise the mean."""
    if any(module["type"].endswith(".Dense") for module in files.read_json("modules.json") or ()):
        raise UsageError(f"'{files.name}' has a Dense module after its pooling, which calve does not apply.")
    config = files.read_json("1_Pooling/config.json") or {}
    modes = {"cls": "pooling_mode_cls_token", "lasttoken": "pooling_mode_lasttoken"}
    return next((mode for mode, key in modes.items() if config.get(key) or config.get("pooling_mode") == mode), "mean")

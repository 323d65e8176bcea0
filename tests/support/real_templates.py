"""The chat templates that TRL ships, a real tokenizer for each, and seeded chats to put through them."""

import json
import random
import re
from importlib.resources import files

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"Looks up the {name}.",
            "parameters": {
                "type": "object",
                "properties": {"place": {"type": "string", "description": "Where."}, "days": {"type": "integer"}},
                "required": ["place"],
            },
        },
    }
    for name in ("tides", "weather")
]
_ODD = ["", "", " ", "\n", "5", "?", "é😀", '"', "<b>", "assistant", "\n\nUser: ", "漢字", "{", "\\"]
_SPECIAL = re.compile(r"<[|｜][^<>\s'\"]*>|<\w+\|>|<(?:start|end)_of_\w+>|</?s>|\[/?[A-Z_]{4,}\]|<[be]os>")


def template_names():
    return sorted(each.name.removesuffix(".jinja") for each in _folder().iterdir() if each.name.endswith(".jinja"))


def _folder():
    return files("trl") / "chat_templates"


def tokenizer_for(name, folder, vocabulary=None):
    """GPT-2's merges, or the first of them, and as special tokens all that look like one in the template."""
    from transformers import AutoTokenizer

    source = (_folder() / f"{name}.jinja").read_text()
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2", model_max_length=1 << 20)
    if vocabulary:
        model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
        kept = {token: id for token, id in model["vocab"].items() if id < vocabulary}
        tokenizer = type(tokenizer)(vocab=kept, merges=list(map(tuple, model["merges"][: vocabulary - 256])))
    special = sorted(set(_SPECIAL.findall(source)))
    tokenizer.add_special_tokens({"bos_token": "<bos>", "additional_special_tokens": special})
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = source
    tokenizer.save_pretrained(folder)
    return tokenizer


def random_chat(seed):
    """Each text has a word of its own, which starts with the first letter of its role, or with R for reasoning."""
    draw, numbers = random.Random(seed), iter(range(100, 1000))
    has_tools, thinks = draw.random() < 0.6, draw.random() < 0.4

    def words(initial):
        return f"{draw.choice(_ODD)}{initial}word{next(numbers)} and so on{draw.choice(_ODD)}"

    def assistant(content, **more):
        thought = {"reasoning_content": words("R")} if thinks and draw.random() < 0.7 else {}
        return {"role": "assistant", "content": content, **thought, **more}

    messages = [{"role": "system", "content": words("S")}] if draw.random() < 0.4 else []
    for _ in range(draw.randint(1, 3)):
        messages.append({"role": "user", "content": words("U")})
        for _ in range(draw.randint(0, 2) * has_tools):
            calls = [
                {
                    "id": f"call00{next(numbers)}",
                    "type": "function",
                    "function": {
                        "name": draw.choice(["tides", "weather"]),
                        "arguments": {"place": f"Cword{next(numbers)}", **draw.choice([{}, {"days": 3}])},
                    },
                }
                for _ in range(draw.choice([1, 1, 1, 2]))
            ]
            messages.append(assistant(draw.choice(["", "", words("A")]), tool_calls=calls))
            messages += [
                {"role": "tool", "content": words("T"), "tool_call_id": call["id"], "name": call["function"]["name"]}
                for call in calls
            ]
        messages.append(assistant(draw.choice([words("A"), words("A"), "7"])))
    variables = draw.choice([{}, {}, {"chat_template_kwargs": {"enable_thinking": draw.random() < 0.5}}])
    return {"messages": messages, **({"tools": TOOLS} if has_tools else {}), **variables}

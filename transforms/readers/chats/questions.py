"""A question and its answer, put together from the fields over which question sets spread them."""

import re
import string
from typing import Any

from calve.tables.chats import REASONING, Message
from calve.transforms.readers.cells import as_number, decoded, without_nulls
from calve.transforms.readers.chats.fields import Fields
from calve.transforms.readers.chats.messages import REASONING_KEYS, holds_messages, invalid, read_messages
from calve.transforms.readers.problems import BadRecord

PROMPTS = ("prompt", "instruction", "question", "query", "problem")
_GIVEN = ("input", "context", "passage")
REPLIES = ("response", "output", "completion")
_WORKINGS = ("solution", "explanation", "rationale")
_RESULTS = ("answer", "answers", "answerkey", "answer_key", "final_answer")
RESPONSES = (*REPLIES, *_RESULTS, "solution")
_OPTION_COLUMNS = ("{}", "option_{}", "option {}", "option{}", "op{}", "choice_{}", "choice {}")
_LABELLED = re.compile(r"\(?([A-Za-z]) ?[.):] ?(.*)", re.DOTALL)

Options = dict[str, str]


def read_options(fields: Fields) -> Options:
    """Those of a multiple-choice question, by their labels."""
    options = decoded(fields.get(name := fields.has("options", "choices")))
    if isinstance(options, dict) and isinstance(options.get("text"), list):
        labels = options.get("label") or string.ascii_uppercase
        if not isinstance(labels, str | list | tuple) or not all(each is None or _is_plain(each) for each in labels):
            raise invalid("the labels of a question's options are not a list of texts")
        options = dict(zip(labels, options["text"], strict=False))
    elif isinstance(options, list) and options and all(isinstance(each, dict) for each in options):
        labels = [each.get("label", each.get("key")) for each in options]
        options = [each.get("text", each.get("value")) for each in options]
        options = dict(zip(labels, options, strict=True)) if all(isinstance(each, str) for each in labels) else options
    if isinstance(options, list):
        if len(options) > len(string.ascii_uppercase):
            raise invalid("a question has more options than there are letters")
        marked = [_LABELLED.fullmatch(str(each)) for each in options]
        if all(
            each and each[1].upper() == letter for each, letter in zip(marked, string.ascii_uppercase, strict=False)
        ):
            options = [each[2] for each in marked if each]
        options = dict(zip(string.ascii_uppercase, options, strict=False))
    if isinstance(options, dict) and (options := without_nulls(options)) and all(map(_is_plain, options.values())):
        fields.take(name)
        return {str(label): str(each) for label, each in options.items()}
    for pattern in _OPTION_COLUMNS:
        if fields.has(pattern.format("a")) and fields.has(pattern.format("b")):
            cells = {letter.upper(): fields.take(pattern.format(letter)) for letter in "abcdefghij"}
            return {letter: str(cell) for letter, cell in cells.items() if cell not in (None, "")}
    return {}


def read_question(fields: Fields, options: Options) -> list[Message]:
    first = fields.find(*PROMPTS, "input")
    if first is None:
        return []
    messages = read_messages(fields.take(first))
    if [message["content"] for message in messages] != [fields.get(first)]:
        # A transcript ends by calling on the assistant.
        return messages[:-1] if messages[-1:] == [{"role": "assistant", "content": ""}] else messages
    text = messages[0]["content"]
    for name in (*PROMPTS, *_GIVEN):
        more = fields.get(name)
        if isinstance(more := decoded(more) if name in _GIVEN[1:] else more, list) and all(map(_is_plain, more)):
            more = "\n\n".join(map(str, more))
        if name != first and (_is_plain(more) or isinstance(more := fields.get(name), str)):
            fields.take(name)
            # A prompt is often the question itself, dressed up. Alpaca's input is never a repeat.
            is_repeat = str(more).strip() in text and (name, first) != ("input", "instruction")
            text = text if is_repeat or more == "" else f"{text}\n\n{more}"
    listed = [f"{label}. {option}" for label, option in options.items()]
    if listed and not all(_has_option(text, label, option) for label, option in options.items()):
        text += "\n\n" + "\n".join(listed)
    if not listed and isinstance(fields.get(name := fields.has("options", "choices") or ""), str):
        text += f"\n\n{fields.take(name)}"
    return [{"role": "user", "content": text}]


def _has_option(text: str, label: str, option: str) -> bool:
    return re.search(rf"\b{re.escape(label)}\W{{1,3}}{re.escape(option)}", text) is not None


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float)


def read_answer(fields: Fields, options: Options) -> list[Message]:
    """A reply is taken as it is. Without one, the answer is the working and then its result."""
    name = fields.has(*REPLIES) or fields.has(*_RESULTS) or fields.find(*RESPONSES)
    value = fields.get(name)
    if isinstance(value, dict) and isinstance(choices := value.get("choices"), list) and len(choices) == 1:
        reply = choices[0].get("message") if isinstance(choices[0], dict) else None  # All of an API's response.
        fields.take(name)
        return read_messages(reply, last="assistant")
    if holds_messages(value, "assistant", first="assistant"):
        return read_messages(fields.take(name), last="assistant")
    if name in REPLIES or name == "solution":
        value = fields.take(name)
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        if not _is_plain(value):
            raise BadRecord("ambiguous_answer" if isinstance(value, list) else "invalid_chat", "it is not one text")
        text = str(value)
    else:
        text = _result(fields, name or "", options)
        if isinstance(working := fields.get(name := fields.has(*_WORKINGS)), str):
            fields.take(name)
            result = re.escape(text.strip())
            is_reached = re.search(rf"\\boxed\{{{result}\}}|(?:\bis|\bare|[=:#]|\A)[\s$*]*{result}[\s$*.]*\Z", working)
            text = working if is_reached else f"{working}\n\n{text}"
    reasoning = fields.has(*REASONING_KEYS)
    thought = {REASONING: fields.take(reasoning)} if isinstance(fields.get(reasoning), str) else {}
    return [{"role": "assistant", "content": text, **thought}]


def _result(fields: Fields, name: str, options: Options) -> str:
    given = fields.get(name)
    if name == "answers" or options or (fields.are_printed and _holds_accepted(decoded(given))):
        given = decoded(given)
    value = given.get("text", given.get("value")) if isinstance(given, dict) else given
    answers = value if isinstance(value, list) else [value]
    if not answers or not all(map(_is_plain, answers)):
        raise invalid(f"'{name}' holds no text")
    if (options or len(set(answers)) == 1) and not (isinstance(given, dict) and len(given) > 1):
        fields.take(name)
    # Without options, a list holds the answers that would be accepted.
    return "\n".join(_chosen(str(each), options) for each in answers) if options else str(answers[0])


def _holds_accepted(value: Any) -> bool:
    if isinstance(value, dict):
        return "aliases" in value or isinstance(value.get("text"), list | tuple)
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) for each in value)


def _chosen(answer: str, options: Options) -> str:
    said = answer.strip().casefold()
    labels = {label for label, option in options.items() if said == option.strip().casefold()}
    by_label = {label for label in options if said.strip("().") == label.casefold()}
    is_position = not by_label and as_number(said) in range(len(options) + 1) and said not in ("true", "false")
    if is_position or (by_label and labels and not by_label & labels):
        raise BadRecord("ambiguous_answer", "it could name more than one option")
    return next((f"{label}. {options[label]}" for label in sorted(by_label or labels)), answer)

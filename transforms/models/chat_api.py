"""One request for a chat completion, through OpenAI's client, and what its reply means."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from calve.catalog.errors import CalveError
from calve.transforms.api.models import NOTICES, Settings
from calve.transforms.models.llm import Answer, Request, Sampling, answer_to

_ABOUT_THE_PROMPT = (400, 413, 422)
_BUSY = (408, 409, 425, 429, 503)
_TOO_LONG = re.compile(r"context.(length|size|window)|too.long|too many tokens|maximum model length", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecognized", re.IGNORECASE)
_OPTIONAL = ("max_tokens", "temperature", "top_p", "seed", "chat_template_kwargs")
_HEADERS = ("accept", "accept-encoding", "connection", "content-length", "content-type", "host", "user-agent")


class TransientError(Exception):
    """The server, or this prompt, is at fault for now. The first argument quotes nothing that the server said."""

    def __str__(self) -> str:
        return ": ".join(self.args)


class Unavailable(TransientError):
    """The prompt is not at fault."""

    pause = 0.0
    """What Retry-After asks for."""


class ChatApi:
    def __init__(self, url: str, key: str | None, model: str, settings: Settings, sampling: Sampling) -> None:
        parts = urlsplit(url)
        self.host, self.has_answered = parts.netloc, False
        self._key, self._model, self._sampling = key, model, sampling
        self._refused: set[str] = set()
        self._is_strict: bool | None = None if sampling.schema else False
        """None until the server has taken the schema in one way or the other."""
        most = settings["concurrency"]
        self._client = openai.OpenAI(
            base_url=parts._replace(path=parts.path.rstrip("/") or "/v1", query="", fragment="").geturl(),
            default_query=dict(parse_qsl(parts.query)),
            api_key="set by _set_headers",
            max_retries=settings["retries"],
            timeout=httpx2.Timeout(settings["timeout"], connect=10),
            http_client=httpx2.Client(
                follow_redirects=False,  # A redirect would send the documents to a host that the user did not name.
                limits=httpx2.Limits(max_connections=most, max_keepalive_connections=most),
                event_hooks={"request": [self._set_headers]},
            ),
        )

    def _set_headers(self, request: httpx2.Request) -> None:
        """The client would add a description of this machine, and credentials from variables named OPENAI_*."""
        for name in set(request.headers).difference(_HEADERS):
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def ask(self, request: Request, *, with_retries: bool) -> Answer:
        is_strict = self._is_strict is not False
        while True:
            body = self._body(request, is_strict)
            try:
                reply = self._post(body, with_retries)
            except openai.APIStatusError as error:
                said = self._message(error)
                if error.status_code == 413 or _TOO_LONG.search(f"{error.code} {said}"):
                    return Answer(request.id, error=f"HTTP {error.status_code}: {said}", is_lasting=True)
                if error.param in _OPTIONAL and error.param in body and _UNSUPPORTED.search(f"{error.code} {said}"):
                    self._do_without(error.param)
                elif is_strict and not self._is_strict:
                    is_strict = False  # OpenAI enforces only some schemas.
                else:
                    return Answer(request.id, error=f"HTTP {error.status_code}: {said}")
            else:
                if self._is_strict is None:
                    self._is_strict = is_strict
                    if not is_strict:
                        NOTICES.warning("The server refuses to enforce the schema. Its answers are checked against it.")
                return _answer(request, reply)

    def greet(self) -> None:
        """Asks for one token. It tells a server that fails on everything from one that fails on one prompt."""
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        with suppress(openai.APIStatusError):
            self._post({"model": self._model, "messages": [{"role": "user", "content": "Hello."}], limit: 1}, False)

    def _do_without(self, option: str) -> None:
        self._refused.add(option)
        if option != "max_tokens":
            name = "enable_thinking" if option == "chat_template_kwargs" else option
            NOTICES.warning(f"The server refuses `{name}` for this model, which answers with its own default.")

    def _body(self, request: Request, is_strict: bool) -> dict[str, Any]:
        sampling = self._sampling
        body: dict[str, Any] = {
            "model": self._model,
            "messages": [{"role": "user", "content": request.prompt}],
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": sampling.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed,
            **({"chat_template_kwargs": sampling.template_options} if sampling.template_options else {}),
        }
        if sampling.schema is not None:
            described = {"name": "answer", "schema": sampling.schema, **({"strict": True} if is_strict else {})}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        return {name: value for name, value in body.items() if name not in self._refused}

    def _post(self, body: Mapping[str, Any], with_retries: bool) -> Mapping[str, Any]:
        """Of the client's errors, only a refusal of the body gets through."""
        options: openai.RequestOptions = {} if with_retries else {"max_retries": 0}
        try:
            # Not as a ChatCompletion: other servers' replies have other fields, and other reasons to finish.
            reply = self._client.post("/chat/completions", body=body, cast_to=object, options=options)
        except openai.APIConnectionError as error:
            cause = type(error.__cause__ or error).__name__
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise Unavailable(f"No connection ({cause})") from None
            is_late = isinstance(error, openai.APITimeoutError)
            raise TransientError(
                "No answer within `timeout`" if is_late else f"A broken connection ({cause})"
            ) from None
        except openai.APIStatusError as error:
            if error.status_code not in _ABOUT_THE_PROMPT:
                raise self._meaning(error) from None
            self.has_answered = True
            raise
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or ("choices" not in reply and "error" in reply):
            raise TransientError("A reply that is no chat completion")
        self.has_answered = True
        return reply

    def _meaning(self, error: openai.APIStatusError) -> Exception:
        status, said = error.status_code, self._message(error)
        self.has_answered |= status == 429
        # A proxy answers 404 while it has no server to send to.
        if status in _BUSY or (status == 404 and self.has_answered):
            busy = Unavailable(f"HTTP {status}" + " for a spent quota" * (error.code == "insufficient_quota"), said)
            with suppress(ValueError):
                busy.pause = int(error.response.headers.get("Retry-After", ""))
            return busy
        if status >= 500:
            return TransientError(f"HTTP {status}", said)
        advice = " Check `api_key`." if status in (401, 403) else " Check `server` and `model`." * (status < 405)
        return CalveError(f"the server at {self.host} answers HTTP {status}: {said}{advice}")

    def _message(self, error: openai.APIStatusError) -> str:
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        return " ".join(str(said or "").replace(self._key or "\0", "***").split())[:200]


def _answer(request: Request, reply: Mapping[str, Any]) -> Answer:
    """Reasoning in a field of its own, or in a part of its own, is never read."""
    with suppress(LookupError, TypeError, AttributeError):
        choice = reply["choices"][0]
        content = choice["message"].get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if isinstance(content, str | None):
            is_parsed = any(map(choice["message"].get, ("reasoning", "reasoning_content")))
            return replace(answer_to(request, content, choice.get("finish_reason")), is_parsed=is_parsed)
    return Answer(request.id, error="The server's reply holds no answer.")

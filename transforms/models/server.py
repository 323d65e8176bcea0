"""Any server that speaks OpenAI's chat completions."""

import email.utils
import itertools
import queue
import random
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import requests

from calve.catalog.errors import CalveError, UsageError
from calve.transforms.models.contract import Hardware, Settings
from calve.transforms.models.llm import Answer, Complete, Request, Sampling

_ABOUT_THE_PROMPT = (400, 413, 422)
_WORTH_A_RETRY = (408, 409, 425, 429)
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 60, 3600


@dataclass(frozen=True)
class Server:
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
        return _Client(self, settings, sampling)


class _Client:
    def __init__(self, server: Server, settings: Settings, sampling: Sampling) -> None:
        self._server, self._settings, self._sampling = server, settings, sampling
        parts = urlsplit(server.url)
        self._host = parts.netloc
        self._url = parts._replace(path=f"{parts.path.rstrip('/') or '/v1'}/chat/completions").geturl()
        self._not_before = 0.0
        self._session = requests.Session()
        self._session.mount(self._url, requests.adapters.HTTPAdapter(pool_maxsize=settings["concurrency"]))

    def __call__(self, asked: Iterable[Request]) -> Iterator[Sequence[Answer]]:
        arrivals: queue.SimpleQueue[Answer | Exception] = queue.SimpleQueue()

        def ask(request: Request) -> None:
            try:
                arrivals.put(self._ask(request))
            except Exception as error:
                arrivals.put(error)

        waiting, in_flight, failure = iter(asked), 0, None
        while True:
            for request in itertools.islice(waiting, 0 if failure else self._settings["concurrency"] - in_flight):
                threading.Thread(target=ask, args=[request], daemon=True).start()
                in_flight += 1
            if not in_flight:
                break
            # After a failure, the answers that are on their way are paid for, and so are waited for.
            arrived = [arrivals.get(), *(arrivals.get() for _ in range(arrivals.qsize()))]
            in_flight -= len(arrived)
            failure = failure or next((each for each in arrived if isinstance(each, Exception)), None)
            yield [each for each in arrived if isinstance(each, Answer)]
        if failure:
            raise failure

    def _ask(self, request: Request) -> Answer:
        for attempt in itertools.count():
            while (delay := self._not_before - time.monotonic()) > 0:
                time.sleep(delay)
            is_last = attempt >= self._settings["retries"]
            try:
                response = self._post(request)
            except requests.ReadTimeout:
                if is_last:
                    return Answer(request.id, error="The server did not answer in time. Raise `timeout`.")
            except requests.RequestException as error:
                if is_last:
                    raise CalveError(
                        f"the server at {self._host} cannot be reached ({type(error).__name__})."
                    ) from None
            else:
                if is_last or not (response.status_code in _WORTH_A_RETRY or response.status_code >= 500):
                    return self._read(request, response)
                if (asked := _retry_after(response)) is not None:
                    # The limit is the server's, not this request's, so every thread waits.
                    self._not_before = max(self._not_before, time.monotonic() + asked)
                    continue
            time.sleep(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE) * random.uniform(0.5, 1))
        raise AssertionError("unreachable")

    def _post(self, request: Request) -> requests.Response:
        sampling, key = self._sampling, self._server.key
        body: dict[str, Any] = {
            "model": self._server.name,
            "messages": [{"role": "user", "content": request.prompt}],
            "max_tokens": sampling.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": request.seed,
        }
        if sampling.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": sampling.schema},
            }
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # A redirect would send the documents to a host that the user did not name.
        return self._session.post(
            self._url, json=body, headers=headers, timeout=(10, self._settings["timeout"]), allow_redirects=False
        )

    def _read(self, request: Request, response: requests.Response) -> Answer:
        status = response.status_code
        if status == 200:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                choice = response.json()["choices"][0]
                if choice.get("finish_reason") == "content_filter":
                    return Answer(request.id, error="The server's content filter stopped the answer.")
                if isinstance(text := choice["message"]["content"], str):
                    return Answer(request.id, text, choice.get("finish_reason") == "length")
            return Answer(request.id, error="The server's reply holds no answer.")
        said = response.text
        with suppress(ValueError, LookupError, TypeError):
            said = str(response.json()["error"]["message"])
        said = " ".join(said.replace(self._server.key or "\0", "***").split())[:200]
        if status in _ABOUT_THE_PROMPT or status == 500:
            return Answer(request.id, error=f"HTTP {status}: {said}")
        advice = " Check `api_key`." if status in (401, 403) else " Check `server` and `model`." * (status == 404)
        raise CalveError(f"the server at {self._host} answers HTTP {status}: {said}{advice}")


def _retry_after(response: requests.Response) -> float | None:
    given = response.headers.get("Retry-After", "").strip()
    try:
        seconds = (
            float(given) if given[:1].isdigit() else email.utils.parsedate_to_datetime(given).timestamp() - time.time()
        )
    except ValueError:
        return None
    return min(max(seconds, 0), _LONGEST_RETRY_AFTER)

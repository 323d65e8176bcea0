"""Keeps a server busy with so many requests, and waits for it when it is away."""

import itertools
import math
import queue
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from calve.catalog.errors import CalveError
from calve.transforms.api.models import NOTICES, RUN_BEGAN, Settings
from calve.transforms.models.chat_api import ChatApi, TransientError, Unavailable
from calve.transforms.models.llm import ABORTED, Answer, Request

_Reply = TypeVar("_Reply")
_PATIENCE = 6 * 3600
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60
_HICCUP = 2
"""Seconds of trouble that are not worth a warning."""
_OUTAGES = 5
"""A prompt that was in hand at so many may be what brings the server down."""


class Requester:
    def __init__(self, api: ChatApi, settings: Settings) -> None:
        self._api, self._settings = api, settings
        self._greeting, self._failed = threading.Lock(), threading.Event()
        self._away_since: float | None = None
        self._answered_at = self._waited_at = -math.inf

    def __call__(self, asked: Iterable[Request]) -> Iterator[Sequence[Answer]]:
        """An answer holds its place until the caller has saved it, so a kill costs at most `concurrency` requests."""
        arrivals: queue.SimpleQueue[Answer | Exception] = queue.SimpleQueue()

        def ask(request: Request) -> None:
            try:
                arrivals.put(self._ask(request))
            except Exception as error:
                arrivals.put(error)
                self._failed.set()

        self._failed.clear()
        waiting, in_flight, failure = iter(asked), 0, None
        while True:
            try:
                for request in itertools.islice(waiting, 0 if failure else self._settings["concurrency"] - in_flight):
                    threading.Thread(target=ask, args=[request], daemon=True).start()
                    in_flight += 1
            except Exception as error:  # Reading the documents failed.
                failure = error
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
        """A document is blamed only for a second failure, after which the server was found to be well."""
        posts = itertools.count()
        for attempt in range(_OUTAGES):
            began = time.monotonic()
            try:
                answer = self._outlast(Unavailable, lambda: self._api.ask(request, with_retries=not next(posts)))
            except TransientError as trouble:
                answer, failed_at = Answer(request.id, error=str(trouble)), time.monotonic()
                with self._greeting:
                    if self._answered_at < failed_at:
                        self._outlast(TransientError, self._api.greet)
                if attempt and self._waited_at < began:
                    break
            else:
                if attempt or answer.error != ABORTED:
                    break
        return answer

    def _outlast(self, passing: type[TransientError], call: Callable[[], _Reply]) -> _Reply:
        pause = _FIRST_PAUSE
        while True:
            try:
                reply = call()
            except passing as trouble:
                self._wait(trouble, max(pause * random.uniform(0.5, 1), getattr(trouble, "pause", 0)))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._answered_at, self._away_since = time.monotonic(), None
                return reply

    def _wait(self, trouble: TransientError, pause: float) -> None:
        now = time.time()
        since = self._away_since = self._away_since or now
        patience = self._settings.get("patience", _PATIENCE)
        if not self._api.has_answered:
            # Its address may be wrong. A short run says so at once, and a long one has more to lose.
            patience = min(patience, since - self._settings.get(RUN_BEGAN, since))
        if (left := since + patience - now) > 0:
            self._waited_at = time.monotonic()
            if now - since >= _HICCUP or pause >= _LONGEST_PAUSE:
                start, end = (time.strftime("%H:%M", time.gmtime(each)) for each in (since, since + patience))
                NOTICES.warning(f"{trouble.args[0]} from the server since {start} UTC. Waiting for it until {end}.")
            if not self._failed.wait(min(pause, left)):
                return
        advice = "Finished work is kept." if self._api.has_answered else "Check `server`."
        raise CalveError(f"the server at {self._api.host} is not answering. {str(trouble).rstrip('.')}. {advice}")

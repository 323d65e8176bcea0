"""A model's server, a proxy of S3 and a REST catalog. They have a process of their own, for their threads' sake."""

import hashlib
import json
import os
import random
import signal
import threading
import time
from contextlib import ExitStack
from multiprocessing.managers import BaseManager

import rest_catalog
from lakehouse import s3_proxy
from scripted_server import refusal, said, scripted_server

from faults import board

WAREHOUSE = "s3://lake/warehouse"
_KEY_SECONDS, _SECONDS_A_REQUEST = 3600, 36


def _answer(body):
    """It is a hash of its request."""
    if board.note("no model").exists():
        return refusal(random.choice([502, 503]))
    if body["max_tokens"] == 1:
        return said("Hello", "length")
    answer = f"answer-{hashlib.sha256(json.dumps(body).encode()).hexdigest()[:12]}"
    board.add("paid", answer)
    if board.note("slow model").exists():  # Or a worker would finish before it missed its driver.
        time.sleep(random.uniform(0.05, 0.25))
    return said(json.dumps({"reason": answer, "score": 1}) if "response_format" in body else answer)


class Servers:
    def __init__(self):
        self._stack, self._lock, self._released = ExitStack(), threading.Lock(), threading.Event()
        self._count, self._effect, self._spoiled, self._connection = 0, None, (), None

    def start_model(self):
        server = self._stack.enter_context(scripted_server())
        server.check = _answer
        return server.url

    def start_lake(self, folder, store):
        """Gives the addresses of the proxy and of the catalog. The catalog itself reaches the store directly."""
        os.environ.update(AWS_ACCESS_KEY_ID=store["s3.access-key-id"])
        os.environ.update(AWS_SECRET_ACCESS_KEY=store["s3.secret-access-key"])
        rest_catalog.time = board.KEY_CLOCK
        self._proxy = proxy = self._stack.enter_context(s3_proxy(store["s3.endpoint"]))
        self._catalog = catalog = self._stack.enter_context(rest_catalog.rest_catalog(folder, WAREHOUSE, **store))
        self._vault = rest_catalog.Vault(proxy, _KEY_SECONDS)
        catalog.describe, proxy.admit, proxy.fails = self._vault.describe, self._admit, self._fails
        proxy.handle_error = catalog.handle_error = lambda *_: None  # Killed clients hang up.
        return proxy.url, f"http://127.0.0.1:{catalog.server_port}"

    def expect(self, effect=None, spoiled=()):
        """The `effect`, a method's name, meets the requests to S3 whose numbers are `spoiled`.

        Gives how many requests there have been since the last call.
        """
        with self._lock:
            count, self._count, self._effect, self._spoiled = self._count, 0, effect, spoiled
        self._proxy.requests.clear()
        self._catalog.requests.clear()
        return count

    def release(self):
        self._released.set()

    def _admit(self, method, path, headers):
        is_vended = "VENDED" in str(headers)
        return self._vault.admit(method, path, headers) if is_vended else headers

    def _fails(self, method, path):
        with self._lock:
            effect = self._count in self._spoiled and self._effect
            self._count += 1
        if not effect:
            return False
        board.add("struck", f"{method}:{path}")
        return getattr(self, effect)()

    def refuse(self):
        return True

    def drop(self):
        return "unsent"

    def lose_answer(self):
        return "unanswered"

    def kill(self):
        board.kill_driver()

    def pause(self):
        """The request arrives when the driver wakes, and its workers go on meanwhile."""
        self._released.clear()
        os.kill(int(*board.words("driver")), signal.SIGSTOP)
        self._released.wait()

    def age_keys(self):
        """Only while one connection is in use, or a request would seem to take as long as all those beside it."""
        previous, self._connection = self._connection, threading.get_ident()
        if previous == threading.get_ident():
            board.KEY_CLOCK.skip(_SECONDS_A_REQUEST)

    def end_keys(self):
        self._vault.keys.update({key: (folder, 0) for key, (folder, _) in list(self._vault.keys.items())})


class ServerProcess(BaseManager):
    pass


ServerProcess.register("Servers", Servers)

"""An exchange in which one sender and one receiver kill their worker, once each."""

import os
import signal
from contextlib import suppress
from functools import partial

import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.jobs.engines.exchanging import run_exchange, scratch_in
from calve.tables.files import read_file
from calve.transforms.api.exchange import PART_BYTES, Exchange, Side

NUMBERS, PARTS, SENDERS, EACH = pa.schema([("n", pa.int64())]), 3, 4, 5000
EXPECTED = [list(range(part, SENDERS * EACH, PARTS)) for part in range(PARTS)]


def die_once(mark):
    with suppress(FileExistsError):
        mark.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)


def send(folder, start):
    yield pa.table([range(start, start + EACH // 2)], schema=NUMBERS)
    die_once(folder / "sender died")
    yield pa.table([range(start + EACH // 2, start + EACH)], schema=NUMBERS)


def receive(folder, numbers):
    yield numbers.sort_by("n")
    die_once(folder / "receiver died")


def exchanged(engine, folder):
    side = Side(NUMBERS, [partial(send, folder, at * EACH) for at in range(SENDERS)], "n")
    receivers = dict.fromkeys(range(PARTS), partial(receive, folder))
    with scratch_in(folder / "work") as scratch:
        exchange = Exchange("numbers", {"numbers": side}, receivers, NUMBERS, PARTS * PART_BYTES)
        found = [
            read_file(file.path)["n"].to_pylist() for file in run_exchange(engine, exchange, scratch, CalveError).files
        ]
    assert (folder / "sender died").exists() and (folder / "receiver died").exists()
    return found

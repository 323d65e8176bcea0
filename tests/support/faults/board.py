"""What a trial's processes tell each other. Each note is a file, which the next trial starts without."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from faults.processes import workers_of

VARIABLE = "FAULTS_BOARD"


def note(name):
    return Path(os.environ[VARIABLE], name)


def clear():
    for path in note("").iterdir():
        path.unlink()


def add(name, word):
    with note(name).open("a") as file:
        file.write(f"{word}\n")


def words(name):
    return note(name).read_text().split() if note(name).exists() else []


def kill_driver():
    (driver,) = map(int, words("driver"))
    for pid in workers_of(driver):
        add("orphans", pid)
    os.kill(driver, signal.SIGKILL)


@dataclass(frozen=True)
class Clock:
    """Stands in for the module `time`, so that keys and leases keep their real lengths and nobody waits for them."""

    name: str
    sleep = staticmethod(time.sleep)

    def time(self):
        return time.time() + sum(map(int, words(self.name)))

    def skip(self, seconds):
        add(self.name, seconds)


KEY_CLOCK, LEASE_CLOCK = Clock("key clock"), Clock("lease clock")

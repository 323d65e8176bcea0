"""A worker process of the local engine: `python -m calve.jobs.tasks.worker SOCKET_DESCRIPTOR DRIVER_PID`."""

import faulthandler
import gc
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

_guards: list[subprocess.Popen[bytes]] = []


def serve(connection: Connection) -> None:
    while True:
        try:
            call, task = connection.recv()
        except (EOFError, ConnectionError):
            return
        outcome = call(task)
        with suppress(ConnectionError):  # The driver was killed meanwhile.
            connection.send(outcome)


def exit_with(driver: int) -> None:
    """A killed driver cannot stop its workers, so they watch for that themselves."""
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)


def keep_from_children(descriptor: int) -> None:
    """A child that held it open would hide this process's death. A fork inherits it whatever its flags."""
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=lambda: os.dup2(os.open(os.devnull, os.O_RDWR), descriptor, False))


def take_children_along() -> None:
    """However this process ends, all that it has started ends too. vLLM's engine would go on holding the GPU.

    A shell waits for the end of a pipe that only this process holds open, and then kills their process group.
    """
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    reading, writing = os.pipe()
    keep_from_children(writing)
    quiet = subprocess.DEVNULL
    _guards.append(subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=reading, stdout=quiet, stderr=quiet))
    os.close(reading)


if __name__ == "__main__":
    keep_from_children(int(sys.argv[1]))
    faulthandler.enable()
    gc.set_threshold(200_000)  # Or the collector searches modules and a batch's records again and again.
    take_children_along()
    threading.Thread(target=exit_with, args=(int(sys.argv[2]),), daemon=True).start()
    serve(Connection(int(sys.argv[1])))

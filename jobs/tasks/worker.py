"""A worker process of the local engine: `python -m calve.jobs.tasks.worker SOCKET_DESCRIPTOR DRIVER_PID`."""

import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection

from calve.catalog.errors import CalveError


def serve(connection: Connection) -> None:
    while True:
        try:
            function, task = connection.recv()
        except (EOFError, ConnectionError):
            return
        try:
            connection.send((function(task), None))
        except Exception as error:
            is_expected = isinstance(error, CalveError | OSError)
            failure = error if is_expected else RuntimeError(f"{type(error).__name__}: {error}")
            failure.add_note(f"In a worker:\n{traceback.format_exc()}")
            connection.send((None, failure))


def exit_with(driver: int) -> None:
    """A killed driver cannot stop its workers, so they watch for that themselves."""
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle.
    threading.Thread(target=exit_with, args=(int(sys.argv[2]),), daemon=True).start()
    serve(Connection(int(sys.argv[1])))

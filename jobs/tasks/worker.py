"""A worker process of the local engine: `python -m calve.jobs.tasks.worker SOCKET_DESCRIPTOR DRIVER_PID`."""

import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection


def serve(connection: Connection) -> None:
    while True:
        try:
            call, task = connection.recv()
        except (EOFError, ConnectionError):
            return
        connection.send(call(task))


def exit_with(driver: int) -> None:
    """A killed driver cannot stop its workers, so they watch for that themselves."""
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle.
    threading.Thread(target=exit_with, args=(int(sys.argv[2]),), daemon=True).start()
    serve(Connection(int(sys.argv[1])))

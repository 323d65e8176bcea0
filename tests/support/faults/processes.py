"""The harness's own process starts no threads and opens no table, so that all the work can be done in cheap forks."""

import json
import os
import signal
import traceback
from contextlib import suppress
from pathlib import Path


class Failed(Exception):
    """A fork raised. This holds its traceback."""


def forked(function, *arguments, while_stopped=None):
    """Its result, or None if it died. If it is stopped, it goes on after `while_stopped`."""
    with open(os.memfd_create("answer"), "w+") as file:
        if not (child := os.fork()):
            try:
                answer = json.dumps({"result": function(*arguments)})
            except BaseException:
                answer = json.dumps({"raised": traceback.format_exc()})
            try:
                os.write(file.fileno(), answer.encode())
            finally:
                os._exit(0)
        try:
            while os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
                while_stopped()
                os.kill(child, signal.SIGCONT)
        except BaseException:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise
        file.seek(0)
        answer = json.loads(file.read() or "{}")
    if "raised" in answer:
        raise Failed(answer["raised"])
    return answer.get("result")


def workers_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def is_running(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False

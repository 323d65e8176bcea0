"""Real services on loopback, for the heavy tests."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest
from helpers import ROOT, wait_for


def program(name):
    """A program that .ci/run installs. Its absence fails CI, and skips elsewhere."""
    found = shutil.which(name, path=os.pathsep.join([str(ROOT / ".services" / "bin"), os.environ["PATH"]]))
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; .ci/run installs it")
    return found


def consumer_python():
    """The environment of the programs that read exports."""
    return program(str(ROOT / ".venv-consumers" / "bin" / "python"))


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def installed(pattern):
    """A file that .ci/run puts into .services."""
    found = sorted((ROOT / ".services").glob(pattern))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no .services/{pattern}; .ci/run makes it")
    return found[-1]


@contextmanager
def running_llama(folder, key):
    """llama.cpp's server with DistilGPT2, and room for 1,024 tokens in each of two requests. Gives its URL."""
    import requests

    (port,) = free_ports(1)
    command = [program("llama-server"), "--offline", "--host", "127.0.0.1", "--port", str(port), "--api-key", key]
    command += ["--model", installed("distilgpt2.gguf"), "--ctx-size", "2048", "--parallel", "2"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"LD_LIBRARY_PATH": ""}) as server,
    ):

        def is_ready():
            assert server.poll() is None, (folder / "log").read_text()[-2000:]
            with suppress(requests.ConnectionError):
                return requests.get(f"http://127.0.0.1:{port}/health", timeout=10).ok

        try:
            wait_for(is_ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()

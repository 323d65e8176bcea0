"""On PYTHONPATH, this stops every Python process before it looks up or contacts another machine, and notes the try."""

import os
import socket
import sys

_OWN = {"", "localhost", "0.0.0.0", "::", "::1", socket.gethostname()}


def _note(line):
    with open(os.environ["NETWORK_LOG"], "a") as log:
        print(line, file=log)


def _audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        if event == "socket.connect" and arguments[0].type == socket.SOCK_DGRAM:
            return  # It sends nothing, and only asks the kernel for a route.
        host = arguments[1][0]
    else:
        return
    if host and host not in _OWN and not host.startswith("127."):
        _note(f"refused {host}")
        raise ConnectionRefusedError(host)


_note(f"started {' '.join(sys.orig_argv[1:4])}")
sys.addaudithook(_audit)

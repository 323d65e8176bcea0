"""The part of the harness that calve's workers import."""

import itertools
import os
import signal
import sys
import zlib

from pyarrow import fs

from calve.catalog import s3
from calve.jobs.tasks import remote_call
from faults import board


def shorten_waits():
    """Everything is tried as often as ever."""
    fs.AwsStandardS3RetryStrategy = lambda attempts: fs.AwsDefaultS3RetryStrategy(attempts - 1)
    remote_call._PAUSES = (0.01,) * len(remote_call._PAUSES)
    s3.time = board.KEY_CLOCK


def perform(function, marked_task):
    """A task with a `lifetime` kills its worker after so many calls, or else before it answers. It does so once."""
    task, lifetime = marked_task
    shorten_waits()
    if lifetime is None or board.note("struck").exists():
        return function(task)
    calls = itertools.count()
    sys.setprofile(lambda *_: next(calls) == lifetime and _die())
    function(task)
    return _die()


def _die():
    board.note("struck").touch()
    os.kill(os.getpid(), signal.SIGKILL)


def train_stand_in(task):
    """In place of a network. Its scores and its size are a hash of all that it was given."""
    from calve.jobs.tasks import proxy_run
    from calve.transforms.models.proxy import Trained

    def hashed(sequences, exams, preset, vocab_size, seed, device, advance):
        digest = zlib.crc32(sequences.tobytes(), seed)
        board.add("paid", digest)
        score = 1 + digest / 2**32
        return Trained(digest, dict.fromkeys(exams, score), {name: [score + 1, score] for name in exams}, 1.0)

    real, proxy_run.train_proxy = proxy_run.train_proxy, hashed
    try:
        return proxy_run.run_proxy(task)
    finally:
        proxy_run.train_proxy = real

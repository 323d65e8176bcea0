"""What happens in the process of the command that is broken.

A point is any opening, renaming or removing of a file, or a commit. A round is a batch of tasks for the workers.
"""

import itertools
import os
import resource
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sqlalchemy
from helpers import wait_for

import calve
from calve.catalog import outages
from calve.jobs.ablation import ablate, runs
from calve.jobs.engines.local import LocalEngine
from calve.jobs.sources import placement
from calve.jobs.tasks.remote_call import Isolated
from calve.tables import locking
from faults import board, in_worker
from faults.processes import workers_of

_POINTS = ("open", "os.rename", "os.remove", "os.mkdir")


def shrink_calve():
    """Small shards, short waits, leases that lapse when they are told to, and a stand-in for training."""
    placement.SMALLEST_SHARD = 6000
    in_worker.shorten_waits()
    outages._pause = lambda _: 0.01
    listed, place = locking.files_under, LocalEngine.map

    def leases(folder):
        lapsed = board.words("lapsed")
        return [replace(each, modified=0) if each.path in lapsed else each for each in listed(folder)]

    def without_a_process_for_training(engine, function, tasks, allocation=None):
        is_here = function is in_worker.train_stand_in and engine.workers == 1
        return place(engine, function, tasks, None if is_here else allocation)

    locking.time, locking.files_under = board.LEASE_CLOCK, leases
    ablate.require_installed, runs.run_proxy = lambda *_, **__: None, in_worker.train_stand_in
    LocalEngine.map = without_a_process_for_training


def watch_points(folder, at_point):
    count, main = itertools.count(), threading.get_ident()

    def watch(event, details):
        if event in _POINTS and threading.get_ident() == main and str(details[0]).startswith((str(folder), "out")):
            at_point(next(count))

    sqlalchemy.event.listen(sqlalchemy.Engine, "commit", lambda _: at_point(next(count)))
    sys.addaudithook(watch)
    return count


def watch_rounds(is_of_exchanges, lifetimes):
    """`lifetimes(number, count)` gives one for each task of a round. It can count those of exchanges alone."""
    count, place, exchange, depth = itertools.count(), LocalEngine.map, LocalEngine.exchange, []

    def exchanging(*arguments):
        depth.append(None)
        try:
            return exchange(*arguments)
        finally:
            depth.pop()

    def placing(engine, function, tasks, allocation=None):
        is_counted = tasks and (depth or not is_of_exchanges)
        marks = lifetimes(next(count), len(tasks)) if is_counted else [None] * len(tasks)
        if engine.workers == 1 and (allocation is None or function is in_worker.train_stand_in):
            return place(engine, function, tasks, allocation)
        wrapped = Isolated(partial(in_worker.perform, function))
        return place(engine, wrapped, list(zip(tasks, marks, strict=True)), allocation)

    LocalEngine.map, LocalEngine.exchange = placing, exchanging
    return count


def strike(effect, generator):
    board.note("struck").touch()
    if effect == "disk":
        limits = generator.choice([0, 200, 3000, 9000]), resource.RLIM_INFINITY
        for pid in (os.getpid(), *workers_of(os.getpid())):
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    elif effect == "model":
        board.note("no model").touch()
        time.sleep(1)
        board.note("no model").unlink()
    elif effect == "worker":
        for pid in workers_of(os.getpid())[:1]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    else:
        board.kill_driver()


def strike_at_payment(number, effect, generator):
    def ambush():
        wait_for(lambda: len(board.words("paid")) >= number, float("inf"))
        time.sleep(generator.uniform(0, 0.05))
        strike(effect, generator)

    threading.Thread(target=ambush, daemon=True).start()


def attempt(scenario, site, workers):
    """The message with which it failed, or an empty one. Any other error than these two is a fault of calve's."""
    board.add("driver", os.getpid())
    try:
        scenario.act(site, workers)
    except (calve.CalveError, OSError) as error:
        return f"{type(error).__name__}: {error}"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    return ""

"""A real Ray of several nodes, on this machine."""

import os
from contextlib import contextmanager

from helpers import ROOT

from calve.jobs.engines.protocol import NO_TELEMETRY
from calve.jobs.engines.ray_engine import KEEP_IDLE_WORKERS, without_api_server


@contextmanager
def running_ray(*nodes):
    """Its head takes no work. Each of `nodes` is the options of another node."""
    os.environ.update(NO_TELEMETRY, RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ.setdefault(*KEEP_IDLE_WORKERS)
    from ray.cluster_utils import Cluster

    before = os.environ.get("PYTHONPATH", "")
    os.environ["PYTHONPATH"] = str(ROOT / "tests" / "support")
    shared = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20, "resources": {"TPU": 0}}
    # So that a dead node is noticed in seconds.
    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_timeout_ms": 5000}
    cluster = Cluster(shutdown_at_exit=False)
    try:
        with without_api_server():
            cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=checks, **shared)
        cluster.others = [cluster.add_node(**shared, **options) for options in nodes]
        yield cluster
    finally:
        os.environ["PYTHONPATH"] = before
        cluster.shutdown()

import os
import signal

import pytest
from helpers import REAL_DATA, Project
from hypothesis import HealthCheck, settings
from lakehouse import running_lakehouse
from scripted_server import scripted_server
from services import program

from calve.jobs.engines.local import visible_gpus

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# An index out of range in a kernel raises here, where in production it would read or write stray memory.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("CALVE_WAREHOUSE", None)
# A background job ignores SIGINT, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes can hold the time, and every worker must give a test the same name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, capsys)


@pytest.fixture
def server():
    with scripted_server() as script:
        yield script


@pytest.fixture
def small_shards(monkeypatch):
    """Makes a few dozen short documents fill several shards."""
    monkeypatch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 6000)


@pytest.fixture
def small_parts(monkeypatch):
    """Makes a few dozen documents fill several parts of an exchange."""
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", 2000)


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        stop = pytest.fail if "CALVE_TEST_DATA" in os.environ else pytest.skip
        stop(f"there is no real text at {REAL_DATA}; set CALVE_TEST_DATA to its folder")
    return REAL_DATA


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """An s3fs client of a real S3 server that has the bucket `lake`. The environment leads calve to it too."""
    program("weed")
    with running_lakehouse(tmp_path_factory.mktemp("s3"), "s3") as lake, pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, lake.environment[name])
        yield lake.s3()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not visible_gpus():
        pytest.skip("there is no GPU")

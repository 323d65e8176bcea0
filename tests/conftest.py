import os

import pytest
from helpers import REAL_DATA, Project
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# An index out of range in a kernel raises here, where in production it would read or write stray memory.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ.pop("CALVE_WAREHOUSE", None)


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, capsys)


@pytest.fixture
def small_shards(monkeypatch):
    """Makes a few dozen short documents fill several shards."""
    monkeypatch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 6000)


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip(f"there is no real text at {REAL_DATA}; set CALVE_TEST_DATA")
    return REAL_DATA

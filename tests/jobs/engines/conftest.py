import pytest
from lakehouse import read_configuration, running_lakehouse
from services import program


@pytest.fixture(scope="session")
def _lakehouse(tmp_path_factory):
    program("postgres")
    with running_lakehouse(tmp_path_factory.mktemp("lake")) as running:
        yield running


@pytest.fixture
def lake(_lakehouse):
    """PostgreSQL, S3, a REST catalog and Trino, with the environment that leads to them."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _lakehouse.environment.items():
            patch.setenv(name, value)
        read_configuration()
        yield _lakehouse
    read_configuration()

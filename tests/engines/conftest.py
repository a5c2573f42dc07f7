import pytest

from tests.support import databases, services

SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "spark")]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PGPASSWORD", services.PASSWORD)


@pytest.fixture(scope="session")
def postgres_address():
    with services.postgres() as address:
        yield address


@pytest.fixture(scope="session")
def spark_server(tmp_path_factory):
    with databases.spark(tmp_path_factory.mktemp("spark")) as server:
        yield server


@pytest.fixture
def duckdb(tmp_path):
    return databases.in_duckdb(tmp_path / "warehouse.duckdb")


@pytest.fixture
def postgres(postgres_address):
    return databases.in_postgres(postgres_address)


@pytest.fixture
def spark(spark_server, tmp_path):
    return databases.in_spark(*spark_server, tmp_path)


@pytest.fixture(params=["duckdb", *SLOW])
def store(request):
    """Puts a frame into each kind of database in turn, and gives the config's `source` for it."""
    return request.getfixturevalue(request.param)

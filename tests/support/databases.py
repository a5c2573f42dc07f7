"""Tables in each kind of database, and what must be the same whichever engine counts them."""

import os
import sys
from contextlib import contextmanager
from itertools import count

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support import services

_numbers = count()
# PostgreSQL and Spark have no unsigned types, and no nanoseconds.
_WIDER = {pl.UInt8: pl.Int16, pl.Int8: pl.Int16, pl.Categorical: pl.String, pl.Enum: pl.String}


def _widened(rows):
    return rows.cast(_WIDER).with_columns(pl.col(pl.Datetime).dt.cast_time_unit("us"))


def in_duckdb(path):
    duckdb = pytest.importorskip("duckdb")

    def store(rows):
        name = f"Rows {next(_numbers)}"
        with duckdb.connect(path) as database:
            database.register("given", rows.to_arrow())
            database.execute(f'CREATE TABLE "{name}" AS FROM given')
        return {"database": str(path), "table": name}

    return store


def in_postgres(address):
    """The environment must have the password, as PGPASSWORD."""
    adbc = pytest.importorskip("adbc_driver_postgresql.dbapi")

    def store(rows):
        name = f"Rows {next(_numbers)}"
        table = _widened(rows).to_arrow(compat_level=pl.CompatLevel.oldest())
        with adbc.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, table)
        return {"database": address, "table": f"public.{name}"}

    return store


def in_spark(session, address, folder):
    def store(rows):
        name = f"rows_{next(_numbers)}"
        _widened(rows).write_parquet(path := folder / f"{name}.parquet")
        session.read.parquet(str(path)).createGlobalTempView(name)
        return {"database": address, "table": f"global_temp.{name}"}

    return store


@contextmanager
def spark(folder):
    """Gives a local session, and the address of a Spark Connect server inside it."""
    pyspark = pytest.importorskip("pyspark.sql")
    java = services.program("java")
    (port,) = services.free_ports(1)
    options = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": services.HOST,
        "spark.driver.bindAddress": services.HOST,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": services.HOST,
        "spark.connect.grpc.binding.port": str(port),
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "America/Los_Angeles",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    os.environ.setdefault("JAVA_HOME", str(java.parents[1]))
    os.environ |= {"SPARK_LOCAL_IP": services.HOST, "PYSPARK_PYTHON": sys.executable}
    session = pyspark.SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    try:
        yield session, f"sc://{services.HOST}:{port}"
    finally:
        session.stop()


def was_fetched(result):
    return any("rows are fetched" in warning for warning in result.warnings)


def assert_same(found, expected):
    """Every cell of every cube, and the verdicts."""
    assert found.cubes.worlds.keys() == expected.cubes.worlds.keys()
    for name, world in expected.cubes.worlds.items():
        cubes = found.cubes.worlds[name].cubes
        assert cubes.keys() == world.cubes.keys()
        for spec, cube in world.cubes.items():
            keys = cube.columns[: cube.columns.index("n")]
            ours, theirs = (each.sort(keys) if keys else each for each in (cubes[spec], cube))
            assert_frame_equal(ours, theirs, rel_tol=1e-9, abs_tol=1e-9)

    def told(result, number):
        return [(each.check, each.status, number(each.value)) for each in result.verdicts]

    near = told(expected, lambda value: value and pytest.approx(value, rel=1e-9, abs=1e-9))
    assert told(found, lambda value: value) == near

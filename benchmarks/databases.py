"""The nightly audits in a database, each beside the queries that would only count for it there.

`python -m benchmarks.databases [duckdb] [postgres] [spark]` loads SYNTHETIC rows into each. It
starts its own PostgreSQL server and Spark session, as the tests do.
"""

import argparse
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import psutil

from benchmarks.harness import data_folder, peak_gigabytes, report
from benchmarks.nightly import AS_OF, DAYS, WINDOW_DAYS, Case, cases, write_rows
from benchmarks.workload import agree, false_positive_rates, rates_from_counts

ROWS = {"duckdb": 30_000_000, "postgres": 5_000_000, "spark": 5_000_000}
AT_MOST = {"duckdb": 1.5, "postgres": 2.0, "spark": None}
CASES = "scores", "window", "join", "auc"
TABLES = {"flat": "flat/*.parquet", "decisions": "decisions/*.parquet", "people": "people.parquet"}


class Loaded(NamedTuple):
    address: str
    ask: Callable[[str], Any]
    """Gives an Arrow table."""
    instant: str = "timestamptz"


@contextmanager
def duckdb(folder: Path) -> Iterator[Loaded]:
    import duckdb

    if not (path := folder / "rows.duckdb").exists():
        with duckdb.connect(unfinished := folder / "unfinished.duckdb") as database:
            database.execute("set enable_progress_bar = false")
            for name, files in TABLES.items():
                database.execute(f"create or replace table {name} as from '{folder / files}'")
        unfinished.rename(path)

    def ask(query: str) -> Any:
        with duckdb.connect(path, read_only=True) as database:
            return database.execute("set enable_progress_bar = false").sql(query).to_arrow_table()

    yield Loaded(str(path), ask)


@contextmanager
def postgres(folder: Path) -> Iterator[Loaded]:
    from adbc_driver_postgresql import dbapi

    from tests.support import services

    os.environ["PGPASSWORD"] = services.PASSWORD
    with services.postgres() as address:
        with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
            for name, files in TABLES.items():
                rows = pl.read_parquet(folder / files).cast({pl.Int8: pl.Int16})
                cursor.adbc_ingest(name, rows.to_arrow(compat_level=pl.CompatLevel.oldest()))
            cursor.execute("alter table people add primary key (person)")
            cursor.execute("vacuum analyze")

        def ask(query: str) -> Any:
            with dbapi.connect(address) as connection, connection.cursor() as cursor:
                return cursor.execute(query).fetch_arrow_table()

        yield Loaded(address, ask)


@contextmanager
def spark(folder: Path) -> Iterator[Loaded]:
    from tests.support import databases

    with tempfile.TemporaryDirectory() as name, databases.spark(Path(name)) as (session, address):
        for table, files in TABLES.items():
            where = folder / files.removesuffix("/*.parquet")
            session.sql(f"create view {table} as select * from parquet.`{where}`")
        yield Loaded(address, lambda query: session.sql(query).toArrow(), "timestamp")


def in_database(case: Case, loaded: Loaded) -> tuple[dict, list[str]]:
    """The audit's config, and the hand-written queries."""
    config, rows = case.config | {"engine": "sql"}, "flat t"
    config["source"] = {"database": loaded.address, "table": "flat"}
    if "join" in config:
        people = config["source"] | {"table": "people"}
        config["source"] = config["source"] | {"table": "decisions"}
        config["join"] = config["join"] | {"source": people}
        rows = "decisions t left join people using (person)"
    if "window" in config:
        start, kind = AS_OF - timedelta(days=WINDOW_DAYS), loaded.instant
        rows += f" where t.at >= {kind} '{start}' and t.at < {kind} '{AS_OF}'"
    counts = f"""select race, sex, age_band, y as label, score >= 0.5 as prediction,
        count(*) as len from {rows} group by 1, 2, 3, 4, 5"""
    double = "double" if loaded.address.startswith("sc:") else "float8"
    auc = f"""select (sum(place * y) - sum(y) * (sum(y) + 1) / 2) / sum(y) / sum(1 - y)
        from (select race, cast(y as {double}) as y, row_number() over (partition by race
        order by score) as place from {rows}) ranked group by race"""
    return config, [counts, auc] if case.has_auc else [counts]


def audit(config: dict):
    import fairpipe

    return fairpipe.check(config, as_of=AS_OF)


def cpu_seconds() -> float:
    """Of this process and of the servers that it has started."""
    total, me = 0.0, psutil.Process()
    for process in (me, *me.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def compare(kind: str, case: Case, loaded: Loaded, options: argparse.Namespace) -> None:
    config, queries = in_database(case, loaded)
    clock = cpu_seconds if options.cpu else time.perf_counter
    # So that no import is timed.
    few = {"database": loaded.address, "query": "select * from flat limit 5000"}
    audit(config | {"source": few, "join": [], "window": None})
    ours = theirs = math.inf
    for _ in range(options.rounds):
        start, result, middle = clock(), audit(config), clock()
        counts, *areas = (pl.DataFrame(loaded.ask(query)) for query in queries)
        ours, theirs = min(ours, middle - start), min(theirs, clock() - middle)
        agree({"rows": result.rows}, {"rows": counts["len"].sum()})
        agree(false_positive_rates(result, "race"), rates_from_counts(counts, "race"))
        for auc in (table.to_series() for table in areas):
            gap = next(verdict.value for verdict in result.verdicts if verdict.check == "auc")
            agree({"gap": gap}, {"gap": auc.max() - auc.min()}, tolerance=1e-9)
    detail = f"{ours:.2f} s against {theirs:.2f} s; {result.rows:,} rows"
    report(f"{case.name}, in {kind}", ours / theirs, at_most=AT_MOST[kind], detail=detail)


def compare_memory(kind: str, case: Case, loaded: Loaded) -> None:
    """Of a fresh client, on all the rows and on a tenth. DuckDB works inside the client."""
    config = in_database(case, loaded)[0]
    query = f"select * from {config['source']['table']} where person % 10 = 0"
    tenth = config | {"source": {"database": loaded.address, "query": query}}
    whole, part = (peak_gigabytes(audit, each) for each in (config, tenth))
    measure = f"{case.name}, in {kind}: peak memory against a tenth of the rows"
    detail = f"{whole:.2f} GB against {part:.2f} GB"
    report(measure, whole / part, at_most=None if kind == "duckdb" else 1.1, detail=detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*ROWS], help=", ".join(ROWS))
    parser.add_argument("--rows", type=int, help="default: 30M in DuckDB, and 5M in the others")
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="0 times nothing")
    parser.add_argument("--memory", action="store_true", help="also the client's, at two sizes")
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a busy machine")
    options = parser.parse_args()
    for kind in options.kinds:
        rows_a_day = (options.rows or ROWS[kind]) // DAYS
        folder = data_folder() / f"nightly-{rows_a_day}"
        if not (folder / "people.parquet").exists():
            write_rows(folder, rows_a_day)
        with {"duckdb": duckdb, "postgres": postgres, "spark": spark}[kind](folder) as loaded:
            for name, case in zip(CASES, cases(folder), strict=True):
                if name in (options.case or CASES) and options.rounds:
                    compare(kind, case, loaded, options)
                if name in (options.case or CASES) and options.memory:
                    compare_memory(kind, case, loaded)


if __name__ == "__main__":
    main()

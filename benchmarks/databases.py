"""The nightly audits in a database, each beside the queries that would only count for it there.

`python -m benchmarks.databases [duckdb] [postgres] [spark]` loads SYNTHETIC rows into each. It
starts its own PostgreSQL server and Spark session, as the tests do.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import psutil

from benchmarks.harness import data_folder, peak_gigabytes, race, report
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
    day: str
    """The quickest key for the day of `t.at`."""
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

    yield Loaded(str(path), ask, "epoch_us(t.at) // 86400000000")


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

        yield Loaded(address, ask, "date_bin('1 day', t.at, '2000-01-01 00:00Z')")


@contextmanager
def spark(folder: Path) -> Iterator[Loaded]:
    from tests.support import databases

    with tempfile.TemporaryDirectory() as name, databases.spark(Path(name)) as (session, address):
        for table, files in TABLES.items():
            where = folder / files.removesuffix("/*.parquet")
            session.sql(f"create view {table} as select * from parquet.`{where}`")
        day = "unix_micros(t.at) div 86400000000"
        yield Loaded(address, lambda query: session.sql(query).toArrow(), day, "timestamp")


def in_database(case: Case, loaded: Loaded) -> tuple[dict, list[str], list[str]]:
    """The audit's config; the hand-written queries for its checks; and those for all of it."""
    config, table = case.config | {"engine": "sql"}, "flat t"
    config["source"] = {"database": loaded.address, "table": "flat"}
    if "join" in config:
        people = config["source"] | {"table": "people"}
        config["source"] = config["source"] | {"table": "decisions"}
        config["join"] = config["join"] | {"source": people}
        table = "decisions t left join people using (person)"

    def last(days: int) -> str:
        start, kind = AS_OF - timedelta(days=days), loaded.instant
        return f"{table} where t.at >= {kind} '{start}' and t.at < {kind} '{AS_OF}'"

    rows = last(WINDOW_DAYS) if "window" in config else table
    counts = f"""select race, sex, age_band, y as label, score >= 0.5 as prediction,
        count(*) as len from {rows} group by 1, 2, 3, 4, 5"""
    double = "double" if loaded.address.startswith("sc:") else "float8"
    auc = f"""select (sum(place * y) - sum(y) * (sum(y) + 1) / 2) / sum(y) / sum(1 - y)
        from (select race, cast(y as {double}) as y, row_number() over (partition by race
        order by score) as place from {rows}) ranked group by race"""
    by_bin = f"""select race, sex, age_band, y, floor(score * 50), count(*), sum(score)
        from {rows} group by 1, 2, 3, 4, 5"""
    by_day = f"""select race, sex, age_band, y, {loaded.day}, count(*), count(score)
        from {last(2 * WINDOW_DAYS)} group by 1, 2, 3, 4, 5"""
    ranks = [auc] * case.has_auc
    return config, [counts, *ranks], [by_bin, *[by_day] * ("window" in config), *ranks]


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
    config, queries, for_all = in_database(case, loaded)
    clock = cpu_seconds if options.cpu else time.perf_counter
    # So that no import is timed.
    few = {"database": loaded.address, "query": "select * from flat limit 5000"}
    audit(config | {"source": few, "join": [], "window": None})
    times = []
    for _ in range(options.rounds):
        start, result, middle = clock(), audit(config), clock()
        counts, *areas = (pl.DataFrame(loaded.ask(query)) for query in queries)
        late, _, end = clock(), [*map(loaded.ask, for_all)], clock()
        times.append((middle - start, late - middle, end - late))
        agree({"rows": result.rows}, {"rows": counts["len"].sum()})
        agree(false_positive_rates(result, "race"), rates_from_counts(counts, "race"))
        for auc in (table.to_series() for table in areas):
            gap = next(verdict.value for verdict in result.verdicts if verdict.check == "auc")
            agree({"gap": gap}, {"gap": auc.max() - auc.min()}, tolerance=1e-9)
    ours, theirs, whole = map(statistics.median, zip(*times, strict=True))
    detail = f"{ours:.2f} s against {theirs:.2f} s; {result.rows:,} rows"
    report(f"{case.name}, in {kind}", ours / theirs, at_most=AT_MOST[kind], detail=detail)
    detail = f"{whole:.2f} s, which is {whole / theirs:.2f}× the queries for the checks"
    report("The same, against queries that also count bins and days", ours / whole, detail=detail)


def compare_history(case: Case, loaded: Loaded, rounds: int) -> None:
    """In PostgreSQL: a tenth of the rows, repeated further and further back, with an index."""
    from adbc_driver_postgresql import dbapi

    config, audits = in_database(case, loaded)[0], []
    with dbapi.connect(loaded.address, autocommit=True) as connection, connection.cursor() as run:
        for name, times in {"five_years": 30, "one_year": 6}.items():
            run.execute(f"""create table {name} as select race, sex, age_band, y, score,
                t.at - k * interval '{DAYS * 24} hours' as at
                from flat t, generate_series(0, {times - 1}) k where person % 10 = 0 order by 6""")
            run.execute(f"create index on {name} (at)")
            run.execute(f"vacuum analyze {name}")
            audits.append(partial(audit, config | {"source": config["source"] | {"table": name}}))
    long, short = race(*audits, rounds=rounds)
    detail = f"{long:.2f} s against {short:.2f} s"
    report(f"{case.name}, five years in the table against one", long / short, detail=detail)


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
    parser.add_argument("--rounds", type=int, default=5, help="0 times nothing")
    parser.add_argument("--memory", action="store_true", help="also the client's, at two sizes")
    parser.add_argument("--history", action="store_true", help="also PostgreSQL with old rows")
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
                if (kind, name) == ("postgres", "window") and options.history:
                    compare_history(case, loaded, max(options.rounds, 3))


if __name__ == "__main__":
    main()

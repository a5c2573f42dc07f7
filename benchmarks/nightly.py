"""Four nightly audits, each beside the DuckDB queries that would only count for it.

`python -m benchmarks.nightly [FOLDER]` writes SYNTHETIC rows there, unless it has them already.
"""

import argparse
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import data_folder, peak_gigabytes, race, report
from benchmarks.workload import STATISTICS, agree, false_positive_rates, rates_from_counts

DAYS, WINDOW_DAYS, PEOPLE_A_ROW = 60, 30, 4
FIRST_DAY = datetime(2026, 3, 1, tzinfo=UTC)
AS_OF = FIRST_DAY + timedelta(days=DAYS, hours=2)
RACES = {"White": 50, "Black": 20, "Hispanic": 18, "Asian": 7, "Native": 1, "Other": 4}
GROUPINGS = ["race", "sex", "age_band", ["race", "sex"]]


class Case(NamedTuple):
    name: str
    config: dict
    rows: str
    """The same rows in SQL."""
    at_most: float
    has_auc: bool = False


def write_rows(folder: Path, rows_a_day: int) -> None:
    """A file a day in `decisions/`, their groups in `people.parquet`, and both in `flat/`."""
    random, size = np.random.default_rng(0), PEOPLE_A_ROW * rows_a_day
    race = random.choice(len(RACES), size, p=[percent / 100 for percent in RACES.values()])
    people = pl.DataFrame({"race": pl.Series([*RACES]).gather(race)})
    others = {"sex": ["F", "M"], "age_band": ["<25", "25-34", "35-44", "45-59", "60+"]}
    for name, values in others.items():
        drawn = pl.Series(name, values).gather(random.integers(0, len(values), size))
        people = people.with_columns(drawn)
    for name in ("decisions", "flat"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for day in range(DAYS):
        person = random.integers(0, size, rows_a_day)
        label = random.random(rows_a_day) < 0.3 + 0.02 * race[person]
        since_midnight = pl.Series(np.sort(random.integers(0, 86_400 * 10**6, rows_a_day)))
        logit = random.normal(1.3 * label + 0.05 * race[person] - 0.7)
        rows = pl.select(
            person=person,
            at=FIRST_DAY + timedelta(days=day) + pl.lit(since_midnight.cast(pl.Duration("us"))),
            score=1 / (1 + np.exp(-logit)),
            y=label.astype(np.int8),
        )
        rows.write_parquet(folder / "decisions" / f"{day:03}.parquet")
        rows.hstack(people[person]).write_parquet(folder / "flat" / f"{day:03}.parquet")
    # Last, so that its presence shows the folder to be whole.
    people.with_columns(person=np.arange(size)).write_parquet(folder / "people.parquet")


def cases(folder: Path) -> list[Case]:
    checks = [
        {"name": f"{statistic} {number}", "parity": statistic, "by": by, "min_ratio": 0.8}
        for number, by in enumerate(GROUPINGS)
        for statistic in STATISTICS
    ]
    of_scores = [
        {"name": "auc", "parity": "auc", "by": "race", "max_gap": 0.05},
        {"name": "calibrated", "performance": "calibration_error", "by": "race", "at_most": 0.2},
    ]
    whole = {
        "name": "nightly",
        "source": str(folder / "flat"),
        "output": str(folder / "unused"),
        "columns": {"label": "y", "score": "score"},
        "threshold": 0.5,
        "groups": GROUPINGS,
        "checks": checks,
    }
    windowed = whole | {"time": "at", "window": f"{WINDOW_DAYS}d"}
    join = {"source": str(folder / "people.parquet"), "key": "person"}
    joining = windowed | {"source": str(folder / "decisions"), "join": join}
    ranking = windowed | {"checks": checks + of_scores}

    start = AS_OF - timedelta(days=WINDOW_DAYS)
    recent = f"where \"at\" >= timestamptz '{start}' and \"at\" < timestamptz '{AS_OF}'"
    flat = f"'{folder}/flat/*.parquet'"
    joined = f"'{folder}/decisions/*.parquet' left join '{join['source']}' using (person)"
    return [
        Case("Scores and a threshold", whole, flat, 1.0),
        Case("With a window", windowed, f"{flat} {recent}", 1.5),
        Case("With a window and a join", joining, f"{joined} {recent}", 1.2),
        Case("With a window, an AUC gap and calibration", ranking, f"{flat} {recent}", 0.5, True),
    ]


def audit(config: dict):
    import fairpipe

    return fairpipe.check(config, as_of=AS_OF)


def in_duckdb(case: Case) -> list[pl.DataFrame]:
    # Not above, where it would add to the memory that is measured.
    import duckdb

    counts = f"""select race, sex, age_band, y as label, score >= 0.5 as prediction, count(*) as len
        from {case.rows} group by all"""
    auc = f"""select (sum(place * y) - sum(y) * (sum(y) + 1) / 2) / (sum(y) * sum(1 - y)) as auc
        from (select race, y, row_number() over (partition by race order by score) as place
        from {case.rows}) group by race"""
    duckdb.sql("set enable_progress_bar = false")
    return [duckdb.sql(query).pl() for query in ([counts, auc] if case.has_auc else [counts])]


def compare(case: Case, rounds: int) -> None:
    result, (counts, *areas) = audit(case.config), in_duckdb(case)
    agree({"rows": result.rows}, {"rows": counts["len"].sum()})
    agree(false_positive_rates(result, "race"), rates_from_counts(counts, "race"))
    for table in areas:
        gap = next(verdict.value for verdict in result.verdicts if verdict.check == "auc")
        agree({"gap": gap}, {"gap": table["auc"].max() - table["auc"].min()}, tolerance=1e-9)
    ours, theirs = race(partial(audit, case.config), partial(in_duckdb, case), rounds=rounds)
    detail = f"{ours:.2f} s against {theirs:.2f} s; {result.rows:,} rows"
    report(f"{case.name}, against DuckDB", ours / theirs, at_most=case.at_most, detail=detail)
    if case.has_auc:
        memory = peak_gigabytes(audit, case.config)
        report(f"{case.name}, peak memory", memory, at_most=1, unit=" GB")


def with_clusters(folder: Path, rounds: int) -> None:
    """Each person is one."""
    plain = cases(folder)[1].config | {"confidence": 0.95}
    clustered = plain | {"columns": plain["columns"] | {"cluster": "person"}}
    both = (partial(audit, each) for each in (clustered, plain))
    ours, theirs = race(*both, rounds=rounds)
    detail = f"{ours:.2f} s against {theirs:.2f} s"
    report("With a window and clusters, against none", ours / theirs, at_most=2, detail=detail)


def parse_options(name: str, description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, nargs="?", help="default: among the benchmarks' data")
    parser.add_argument("--rows-a-day", type=int, default=500_000, help="for a new folder")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    options.folder = (options.folder or data_folder() / f"{name}-{options.rows_a_day}").absolute()
    return options


def main() -> None:
    options = parse_options("nightly", __doc__)
    folder = options.folder
    if not (folder / "people.parquet").exists():
        write_rows(folder, options.rows_a_day)
    for case in cases(folder):
        compare(case, options.rounds)
    with_clusters(folder, options.rounds)


if __name__ == "__main__":
    main()

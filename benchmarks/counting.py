"""A whole audit against the one query that would only count its cube."""

import duckdb
import numpy as np
import polars as pl

from benchmarks import workload
from benchmarks.harness import peak_gigabytes, race, report
from benchmarks.workload import COLUMNS, agree, audit, false_positive_rates, rates_from_counts


def group_by(path, columns=COLUMNS) -> pl.DataFrame:
    return pl.scan_parquet(path).group_by(columns).len().collect()


def in_duckdb(path) -> pl.DataFrame:
    query = f"select {', '.join(COLUMNS)}, count(*) as len from read_parquet(?) group by all"
    return duckdb.sql(query, params=[str(path)]).pl()


def few_groups() -> None:
    path = workload.parquet_file("predictions", 50_000_000)
    settings = workload.config(path)
    result = audit(settings)
    for counts in (group_by(path), in_duckdb(path)):
        for column in workload.VALUES:
            agree(false_positive_rates(result, column), rates_from_counts(counts, column))
    ours, polars, duck = race(
        lambda: audit(settings), lambda: group_by(path), lambda: in_duckdb(path)
    )
    for peer, seconds, limit in (("Polars' `group_by`", polars, 0.6), ("DuckDB", duck, 1.0)):
        detail = f"{ours:.2f} s against {seconds:.2f} s"
        report(f"50M rows, against {peer}", ours / seconds, at_most=limit, detail=detail)
    report("50M rows, peak memory", peak_gigabytes(audit, settings), at_most=1, unit=" GB")


def with_scores(rows: int, seed: int) -> pl.DataFrame:
    noise = pl.Series(np.random.default_rng([3, seed]).integers(0, 500, rows))
    score = (pl.col("prediction") * 500 + noise) / 1000
    return workload.predictions(rows, seed).with_columns(score=score).drop("prediction")


def scores() -> None:
    """Real numbers do not repeat as codes do, so this takes the general path."""
    path = workload.parquet_file("scores", 50_000_000, with_scores)
    roles = {"columns": {"label": "label", "score": "score"}, "threshold": 0.5, "profiles": False}
    settings = workload.config(path) | roles

    def theirs() -> pl.DataFrame:
        decided = pl.scan_parquet(path).with_columns(prediction=pl.col("score") >= 0.5)
        return decided.group_by(COLUMNS).len().collect()

    agree(false_positive_rates(audit(settings), "race"), rates_from_counts(theirs(), "race"))
    ours, polars = race(lambda: audit(settings), theirs)
    detail = f"{ours:.2f} s against {polars:.2f} s"
    report("50M rows with scores, against Polars' `group_by`", ours / polars, detail=detail)


def with_many_groups(rows: int, seed: int) -> pl.DataFrame:
    branch = np.random.default_rng([1, seed]).integers(0, 100_000, rows)
    named = pl.format("branch {}", pl.Series(branch))
    return workload.predictions(rows, seed).select("label", "prediction", branch=named)


def many_groups() -> None:
    path = workload.parquet_file("branches", 10_000_000, with_many_groups)
    settings, keys = workload.config(path, [["branch"]]), ["label", "prediction", "branch"]
    counts = group_by(path, keys)
    agree(false_positive_rates(audit(settings), "branch"), rates_from_counts(counts, "branch"))
    ours, polars = race(lambda: audit(settings), lambda: group_by(path, keys))
    detail = f"{ours:.2f} s against {polars:.2f} s"
    report(
        "100,000 groups in 10M rows, against `group_by`", ours / polars, at_most=3, detail=detail
    )


def main() -> None:
    few_groups()
    scores()
    many_groups()


if __name__ == "__main__":
    main()

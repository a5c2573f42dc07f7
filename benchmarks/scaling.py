"""Time grows with the rows, memory does not, and more checks do not mean more reads."""

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

import fairpipe
from benchmarks import workload
from benchmarks.harness import peak_gigabytes, race, report, seconds
from benchmarks.workload import audit


def ten_times_the_rows() -> None:
    once = workload.parquet_file("predictions", 50_000_000)
    tenfold = once.with_stem("predictions-tenfold")
    if not tenfold.exists():
        pl.scan_parquet([once] * 10).sink_parquet(unfinished := tenfold.with_suffix(".whole"))
        unfinished.rename(tenfold)
    small, large = workload.config(once), workload.config(tenfold)
    assert audit(large).rows == 10 * audit(small).rows
    short, long = race(lambda: audit(small), lambda: audit(large), rounds=3)
    detail = f"{long:.1f} s against {short:.2f} s"
    report("500M rows against 50M, time", long / short, at_most=11, detail=detail)
    less, more = peak_gigabytes(audit, small), peak_gigabytes(audit, large)
    detail = f"{more:.2f} GB against {less:.2f} GB"
    report("500M rows against 50M, memory", more / less, at_most=1.3, detail=detail)
    report("500M rows, peak memory", more, at_most=1, unit=" GB")


def with_income(rows: int, seed: int) -> pl.DataFrame:
    income = np.random.default_rng([2, seed]).integers(0, 1_000, rows)
    return workload.predictions(rows, seed).with_columns(income=income)


def reads_of(settings: dict) -> float:
    """How many times over the audit pulls the rows through a source that counts them."""
    table, pulled = pl.read_parquet(settings["source"]), 0

    def batches(columns, predicate, most_rows, batch_size):
        nonlocal pulled
        for batch in table.head(most_rows or table.height).iter_slices(250_000):
            pulled += batch.height
            kept = batch if predicate is None else batch.filter(predicate)
            yield kept if columns is None else kept.select(columns)

    fairpipe.check(settings, register_io_source(batches, schema=table.schema))
    return pulled / table.height


def many_checks() -> None:
    path = workload.parquet_file("incomes", 10_000_000, with_income)
    formulas = [f"given income > {4 * step}: gap(recall by race) <= 0.05" for step in range(200)]
    checks = [{"name": formula, "formula": formula} for formula in formulas]
    settings = {**workload.config(path), "checks": checks}
    measure = "200 checks with their own row formulas, 10M rows"
    report(f"{measure}, reads", reads_of(settings), at_most=1, unit="")
    detail = f"in {seconds(lambda: audit(settings)):.1f} s"
    memory = peak_gigabytes(audit, settings)
    report(f"{measure}, peak memory", memory, at_most=2, unit=" GB", detail=detail)


def main() -> None:
    ten_times_the_rows()
    many_checks()


if __name__ == "__main__":
    main()

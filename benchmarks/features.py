"""The nightly audits with six `features`, each beside the same audit without them.

`python -m benchmarks.features [FOLDER]` writes SYNTHETIC rows there, unless it has them already.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import nightly
from benchmarks.harness import race, report

NAMES = {"channel": 4, "product": 3, "region": 8, "version": 2}
FEATURES = [*NAMES, "income", "tenure"]


def write_rows(folder: Path, rows_a_day: int) -> None:
    nightly.write_rows(folder, rows_a_day)
    random = np.random.default_rng(1)
    for day in range(nightly.DAYS):
        drawn = pl.DataFrame(
            pl.Series(name, [f"{name} {n}" for n in range(count)]).gather(
                random.integers(0, count, rows_a_day)
            )
            for name, count in NAMES.items()
        ).with_columns(
            income=random.lognormal(10.5, 0.5, rows_a_day).round(2),
            tenure=random.integers(0, 240, rows_a_day, np.int32),
        )
        for path in (folder / part / f"{day:03}.parquet" for part in ("decisions", "flat")):
            pl.read_parquet(path.read_bytes()).hstack(drawn).write_parquet(path)
    (folder / "whole").touch()


def cpu_seconds(config: dict) -> float:
    start = time.process_time()
    nightly.audit(config)
    return time.process_time() - start


def compare(case: nightly.Case, rounds: int) -> None:
    configs = case.config | {"features": FEATURES}, case.config
    failed = [each for each in nightly.audit(configs[0]).verdicts if each.status == "fail"]
    assert all(each.why for each in failed)
    ours, plain = race(*(partial(nightly.audit, config) for config in configs), rounds=rounds)
    cpu = np.median([[*map(cpu_seconds, configs)] for _ in range(rounds)], axis=0)
    detail = (
        f"{ours:.2f} s against {plain:.2f} s; CPU {cpu[0]:.2f} s against {cpu[1]:.2f} s; "
        f"{len(failed)} checks explained"
    )
    report(f"{case.name}: with six features", ours / plain, at_most=1.5, detail=detail)


def main() -> None:
    options = nightly.parse_options("features", __doc__)
    folder = options.folder
    if not (folder / "whole").exists():
        write_rows(folder, options.rows_a_day)
    for case in nightly.cases(folder)[1:]:
        compare(case, options.rounds)


if __name__ == "__main__":
    main()

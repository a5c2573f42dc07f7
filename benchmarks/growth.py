"""What ten times the job costs in CPU time, in memory and on disk. SYNTHETIC data."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import fairpipe
from benchmarks import workload
from benchmarks.harness import cost, report


def written(name: str, rows: pl.DataFrame, folder: Path) -> Path:
    rows.write_parquet(path := folder / f"{name}.parquet")
    return path


def classes(count: int, folder: Path) -> dict:
    """A hundred rows a class, of which a quarter are taken for any other."""
    random, size = np.random.default_rng(0), 100 * count
    label = random.integers(0, count, size)
    prediction = np.where(random.random(size) < 0.25, random.integers(0, count, size), label)
    rows = workload.predictions(size).with_columns(label=label, prediction=prediction)
    checks = [
        {"name": "good", "performance": "accuracy", "at_least": 0.5},
        {"name": "alike", "parity": "recall", "by": "sex", "max_gap": 0.5},
    ]
    settings = workload.config(written("classes", rows, folder), [["sex"]])
    return settings | {"task": "multiclass", "checks": checks}


def auc_rows(count: int, folder: Path) -> dict:
    rows = workload.predictions(count).with_columns(score=np.random.default_rng(1).random(count))
    return workload.config(written("scores", rows, folder), [["race"]]) | {
        "columns": {"label": "label", "prediction": "prediction", "score": "score"},
        "checks": [{"name": "ranked alike", "parity": "auc", "by": "race", "max_gap": 0.05}],
    }


def given_checks(count: int, folder: Path) -> dict:
    income = np.random.default_rng(1).integers(0, 1_000, size := 200_000)
    rows = workload.predictions(size).with_columns(income=income)
    formulas = (f"given income > {step}: gap(recall by race) <= 0.05" for step in range(count))
    checks = [{"name": formula, "formula": formula} for formula in formulas]
    return workload.config(written("incomes", rows, folder), [["race"]]) | {"checks": checks}


def groups(count: int, folder: Path) -> dict:
    rows = workload.predictions(size := 20 * count)
    rows = rows.with_columns(branch=pl.format("branch {}", pl.Series(np.arange(size) % count)))
    settings = workload.config(written("branches", rows, folder), [["branch"]])
    return settings | {"checks": settings["checks"][:1], "output": str(folder / "audits")}


def audit(settings: dict) -> None:
    result = fairpipe.check(settings)
    if "output" in settings:
        fairpipe.publish(result)


JOBS: dict[str, tuple[Callable[[int, Path], dict], int]] = {
    "classes": (classes, 1_000),
    "rows of an AUC": (auc_rows, 10_000_000),
    "`given` checks": (given_checks, 500),
    "groups, published": (groups, 100_000),
}


def compare(name: str, scale: float) -> None:
    make, size = JOBS[name]
    size, costs, megabytes = max(round(size * scale), 20), [], 0.0
    with tempfile.TemporaryDirectory() as spare:
        warm_up = make(max(size // 500, 2), Path(spare))
        for count in (size // 10, size):
            with tempfile.TemporaryDirectory() as folder:
                costs.append(cost(audit, make(count, Path(folder)), warm_up))
                megabytes = sum(f.stat().st_size for f in Path(folder).glob("audits/**/*.*")) / 1e6
    measure, (small, large) = f"{size:,} {name}, against a tenth", costs
    detail = f"{large.cpu_seconds:.2f} s against {small.cpu_seconds:.2f} s"
    report(f"{measure}, CPU time", large.cpu_seconds / small.cpu_seconds, at_most=11, detail=detail)
    detail = f"{large.gigabytes:.2f} GB against {small.gigabytes:.2f} GB"
    report(f"{measure}, peak memory", large.gigabytes / small.gigabytes, at_most=11, detail=detail)
    if megabytes:
        report(f"{size:,} {name}, on disk", megabytes, unit=" MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of every size")
    scale = parser.parse_args().scale
    for name in JOBS:
        compare(name, scale)


if __name__ == "__main__":
    main()

"""What one more daily file costs, with 100 files of a million rows cached. SYNTHETIC data."""

import os
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import data_folder, report, seconds
from fairpipe.audit.plan import make_plan
from fairpipe.audit.result import Result
from fairpipe.audit.stages import run

FILES, ROWS, ROUNDS = 100, 1_000_000, 5
FIRST = datetime(2026, 1, 1, tzinfo=UTC)
CONFIG: dict[str, Any] = {
    "name": "daily",
    "columns": {"label": "label", "score": "score"},
    "threshold": 0.5,
    "groups": ["sex", "race", ["sex", "race"]],
    "checks": [
        {"name": "selection", "parity": "demographic_parity", "by": "race", "min_ratio": 0.8},
        {"name": "odds", "parity": "equalized_odds", "by": "sex", "max_gap": 0.05},
        {"name": "young", "formula": "given age < 25: gap(recall by (sex, race)) <= 0.1"},
    ],
}


def daily_file(number: int) -> Path:
    path = data_folder() / "daily" / f"{number:03}.parquet"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        random = np.random.default_rng(number)
        score = (random.integers(0, 1_000, ROWS) / 1_000).astype(np.float32)
        second = pl.Series(np.sort(random.integers(0, 86_400, ROWS)))
        rows = {
            "sex": pl.Series(["Female", "Male"]).gather(random.integers(0, 2, ROWS)),
            "race": pl.Series([*"ABCDE"]).gather(random.integers(0, 5, ROWS)),
            "age": random.integers(18, 80, ROWS),
            "score": score,
            "label": (random.random(ROWS) < score).astype(np.int8),
        }
        at = pl.lit(FIRST + timedelta(days=number)) + pl.duration(seconds=pl.lit(second))
        pl.DataFrame(rows).with_columns(at=at).write_parquet(path.with_suffix(".draft"))
        path.with_suffix(".draft").rename(path)
    return path


def compare(name: str, keys: dict[str, Any]) -> None:
    folder = Path(tempfile.mkdtemp(dir=data_folder()))
    config = CONFIG | keys | {"source": str(folder / "days"), "output": str(folder / "audits")}
    results: dict[bool, Result] = {}

    def audit(days: int, *, incremental: bool) -> float:
        def work() -> None:
            plan = make_plan(config, as_of=FIRST + timedelta(days=days), incremental=incremental)
            results[incremental] = run(plan)

        return seconds(work)

    try:
        (folder / "days").mkdir()
        for number in range(FILES):
            os.link(daily_file(number), folder / "days" / f"{number:03}.parquet")
        filling, added, full = audit(FILES, incremental=True), [], []
        for number in range(FILES, FILES + ROUNDS):
            os.link(daily_file(number), folder / "days" / f"{number:03}.parquet")
            added.append(audit(number + 1, incremental=True))
            full.append(audit(number + 1, incremental=False))
            assert results[True].to_json() == results[False].to_json()
    finally:
        shutil.rmtree(folder)
    detail = f"{median(added):.2f} s against {median(full):.2f} s; filling took {filling:.2f} s"
    share = median(added) / median(full)
    report(
        f"Adding a file to {FILES}, over the full audit: {name}", share, at_most=0.1, detail=detail
    )


def main() -> None:
    compare("all rows", {})
    compare("a window of 100 days", {"time": "at", "window": "100d"})


if __name__ == "__main__":
    main()

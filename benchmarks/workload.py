"""The synthetic predictions, and the audit of them, that the speed benchmarks share."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import data_folder

VALUES = {
    "race": ["African-American", "Asian", "Caucasian", "Hispanic", "Native American", "Other"],
    "sex": ["Female", "Male"],
    "region": ["North", "South", "East", "West", "Centre"],
}
COLUMNS = ["label", "prediction", *VALUES]
GROUPINGS = [["race"], ["sex"], ["region"], ["race", "sex"]]
STATISTICS = ["positive_rate", "recall", "false_positive_rate", "precision", "accuracy"]
ROWS_AT_ONCE = 5_000_000


def predictions(rows: int, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    label = random.random(rows) < 0.4
    prediction = label ^ (random.random(rows) < 0.25)
    groups = {
        name: pl.Series(values).gather(random.integers(0, len(values), rows))
        for name, values in VALUES.items()
    }
    return pl.DataFrame({"label": label, "prediction": prediction, **groups}).cast(
        {pl.Boolean: pl.Int64}
    )


def parquet_file(name: str, rows: int, make=predictions) -> Path:
    """Written once, by Polars with its defaults, and kept for later runs."""
    path = data_folder() / f"{name}-{rows}.parquet"
    if not path.exists():
        sizes = [min(ROWS_AT_ONCE, rows - start) for start in range(0, rows, ROWS_AT_ONCE)]
        pieces = [path.with_suffix(f".{seed}") for seed in range(len(sizes))]
        for seed, (size, piece) in enumerate(zip(sizes, pieces, strict=True)):
            make(size, seed).write_parquet(piece)
        pl.scan_parquet(pieces).sink_parquet(path.with_suffix(".whole"))
        path.with_suffix(".whole").rename(path)
        for piece in pieces:
            piece.unlink()
    return path


def config(path: Path, groupings=GROUPINGS) -> dict:
    """All statistics and intervals for the groupings, and 20 parity checks."""
    pairs = [(statistic, by) for by in groupings for statistic in STATISTICS]
    checks = [
        {"name": f"check {number}", "parity": statistic, "by": by, "max_gap": 0.05 + number / 1000}
        for number, (statistic, by) in enumerate((pairs * 20)[:20])
    ]
    return {
        "name": "benchmark",
        "source": str(path),
        "columns": {"label": "label", "prediction": "prediction"},
        "groups": groupings,
        "checks": checks,
    }


def audit(settings: dict):
    import fairpipe

    return fairpipe.check(settings)


def false_positive_rates(result, by: str) -> dict[str, float]:
    rates = result.statistics_frame.filter(
        pl.col("statistic") == "false_positive_rate", pl.col("by") == [by]
    )
    return dict(zip(rates["key"].list.first(), rates["value"], strict=True))


def rates_from_counts(counts: pl.DataFrame, by: str) -> dict[str, float]:
    """The same from a peer's counts, which are in the column `len`."""
    rate = (pl.col("len") * pl.col("prediction")).sum() / pl.col("len").sum()
    return dict(counts.filter(label=0).group_by(by).agg(rate).iter_rows())


def agree(ours: dict[str, float], theirs: dict[str, float], tolerance: float = 1e-12) -> None:
    if ours.keys() != theirs.keys() or not np.allclose(
        [ours[key] for key in ours], [theirs[key] for key in ours], rtol=tolerance, atol=0
    ):
        raise SystemExit("fairpipe and its peer disagree, so their times mean nothing")

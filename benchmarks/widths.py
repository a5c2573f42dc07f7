"""How wide the bounds are, beside the least that could hold: 3.92 true standard deviations.

No method that must estimate the deviation from its one sample does better, but by erring more.
"""

from datetime import date

import numpy as np
import polars as pl

import fairpipe
from benchmarks.harness import report
from benchmarks.sampled_audits import DECISIONS, SOFT, bounds, population, rows_of

SAMPLES, ROWS, MOST = 500, 20_000, 1.25
FILTER = {"transforms": {"most": [{"filter": "amount < 0.945"}]}}
APART = {"prepare": [{"filter": "group > 0"}]}
KINDS = {
    "`change` from a filter that drops 1% of the rows": (
        "change(accuracy from most)",
        DECISIONS | FILTER,
    ),
    "a soft rate": ("positive_rate", SOFT),
    "`auc`": ("auc", DECISIONS),
    "`gap` with `control`": (
        "gap(positive_rate by group below 1 control stratum)",
        DECISIONS | APART,
    ),
}


def width(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    return float(np.median(high - low) / (2 * 1.96 * values.std()))


def against_an_earlier_window(rng, people: pl.DataFrame, shared_days: int) -> float:
    """Each has ten days."""
    days, found = 20 - shared_days, []
    day = pl.lit(date(2026, 1, 1)) + pl.duration(days=pl.int_range(pl.len()) // (ROWS // 100))
    config = DECISIONS | {
        "name": "study",
        "time": "day",
        "window": "10d",
        "baseline": {"from": "2026-01-01", "to": "2026-01-11"},
        "confidence": 0.95,
        "profiles": False,
        "checks": [{"name": "c", "formula": "change(accuracy from baseline) <= 0.5"}],
    }
    for _ in range(SAMPLES):
        rows = rows_of(rng, people, days * ROWS // 100)(1).with_columns(day=day)
        (verdict,) = fairpipe.check(config, rows, as_of=f"2026-01-{days + 1}").verdicts
        found.append((verdict.value, verdict.finding.bounds.low, verdict.finding.bounds.high))
    return width(*np.array(found, float).T)


def main() -> None:
    rng = np.random.default_rng(0)
    people = population(rng, 1.0, 0.15)
    for name, (term, settings) in KINDS.items():
        found = bounds(rows_of(rng, people, ROWS), SAMPLES, [term], settings)
        report(f"Width of {name}", width(*found[:, 0]), at_most=MOST, detail=f"{ROWS:,} rows")
    for shared in (0, 5):
        name = f"Width of `change` from a window that shares {shared} of 10 days"
        report(name, against_an_earlier_window(rng, people, shared), at_most=MOST)


if __name__ == "__main__":
    main()

"""Writes the tables of incident.yaml: SYNTHETIC loan applications. No row describes a person.

The model is fair. From 11 March the phone channel sends no income, the model takes that for a low
one, and women apply by phone more often.
"""

from pathlib import Path

import numpy as np
import polars as pl

DAYS, A_DAY, BREAKS_ON = 21, 400, 10


def applications(seed: int, *, is_broken: bool) -> pl.DataFrame:
    random, size = np.random.default_rng(seed), DAYS * A_DAY
    day, is_woman = np.arange(size) // A_DAY, random.random(size) < 0.5
    by_phone = random.random(size) < np.where(is_woman, 0.5, 0.12)
    wealth, tenure = random.normal(size=size), random.integers(0, 20, size)
    is_missing = (random.random(size) < 0.01) | (is_broken & by_phone & (day >= BREAKS_ON))
    logit = 1.2 * np.where(is_missing, -2.5, wealth) + 0.05 * tenure - 0.2
    return pl.DataFrame(
        {
            "applied_on": np.datetime64("2026-03-01") + day,
            "sex": np.where(is_woman, "Female", "Male"),
            "channel": np.where(by_phone, "phone", random.choice(["web", "branch"], size)),
            "income": np.where(is_missing, np.nan, (40_000 * np.exp(wealth / 2)).round(-2)),
            "tenure": tenure,
            "score": (1 / (1 + np.exp(-logit))).round(3),
        },
        nan_to_null=True,
    )


def write(folder: Path) -> None:
    validation = applications(0, is_broken=False).drop("applied_on")
    validation.write_parquet(folder / "validation.parquet")
    applications(1, is_broken=True).write_parquet(folder / "march.parquet")
    applications(1, is_broken=False).write_parquet(folder / "rescored.parquet")


if __name__ == "__main__":
    write(Path(__file__).parent)

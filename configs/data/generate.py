"""Writes loans.csv: SYNTHETIC loan decisions. No row describes a real person.

Repayment depends on income, debt and years in work, and on nothing else. The new model also
penalises part-time work, which is common among women here; the champion does not.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 4_000
FIRST_DAY = date(2026, 1, 1)


def logistic(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))


def loans(rows: int = ROWS, seed: int = 7) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    is_woman = random.random(rows) < 0.48
    age = random.integers(20, 70, rows)
    income = random.lognormal(3.8, 0.35, rows).round(1)
    debt_ratio = random.beta(2.5, 5, rows).round(2)
    years_employed = np.minimum(random.poisson(6, rows), age - 18)
    part_time = (random.random(rows) < np.where(is_woman, 0.55, 0.1)).astype(int)
    logit = -0.4 + 0.05 * income - 7 * debt_ratio + 0.2 * years_employed
    days = np.sort(random.integers(0, 90, rows))
    return pl.DataFrame(
        {
            "synthetic_id": np.arange(1, rows + 1),
            "decided_at": [FIRST_DAY + timedelta(days=int(day)) for day in days],
            "sex": np.where(is_woman, "Female", "Male"),
            "age": age,
            "region": random.choice(["North", "South", "East", "West"], rows),
            "income": income,
            "debt_ratio": debt_ratio,
            "years_employed": years_employed,
            "part_time": part_time,
            "score": logistic(logit - 1.6 * part_time).round(4),
            "champion_score": logistic(1.3 + 0.04 * income - 7 * debt_ratio).round(4),
            "repaid": (random.random(rows) < logistic(logit)).astype(int),
        }
    )


if __name__ == "__main__":
    loans().write_csv(Path(__file__).with_name("loans.csv"))

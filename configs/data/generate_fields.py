"""Writes credit.csv and patients.csv: SYNTHETIC rows. No row describes a real person."""

from pathlib import Path

import numpy as np
import polars as pl


def logistic(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))


def credit(rows: int = 6_000, seed: int = 3) -> pl.DataFrame:
    """Applications for car loans. The lender has no race on file, only its probabilities.

    The model penalises part-time work, which is common among women here, and no cause of default.
    """
    random = np.random.default_rng(seed)
    chances = random.dirichlet([0.12, 0.12, 0.4], rows).round(2)
    chances[:, 2] = (1 - chances[:, :2].sum(axis=1)).round(2).clip(0)
    race = (random.random((rows, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    is_woman = random.random(rows) < 0.46
    income = random.lognormal(np.array([3.74, 3.86, 3.9])[race] - 0.04 * is_woman, 0.35).round()
    debt_ratio = random.beta(2.5, 5, rows).round(2)
    is_part_time = random.random(rows) < np.where(is_woman, 0.4, 0.1)
    logit = 0.4 + 0.05 * income - 6 * debt_ratio
    return pl.DataFrame(
        {
            "sex": np.where(is_woman, "Female", "Male"),
            "age": random.integers(19, 80, rows),
            **dict(zip(("p_black", "p_hispanic", "p_white"), chances.T, strict=True)),
            "income": income.astype(int),
            "debt_ratio": debt_ratio,
            "score": logistic(logit - 0.9 * is_part_time + random.normal(0, 0.5, rows)).round(3),
        }
    )


def patients(rows: int = 15_000, seed: int = 1) -> pl.DataFrame:
    """Discharges, with a model's risk of readmission, which is too low for the oldest."""
    random = np.random.default_rng(seed)
    age = random.integers(30, 95, rows)
    logit = random.normal(-3.2 + 0.008 * (age - 60), 1.0)
    return pl.DataFrame(
        {
            "sex": random.choice(["Female", "Male"], rows),
            "age": age,
            "risk": logistic(logit).round(4),
            "readmitted": (random.random(rows) < logistic(logit + 0.6 * (age >= 80))).astype(int),
        }
    )


if __name__ == "__main__":
    credit().write_csv(Path(__file__).with_name("credit.csv"))
    patients().write_csv(Path(__file__).with_name("patients.csv"))

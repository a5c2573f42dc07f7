"""Writes the three tables of nightly.yaml: SYNTHETIC card payments. No row describes a person.

A model flags payments as fraud, and treats all customers alike. Payments are stored by their
age in days, and the config's query turns that into a date, so the example is always up to date.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

DAYS, A_DAY, CUSTOMERS = 130, 50, 1_000
DAYS_TO_DISPUTE = 60


def write(folder: Path, seed: int = 3) -> None:
    random = np.random.default_rng(seed)
    rows = DAYS * A_DAY
    is_fraud = random.random(rows) < 0.15
    payments = pl.DataFrame(
        {
            "payment_id": np.arange(1, rows + 1),
            "customer_id": random.integers(1, CUSTOMERS + 1, rows),
            "days_ago": np.repeat(np.arange(DAYS, 0, -1), A_DAY),
            "risk": (100 * random.beta(np.where(is_fraud, 5, 2), 4)).astype(int),
            "delay": random.integers(1, DAYS_TO_DISPUTE, rows),
        }
    )
    disputed = payments.filter(is_fraud).filter(pl.col("delay") < pl.col("days_ago"))
    disputed.select("payment_id").write_csv(folder / "chargebacks.csv")
    sexes = random.choice(["Female", "Male"], CUSTOMERS)
    customers = pl.DataFrame({"customer_id": np.arange(1, CUSTOMERS + 1), "sex": sexes})
    customers.write_csv(folder / "customers.csv")
    (folder / "payments.sqlite").unlink(missing_ok=True)
    with closing(sqlite3.connect(folder / "payments.sqlite")) as database, database:
        columns = "payment_id INTEGER PRIMARY KEY, customer_id INT, days_ago INT, risk INT"
        database.execute(f"CREATE TABLE payments ({columns})")
        database.executemany(
            "INSERT INTO payments VALUES (?, ?, ?, ?)", payments.drop("delay").rows()
        )


if __name__ == "__main__":
    write(Path(__file__).parent)

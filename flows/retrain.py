"""Fit a pipeline on SYNTHETIC loans, gate it against the champion, and promote it if it passes.

python flows/retrain.py    # needs the `models` extra
"""

from collections.abc import Sequence
from pathlib import Path

import joblib
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairpipe import audit_flow, tasks

# isort: split
# Imported after fairpipe, Prefect sends no usage data.
from prefect import flow

HOME = Path(__file__).resolve().parents[1]
LOANS, GATE = HOME / "configs/data/loans.csv", HOME / "flows/retrain.yaml"
WORK = HOME / "audits/.retrain"
FIRST, SOUND = ("debt_ratio",), ("income", "debt_ratio", "years_employed")


def train(loans: pl.DataFrame, features: Sequence[str], label: str) -> Pipeline:
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")), remainder=OneHotEncoder()
    )
    pipeline = make_pipeline(columns, LogisticRegression())
    return pipeline.fit(loans.select(features).to_pandas(), loans[label])


def promote(model: Pipeline) -> None:
    """Put your model registry's call here."""
    joblib.dump(model, WORK / "next.joblib")
    (WORK / "next.joblib").replace(WORK / "champion.joblib")


@flow(name="fairpipe-retrain")
def retrain(features: Sequence[str] = SOUND, label: str = "repaid") -> str:
    # `approved` stands for past decisions, which held part-time work against an applicant.
    loans = pl.read_csv(LOANS).with_columns(approved=(pl.col("score") >= 0.5).cast(pl.Int8))
    known, holdout, champion = loans[0::2], WORK / "holdout.parquet", WORK / "champion.joblib"
    WORK.mkdir(parents=True, exist_ok=True)
    loans[1::2].write_parquet(holdout)
    if not champion.exists():
        promote(train(known, FIRST, "repaid"))

    challenger = train(known, features, label)
    # An audit that cannot finish raises, so nothing is promoted without a verdict.
    result = audit_flow(
        GATE,
        source=holdout,
        models={"challenger": challenger, "champion": champion},
        tags={"trained_on": label},
    )
    if not result.passed:
        return "blocked"
    if not result.tables["decision_changes"].filter(world="champion")["changed"].sum():
        return "unchanged"
    promote(challenger)
    return "promoted"


if __name__ == "__main__":
    with tasks.connected():
        print("Trained on repayment:", retrain())
        print("Trained on past approvals:", retrain([*SOUND, "part_time", "sex"], "approved"))
        print("Trained on repayment again:", retrain())

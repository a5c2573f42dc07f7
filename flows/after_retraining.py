"""Train a model on SYNTHETIC loans, audit it against the one in service, then promote or block it.

python flows/after_retraining.py              # the gate is a subflow
python flows/after_retraining.py --by-event   # `fairpipe serve flows/gate.yaml` is the gate
"""

import json
import sys
from pathlib import Path
from uuid import uuid4

import polars as pl
import torch

from fairpipe import audit_flow, tasks

# isort: split
# Imported after fairpipe, Prefect sends no usage data.
from prefect import flow, task

HOME = Path(__file__).resolve().parents[1]
LOANS, GATE = HOME / "configs/data/loans.csv", HOME / "flows/gate.yaml"
WORK = HOME / "audits/.retraining"
SOUND = ["income", "debt_ratio", "years_employed"]


@task
def train(features: list[str], label: str) -> Path:
    """Fit a logistic regression on half of the loans, and score the other half."""
    # `approved` stands for past decisions, which held part-time work against an applicant.
    loans = pl.read_csv(LOANS).with_columns(approved=(pl.col("score") >= 0.5).cast(pl.Int8))
    x = loans.select((pl.col(features) - pl.col(features).mean()) / pl.col(features).std())
    inputs = x.with_columns(intercept=1.0).to_torch(dtype=pl.Float64)
    weights = torch.zeros(inputs.shape[1], dtype=torch.float64)
    known, targets = inputs[0::2], loans[label].to_torch()[0::2]
    for _ in range(500):
        weights -= known.T @ (torch.sigmoid(known @ weights) - targets) / len(known)

    scores = torch.sigmoid(inputs[1::2] @ weights).numpy()
    predictions = WORK / "candidates" / f"{uuid4().hex[:12]}.parquet"
    predictions.parent.mkdir(parents=True, exist_ok=True)
    loans[1::2].with_columns(score=scores).write_parquet(predictions)
    model = dict(zip([*features, "intercept"], weights.tolist(), strict=True))
    predictions.with_suffix(".json").write_text(json.dumps(model))
    return predictions


@task
def promote(predictions: Path) -> None:
    """Put your model registry's call here."""
    predictions.with_suffix(".json").replace(WORK / "in_service.json")


@flow(name="fairpipe-after-retraining")
def after_retraining(
    features: list[str] = SOUND, label: str = "repaid", by_event: bool = False
) -> str:
    predictions = train(features, label)
    # Either way an audit that cannot finish raises, so nothing is promoted without a verdict.
    if by_event:
        passed = tasks.ask_gate(GATE, predictions)
    else:
        passed = audit_flow(GATE, source=predictions).passed
    if not passed:
        return "blocked"
    promote(predictions)
    return "promoted"


if __name__ == "__main__":
    served = "--by-event" in sys.argv
    with tasks.connected():
        imitation = after_retraining([*SOUND, "part_time"], "approved", by_event=served)
        sound = after_retraining(by_event=served)
    print(f"Trained on past approvals: {imitation}\nTrained on repayment: {sound}")

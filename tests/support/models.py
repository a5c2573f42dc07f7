"""People, models fitted on them, and a gate that takes such models."""

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.support.audits import settings

_random = np.random.default_rng(5)
PEOPLE = pl.DataFrame(
    {
        "sex": _random.choice(["F", "M"], 240),
        "income": _random.normal(50, 15, 240),
        "debt": _random.uniform(0, 1, 240),
        "luck": _random.normal(0, 6, 240),
    }
).with_columns(
    y=(
        pl.col("income") - 30 * pl.col("debt") + 10 * (pl.col("sex") == "M") + pl.col("luck") > 40
    ).cast(int)
)
INPUTS, LABELS = PEOPLE.select("sex", "income", "debt").to_pandas(), PEOPLE["y"].to_numpy()
NUMBERS = ["income", "debt"]


def pipeline(last=None, labels=LABELS, numbers=None):
    columns = make_column_transformer(
        (OneHotEncoder(), ["sex"]), (numbers or StandardScaler(), NUMBERS)
    )
    return make_pipeline(columns, LogisticRegression() if last is None else last).fit(
        INPUTS, labels
    )


def gate(*formulas, **keys):
    """The model `new` decides, and is not in the config."""
    own = {"columns": {"label": "y"}, "threshold": 0.5, "prepare": [{"predict": "new"}]}
    return settings(*formulas, **own | keys)


def values(result):
    return [verdict.value for verdict in result.verdicts]

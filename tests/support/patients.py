"""Synthetic patients, whose risks are miscalibrated in a known way."""

import numpy as np
import polars as pl
from scipy.special import expit

import fairpipe


def patients(size=4000, seed=0, *, centre=-2.0):
    random = np.random.default_rng(seed)
    log_odds = random.normal(centre, 1, size)
    group = random.choice(["a", "b"], size)
    true = expit(np.where(group == "a", log_odds, 0.7 * log_odds - 0.3))
    return pl.DataFrame(
        {
            "g": group,
            "risk": expit(log_odds),
            "y": (random.random(size) < true).astype(int),
            "w": random.integers(1, 4, size),
        }
    )


def config(*checks, **keys):
    checks = [each if isinstance(each, dict) else {"formula": each} for each in checks]
    return {
        "name": "test",
        "columns": {"label": "y", "score": "risk"} | keys.pop("columns", {}),
        "threshold": 0.2,
        "checks": [{"name": f"c{place}"} | each for place, each in enumerate(checks)],
        **keys,
    }


def audit(rows, *checks, **keys):
    return fairpipe.check(config(*checks, **keys), rows)

"""Synthetic applicants, in groups that differ in income and in how they are treated."""

import numpy as np
import polars as pl
from scipy.special import expit

import fairpipe

GROUPS = ["a", "b", "w"]
PROBABILITIES = {"race": {name: f"p_{name}" for name in GROUPS}}


def applicants(size=3000, seed=0):
    """Given the group, the probabilities tell nothing of the decision but through income."""
    random = np.random.default_rng(seed)
    chances = random.dirichlet([0.4, 0.3, 0.6], size)
    group = (random.random(size)[:, None] > chances.cumsum(1)[:, :2]).sum(1)
    income, region = random.normal(0.3 * group, 1), random.choice(["n", "s", "e"], size)
    line = income + 0.5 * (region == "n") + np.array([-0.6, 0.2, 0])[group]
    columns = {
        "g": np.array(GROUPS)[group],
        "income": income,
        "region": region,
        "p": (random.random(size) < expit(line)).astype(int),
        "y": (random.random(size) < expit(income)).astype(int),
        "rate": line + random.normal(0, 1 + group),
        "w": random.integers(1, 4, size),
        "branch": random.integers(0, 40, size),
    }
    return pl.DataFrame(columns | dict(zip(PROBABILITIES["race"].values(), chances.T, strict=True)))


def config(*checks, **keys):
    checks = [each if isinstance(each, dict) else {"formula": each} for each in checks]
    return {
        "name": "test",
        "columns": {"label": "y", "prediction": "p"} | keys.pop("columns", {}),
        "checks": [{"name": f"c{place}"} | each for place, each in enumerate(checks)],
        **keys,
    }


def audit(rows, *checks, **keys):
    return fairpipe.check(config(*checks, **keys), rows)


def verdict(rows, check, **keys):
    return audit(rows, check, **keys).verdicts[0]


def repeated(rows):
    return rows[np.repeat(np.arange(rows.height), rows["w"])]


def mentions(run, text):
    return [p.name for p in run.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]

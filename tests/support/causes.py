"""SYNTHETIC applicants with a harm that a test chooses, and a plain Kitagawa split."""

from datetime import date
from itertools import permutations

import numpy as np
import polars as pl

import fairpipe

GAP = {"name": "alike", "parity": "positive_rate", "by": "sex", "max_gap": 0}
BASELINE = {"time": "day", "window": "10d", "baseline": {"from": "2026-01-01", "to": "2026-01-11"}}
AS_OF = "2026-01-21"
WOMAN = pl.col("sex") == "F"
PHONED = WOMAN & (pl.col("channel") == "phone")


def applicants(harmed=False, harm=0.4, *, size=8000, seed=0):
    """Twenty days of them. Those who are `harmed` lose `harm` of their chance."""
    random = np.random.default_rng(seed)
    rows = pl.DataFrame(
        {
            "id": range(size),
            "day": np.datetime64(date(2026, 1, 1)) + np.arange(size) * 20 // size,
            "sex": random.choice(["F", "M"], size),
            "channel": random.choice(["web", "branch", "phone", "broker"], size),
            "region": random.choice(["N", "E", "S"], size),
            "income": random.uniform(0, 100, size),
            "w": random.integers(1, 4, size),
            "y": random.integers(0, 2, size),
            "luck": random.random(size),
        }
    )
    return rows.with_columns(p=pl.col("luck") < 0.6 - pl.when(harmed).then(harm).otherwise(0))


def settings(*features, **keys):
    base = {"name": "loans", "columns": {"prediction": "p", "label": "y"}, "checks": [GAP]}
    return base | {"features": [*features]} | keys


def audit(rows, *features, **keys):
    return fairpipe.check(settings(*features, **keys), rows, as_of=AS_OF)


def table(result, name):
    return result.verdicts[0].tables[name]


def shapley(rows, features, top, bottom):
    """Over all orders of the features, from each row's part of the numerator and denominator."""
    rows = rows.with_columns(top=top.cast(float), bottom=bottom.cast(float), all=0)
    rows = rows.filter(pl.col("bottom") > 0)
    rates = rows.group_by("sex").agg(rate=pl.sum("top") / pl.sum("bottom")).sort("rate")

    def strata(sex, by):
        own = rows.filter(sex=sex)
        sums = own.group_by("all", *by).agg(pl.sum("top", "bottom")).rows()
        return {(*key,): (b / own["bottom"].sum(), t / b) for *key, t, b in sums}

    def mix(by):
        low, high = (strata(sex, by) for sex in rates["sex"])
        parts = ((low.get(k) or (0, high[k][1]), high.get(k) or (0, low[k][1])) for k in low | high)
        return sum((w1 - w0) * (r1 + r0) / 2 for (w0, r0), (w1, r1) in parts)

    orders, found = [*permutations(features)], dict.fromkeys(features, 0.0)
    for order in orders:
        for place, name in enumerate(order):
            found[name] += (mix(order[: place + 1]) - mix(order[:place])) / len(orders)
    return found | {None: rates["rate"][1] - rates["rate"][0] - mix(features)}

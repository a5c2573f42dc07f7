"""Simulated incidents with a known cause, and how often `features` name it first.

`python -m benchmarks.incidents [--trials N]`. All rows are SYNTHETIC.
"""

import argparse
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

import fairpipe
from benchmarks.harness import report

FIRST_DAY, DAYS, A_DAY = date(2026, 1, 1), 28, 1500
CONFIG = {
    "name": "incident",
    "columns": {"prediction": "approved"},
    "time": "day",
    "window": "14d",
    "baseline": {"from": "2026-01-01", "to": "2026-01-15"},
    "features": ["channel", "region", "product", "version", "income", "tenure"],
    # Every feed fails it, so that none escapes being explained.
    "checks": [{"name": "alike", "parity": "demographic_parity", "by": "sex", "max_gap": 0}],
}


class Incident(NamedTuple):
    cause: tuple[str, str | None]
    """The largest part of the change since the baseline."""
    words: str
    """What the first sentence must say."""


INCIDENTS = {
    "income goes null by phone": Incident(("missing_values", "income"), "income is now missing"),
    "a new region": Incident(("new_values", "region"), "new value of region ('Overseas')"),
    "a new model version": Incident(("new_values", "version"), "new value of version ('v2')"),
    "a new model, not logged": Incident(("model", None), "the model changed"),
    "the applicants change": Incident(("people", "income"), "people changed, most in income"),
}


def feed(incident: str, seed: int) -> tuple[pl.DataFrame, date]:
    """A fair lender's rows, and the day of the last fortnight on which the incident begins."""
    random, size = np.random.default_rng([seed, *incident.encode()]), DAYS * A_DAY
    day, began, force = np.arange(size) // A_DAY, random.integers(16, 24), random.uniform(0.7, 1.3)
    is_woman, is_on = random.random(size) < 0.5, day >= began
    by_phone = random.random(size) < np.where(is_woman, 0.35, 0.15)
    channel = np.where(by_phone, "phone", random.choice(["web", "branch", "broker"], size))
    region = random.choice(["North", "East", "South", "West"], size)
    product, version = random.choice(["card", "loan", "car"], size), np.full(size, "v1")
    wealth, tenure = random.normal(size=size), random.exponential(6, size).round()
    is_missing, shift = random.random(size) < 0.01, np.zeros(size)
    match incident:
        case "income goes null by phone":
            is_missing |= is_on & by_phone
        case "a new region":
            is_new = is_on & (random.random(size) < force * np.where(is_woman, 0.3, 0.08))
            region, shift = np.where(is_new, "Overseas", region), -2.5 * is_new
        case "a new model version":
            is_new = is_on & (random.random(size) < random.uniform(0.6, 1.2))
            version, shift = np.where(is_new, "v2", version), -0.7 * force * (is_new & is_woman)
        case "a new model, not logged":
            shift = -0.6 * force * (is_on & is_woman)
        case "the applicants change":
            wealth -= 0.5 * force * (is_on & is_woman)
        case "a gap that is the same everywhere":
            wealth, tenure, is_missing = 0.1 * wealth, tenure.clip(5, 7), np.zeros(size, bool)
            shift = -0.4 * is_woman
    logit = 1.2 * np.where(is_missing, -2.5, wealth) + 0.08 * tenure - 0.3 * (product == "car")
    rows = pl.DataFrame(
        {
            "day": np.datetime64(FIRST_DAY) + day,
            "sex": np.where(is_woman, "F", "M"),
            "channel": channel,
            "region": region,
            "product": product,
            "version": version,
            "income": np.where(is_missing, np.nan, (40_000 * np.exp(wealth / 2)).round()),
            "tenure": tenure,
            "approved": logit + shift + random.logistic(size=size) > 0,
        }
    )
    return rows, FIRST_DAY + timedelta(int(began))


def explanation(rows: pl.DataFrame) -> fairpipe.Verdict:
    return fairpipe.check(CONFIG, rows, as_of=str(FIRST_DAY + timedelta(DAYS))).verdicts[0]


def is_named_first(verdict: fairpipe.Verdict, incident: Incident) -> bool:
    first = verdict.tables["change"].row(1)[:2]
    return first == incident.cause and incident.words in verdict.why.split(". ")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    seeds = range(parser.parse_args().trials)
    for name, incident in INCIDENTS.items():
        named = dated = 0
        for rows, began in (feed(name, seed) for seed in seeds):
            verdict = explanation(rows)
            onset = verdict.tables["days"].filter("is_since_onset")["day"].min()
            named += is_named_first(verdict, incident)
            dated += onset is not None and abs((onset - began).days) <= 1
        detail = f"its day is found, within one, in {dated} of {len(seeds)}"
        share = 100 * named / len(seeds)
        report(f"Named first: {name}", share, at_least=90, unit="%", detail=detail)
    for name in ("a fair feed", "a gap that is the same everywhere"):
        tables = [explanation(feed(name, seed)[0]).tables for seed in seeds]
        share = 100 * np.mean([len(each.get("segments", ())) > 0 for each in tables])
        dated = sum(each["days"]["is_since_onset"].any() for each in tables if "days" in each)
        detail = f"a day is named in {dated} of {len(seeds)}"
        report(f"Given a segment: {name}", share, at_most=5, unit="%", detail=detail)


if __name__ == "__main__":
    main()

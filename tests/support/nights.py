"""SYNTHETIC daily decisions, and short ways to audit and publish them."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

import fairpipe

FIRST = date(2026, 1, 1)


def day(number):
    return FIRST + timedelta(days=number)


def night(number):
    """The as-of time of the run that first sees this day whole."""
    return datetime.combine(day(number + 1), datetime.min.time()) + timedelta(hours=2)


def decisions(number, rows=200, rates=(0.5, 0.5), base_rate=0.4):
    random = np.random.default_rng(number)
    is_b = random.random(rows) < 0.5
    return pl.DataFrame(
        {
            "id": np.arange(rows) + number * 10_000,
            "at": [day(number)] * rows,
            "g": np.where(is_b, "b", "a"),
            "p": (random.random(rows) < np.where(is_b, rates[1], rates[0])).astype(int),
            "y": (random.random(rows) < base_rate).astype(int),
        }
    )


def days(numbers, **options):
    return pl.concat(decisions(number, **options) for number in numbers)


def config(*formulas, **keys):
    checks = [
        {"name": f"c{n}", **(each if isinstance(each, dict) else {"formula": each})}
        for n, each in enumerate(formulas or ["count(true) > 0"])
    ]
    columns = {"prediction": "p", "label": "y"}
    return {"name": "n", "columns": columns, "groups": ["g"], "checks": checks} | keys


def audit(settings, as_of=None, **options):
    return fairpipe.check(settings, as_of=as_of, **options)


def run(settings, as_of, **options):
    result = audit(settings, as_of, **options)
    fairpipe.publish(result)
    return result


def statuses(result):
    return {verdict.check: verdict.status for verdict in result.verdicts}


def warned(result, text):
    return [warning for warning in result.warnings if text in warning]

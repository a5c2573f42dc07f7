"""Small audits, written in a line or two."""

import polars as pl

import fairpipe

ROLES = {"label": "y", "prediction": "p"}


def settings(*formulas, **keys):
    checks = [{"name": f"c{place}", "formula": text} for place, text in enumerate(formulas)]
    return {"name": "test", "columns": ROLES, "checks": checks, **keys}


def audit(table, *formulas, **keys):
    return fairpipe.check(settings(*formulas, **keys), pl.DataFrame(table))


def statuses(result):
    return [verdict.status for verdict in result.verdicts]

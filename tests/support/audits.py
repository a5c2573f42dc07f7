"""Small audits, written in a line or two."""

import math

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


def validate(config):
    """Raise ConfigError unless the config is valid. It needs no data, and no server."""
    fairpipe.tasks.plan.fn(config)


def innermost(result):
    """The evidence on each innermost part of the formulas; no limit is an infinite one."""
    parts = result.evidence_frame.filter(kind="formula")
    is_parent = pl.concat_str("path", pl.lit(".1")).is_in(parts["path"].implode())
    limits = pl.col("low").fill_null(-math.inf), pl.col("high").fill_null(math.inf)
    return parts.filter(~is_parent).with_columns(limits)


def span(result):
    """The limits that the last test was judged on."""
    return innermost(result)["low", "high"].row(-1)

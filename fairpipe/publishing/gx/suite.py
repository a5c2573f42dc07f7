"""The stock expectations of a result, and the table that they are run on."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.checks.verdict import Verdict
from fairpipe.publishing.gx.limits import Limit, limits_of

TABLE = "expectations.arrow"
SCHEMA = pl.Schema(
    {
        "expectation": pl.Int64(),
        "check": pl.String(),
        "measured": pl.String(),
        "statistic": pl.String(),
        "world": pl.String(),
        "group": pl.String(),
        "value": pl.Float64(),
        "sign": pl.String(),
        "bound": pl.Float64(),
    }
)
SHOWN_SINGLY = 20
"""Values of one term and bound that get an expectation each. The others share one."""


@dataclass(frozen=True)
class Suites:
    table: pl.DataFrame
    gating: list[Any]
    """They all succeed exactly when the audit passed."""
    advisory: list[Any]
    """Of the checks whose outcome cannot fail the audit."""


def suites_of(result: Result) -> Suites:
    from great_expectations.expectations.core import expect_table_row_count_to_equal as counting

    rows: list[dict[str, Any]] = []
    gating, advisory = list[Any](), list[Any]()
    gates = {*result.plan.config.fail_on, "pass"}
    for verdict in result.verdicts:
        is_gating = verdict.severity == "error" and verdict.status in gates and not verdict.waived
        for pool in _pools(limits_of(verdict)):
            number = len(gating) + len(advisory) + 1
            rows += [{"expectation": number, "check": verdict.check, **vars(each)} for each in pool]
            expectation = _expectation(number, verdict, pool, is_gating)
            (gating if is_gating else advisory).append(expectation)
    # An empty suite succeeds on any table, and a minimum does on one that has lost rows.
    whole = counting.ExpectTableRowCountToEqual(
        value=len(rows), description=f"The table of values is whole: it has {len(rows):,} rows."
    )
    return Suites(pl.DataFrame(rows, SCHEMA), [*gating, whole], advisory)


def values_of(verdict: Verdict) -> pl.DataFrame:
    """The verdict's rows of the table, without the numbers of their expectations."""
    rows = [vars(each) for pool in _pools(limits_of(verdict)) for each in pool]
    return pl.DataFrame(rows, SCHEMA).drop("expectation", "check")


def _pools(limits: Sequence[Limit]) -> Iterator[list[Limit]]:
    """An expectation takes milliseconds, and a check may have a hundred thousand values."""
    alike: dict[object, list[Limit]] = {}
    for limit in limits:
        alike.setdefault((limit.measured, limit.statistic, limit.sign, limit.bound), []).append(
            limit
        )
    for members in alike.values():
        if len(members) > SHOWN_SINGLY:
            members.sort(key=_worst_first)
        yield from ([limit] for limit in members[:SHOWN_SINGLY])
        # A minimum skips nulls, so they are pooled apart.
        for is_defined in (True, False):
            if pool := [m for m in members[SHOWN_SINGLY:] if (m.value is not None) == is_defined]:
                yield pool


def _worst_first(limit: Limit) -> tuple[bool, bool, float]:
    direction = 1 if limit.sign.startswith(">") else -1
    return limit.holds, limit.value is None, direction * (limit.value or 0.0)


def _expectation(number: int, verdict: Verdict, pool: Sequence[Limit], is_gating: bool) -> Any:
    from great_expectations.expectations.core import expect_column_max_to_be_between as most
    from great_expectations.expectations.core import expect_column_min_to_be_between as least
    from great_expectations.expectations.row_conditions import Column

    limit = pool[0]
    group = limit.group if len(pool) == 1 else f"the worst of {len(pool):,} more"
    world = limit.world if all(each.world == limit.world for each in pool) else ""
    meta: dict[str, Any] = {"expectation": number, "check": verdict.check}
    meta |= {"measured": limit.measured, "statistic": limit.statistic}
    meta |= {"waiver": verdict.waiver} if verdict.waiver else {}
    if limit.measured == "verdict":
        meta["status"] = verdict.status
        text = f"{verdict.check} must pass (1), and is {verdict.status}: {verdict.message}"
    else:
        meta |= {"world": world, "group": group}
        subject = "" if limit.measured == "value" else f"the {limit.measured} of "
        place = "; ".join(filter(None, (world, group)))
        text = (
            f"{verdict.check}: {subject}{limit.statistic}{f' [{place}]' if place else ''} "
            f"must be {limit.sign} {limit.bound:.15g}"
        )
    shared: dict[str, Any] = {
        # Min and Max fail on a null or on no row, where expectations on each value would succeed.
        "column": "value",
        "row_condition": Column("expectation") == number,
        "severity": "critical" if is_gating else "warning",
        "description": as_text(text),
        "meta": meta,
    }
    is_strict = "=" not in limit.sign
    if limit.sign.startswith(">"):
        return least.ExpectColumnMinToBeBetween(
            min_value=limit.bound, strict_min=is_strict, **shared
        )
    return most.ExpectColumnMaxToBeBetween(max_value=limit.bound, strict_max=is_strict, **shared)


def as_text(text: str) -> str:
    """Data Docs put a description into the page as it is, after filling in any `$name`."""
    return html.escape(text, quote=False).replace("$", "&#36;")

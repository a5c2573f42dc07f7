"""Where a result differs from what the naive evaluator finds."""

import re
from collections import Counter
from contextlib import suppress

import pytest

from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse, parse_row
from tests.support import naive

STATUSES = {True: "pass", False: "fail", None: "no_data"}


def same(found, expected):
    """A ratio of counts must be the nearest float; what is float64 anyway may be near."""
    if isinstance(expected, float):
        return found == pytest.approx(expected, rel=1e-9, abs=1e-12)
    return found == (None if expected is None else float(expected))


def is_set_aside(verdict, status):
    """A pass that proves nothing becomes no_data; tests/checks holds when."""
    reasons = "reaches the threshold|one of the two models|no longer has usable|none of its cases"
    return (status, verdict.status) == ("pass", "no_data") and re.search(reasons, verdict.message)


def group_of(world, statistic):
    for column, key in zip(statistic["by"], statistic["key"], strict=True):
        literal = (
            key if key in ("true", "false") or re.fullmatch(r"-?\d+", key or "") else repr(key)
        )
        world = world.where(parse_row(f"{column} == {literal}" if key else f"{column} is missing"))
    return world


def wrong_verdicts(result, night):
    verdicts = {verdict.check: verdict for verdict in result.verdicts}
    for check in night.config["checks"]:
        verdict = verdicts[check["name"]]
        if "monitor" in check:
            continue
        formula = parse(verdict.formula)
        world = night.world_of(formula, check.get("window"))
        with suppress(naive.TooCloseError):
            status = STATUSES[naive.status(formula, world) if world.rows else None]
            value = naive.reported_value(formula, world) if world.rows else None
            # An interval holds the value, so `confidence` can only leave a verdict open.
            allowed = {status, "inconclusive", "no_data"} if verdict.confidence else {status}
            has_value = not any(isinstance(node, s.Reference) for node in s.walk(formula))
            if is_set_aside(verdict, status):
                continue
            if verdict.status not in allowed or (has_value and not same(verdict.value, value)):
                yield check, (verdict.status, verdict.value, verdict.message), (status, value)


def wrong_statistics(result, night):
    worlds = {}
    for row in result.statistics:
        if row["world"] == "":
            term = s.Statistic(row["statistic"], row["class"] and s.Literal(row["class"]))
            if (place := (night.waits(term), *row["by"], *row["key"])) not in worlds:
                worlds[place] = group_of(night.world(waits=place[0]), row)
            if not same(row["value"], expected := naive.value(term, worlds[place])):
                yield row, expected


def wrong_hiring(result, night):
    """The table by race, in which sampling weights play no part."""
    world, hiring = night.world(), night.config["hiring"]
    people, selected = Counter(), Counter()
    for row in world.keeping(lambda row: row["predicted"] is not None).rows:
        race = None if row[hiring["race"]] in hiring.get("unknown", []) else row[hiring["race"]]
        count = world.weight(row) if night.config.get("weights") == "counts" else 1
        people[race] += count
        selected[race] += count * row["predicted"]
    table = [row for row in result.tables["hiring"].to_dicts() if row["by"] == [hiring["race"]]]
    table = [row for row in table if not row.get("job")]
    found = {row["key"][0]: (row["rows"], row["selected"]) for row in table if row["rows"]}
    if found != (expected := {race: (people[race], selected[race]) for race in +people}):
        yield "hiring", found, expected

"""Random audits against the naive evaluator: nested formulas, and features in combination."""

import os
from contextlib import suppress

import pytest

import fairpipe
from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse, parse_row
from fairpipe.statel.printer import to_text
from tests.support import naive
from tests.support.random_audits import replay
from tests.support.random_audits.audit import RandomAudit
from tests.support.random_audits.features import draw

# Raise it for a longer search.
SEEDS = int(os.environ.get("FAIRPIPE_TEST_SEEDS", "12"))
STATUSES = {True: "pass", False: "fail", None: "no_data"}


def same(found, expected):
    """A ratio of counts must be the nearest float; what is float64 anyway may be near."""
    if isinstance(expected, float):
        return found == pytest.approx(expected, rel=1e-9, abs=1e-12)
    return found == (None if expected is None else float(expected))


def group_of(world, statistic):
    for column, key in zip(statistic["by"], statistic["key"], strict=True):
        literal = repr(key) if column == "g" else key
        world = world.where(parse_row(f"{column} == {literal}" if key else f"{column} is missing"))
    return world


def disagreements(seed, formulas=15):
    audit, expected = RandomAudit(seed), {}
    while len(expected) < formulas:
        formula = audit.formula()
        with suppress(naive.TooCloseError):
            status = STATUSES[naive.status(formula, audit.world)]
            expected[formula] = status, naive.reported_value(formula, audit.world)
    verdicts = audit.run(expected).verdicts
    for verdict, (formula, (status, value)) in zip(verdicts, expected.items(), strict=True):
        has_value = not any(isinstance(node, s.Reference) for node in s.walk(formula))
        if verdict.status != status or (has_value and not same(verdict.value, value)):
            yield to_text(formula), (verdict.status, verdict.value), (status, value)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_verdicts_and_values_agree_with_the_naive_evaluator(seed):
    assert list(disagreements(seed)) == []


@pytest.mark.parametrize("seed", [0, 1, 3, 5])
def test_reported_statistics_agree_with_the_naive_evaluator(seed):
    audit = RandomAudit(seed)
    audit.config["groups"] = [["h", "flag"]]
    statistics = audit.run([parse("after some: true")]).statistics
    assert {row["world"] for row in statistics} == {"", "some"}
    for row in statistics:
        world = group_of(audit.world.after(row["world"] or "self"), row)
        term = s.Statistic(row["statistic"], row["class"] and s.Literal(row["class"]))
        assert same(row["value"], naive.value(term, world)), row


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


def disagreements_over_nights(audit):
    case, previous = audit.case(), None
    for as_of, files in zip(audit.nights, case["nights"], strict=True):
        night = audit.night(as_of, previous)
        if not night.world().rows:
            with pytest.raises(fairpipe.InputError):
                replay.check(case["config"], files)
            continue
        result = replay.check(case["config"], files)
        if result.rows != len(night.world().rows):
            yield as_of, "rows", result.rows, len(night.world().rows)
        for wrong in (*wrong_verdicts(result, night), *wrong_statistics(result, night)):
            yield as_of, *wrong
        if "previous" in audit.features and as_of != audit.nights[-1]:
            fairpipe.publish(result)
            previous = audit.night(as_of) if result.passed else previous


@pytest.mark.parametrize("seed", range(SEEDS))
def test_features_in_combination_agree_with_the_naive_evaluator(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    audit = draw(seed, only_naive=True)
    assert list(disagreements_over_nights(audit)) == [], audit.features

"""Random nested formulas on random worlds, against the naive evaluator."""

import os
from contextlib import suppress

import pytest

from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse, parse_row
from fairpipe.statel.printer import to_text
from tests.support import naive
from tests.support.random_audits import RandomAudit

# Raise it for a longer search.
SEEDS = int(os.environ.get("FAIRPIPE_TEST_SEEDS", "12"))
STATUSES = {True: "pass", False: "fail", None: "no_data"}


def same(found, expected):
    """A ratio of counts must be the nearest float; what is float64 anyway may be near."""
    if isinstance(expected, float):
        return found == pytest.approx(expected, rel=1e-9, abs=1e-12)
    return found == (None if expected is None else float(expected))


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
        world = audit.world.after(row["world"] or "self")
        for column, key in zip(row["by"], row["key"], strict=True):
            world = world.where(parse_row(f"{column} == {key}" if key else f"{column} is missing"))
        term = s.Statistic(row["statistic"], row["class"] and s.Literal(row["class"]))
        assert same(row["value"], naive.value(term, world)), row

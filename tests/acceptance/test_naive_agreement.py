"""Random audits against the naive evaluator: nested formulas, and features in combination."""

import os
from contextlib import suppress

import pytest

import fairpipe
from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse
from fairpipe.statel.printer import to_text
from tests.support import naive
from tests.support.naive_results import (
    STATUSES,
    group_of,
    is_set_aside,
    same,
    wrong_hiring,
    wrong_statistics,
    wrong_verdicts,
)
from tests.support.random_audits import replay
from tests.support.random_audits.audit import RandomAudit
from tests.support.random_audits.features import FEATURES, draw, features_of

# Raise it for a longer search.
SEEDS = int(os.environ.get("FAIRPIPE_TEST_SEEDS", "12"))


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
        if is_set_aside(verdict, status):
            continue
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


def disagreements_over_nights(audit):
    case, previous = audit.case(), None
    case["config"] = case["config"] | {"selective_labels": "accept"}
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
        if "hiring" in audit.features:
            yield from wrong_hiring(result, night)
        if "previous" in audit.features and as_of != audit.nights[-1]:
            fairpipe.publish(result)
            previous = audit.night(as_of) if result.passed else previous


def seeds_with_every_feature():
    features = {seed: features_of(seed, only_naive=True) for seed in range(200)}
    known = [name for name, (*_, is_naive, _) in FEATURES.items() if is_naive]
    firsts = {next(seed for seed in features if name in features[seed]) for name in known}
    return sorted({*range(SEEDS), *firsts})


@pytest.mark.parametrize("seed", seeds_with_every_feature())
def test_features_in_combination_agree_with_the_naive_evaluator(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    audit = draw(seed, only_naive=True)
    assert list(disagreements_over_nights(audit)) == [], audit.features

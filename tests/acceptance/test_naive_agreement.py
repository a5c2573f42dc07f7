"""Random nested formulas on random worlds, against the naive evaluator."""

from contextlib import suppress

import pytest

from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from tests.support import naive
from tests.support.random_audits import RandomAudit

STATUSES = {True: "pass", False: "fail", None: "no_data"}


def same(found, expected):
    """A ratio of counts must be the nearest float; what is float64 anyway may be near."""
    if isinstance(expected, float):
        return found == pytest.approx(expected, rel=1e-9, abs=1e-12)
    return found == (None if expected is None else float(expected))


def disagreements(seed, formulas=20):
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


@pytest.mark.parametrize("seed", range(18))
def test_verdicts_and_values_agree_with_the_naive_evaluator(seed):
    assert list(disagreements(seed)) == []

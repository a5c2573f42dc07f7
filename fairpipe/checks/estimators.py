"""Tests on groups that are known only as probabilities, which both estimates must settle alike."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fairpipe.base.wording import figure
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.tables import LazyTables, Recipe
from fairpipe.checks.verdict import Verdict
from fairpipe.metrics.fits import Fitted
from fairpipe.metrics.probabilities import ESTIMATORS
from fairpipe.metrics.samples import shown_alpha
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Bounds, Finding
from fairpipe.statel.ranges import allows, edges
from fairpipe.statel.structure import Structure


def agreed(
    structure: CubeStructure, test: s.Test, judge: Callable[[Structure], Finding]
) -> Finding:
    """It shows the less favourable estimate, and its bounds span both."""
    disparities = (node for node in s.walk(test) if isinstance(node, s.Disparity))
    if not any(structure.settings.is_guessed(each.by) for each in disparities):
        return judge(structure)
    both = {name: judge(replace(structure, estimator=name)) for name in ESTIMATORS}
    values = {name: each.measure.known for name, each in both.items() if each.measure}
    known = {name: value for name, value in values.items() if value is not None}
    if not known:
        return both[ESTIMATORS[0]]

    def slack(name: str) -> float:
        distance = min(abs(float(known[name] - edge)) for edge in edges(test.allowed))
        return distance if allows(test.allowed, known[name]) else -distance

    spans = [
        (each.bounds or Bounds(known[name], known[name])) if name in known else Bounds()
        for name, each in both.items()
    ]
    shown = min(known, key=slack)
    (other,) = set(ESTIMATORS) - {shown}
    measure = both[other].measure
    assert measure is not None
    side = partial(allows, test.allowed)
    said = (
        f"gives {figure(known[other], side)}"
        if other in known
        else f"gives none, as {measure.reason}"
    )
    note = f"that is the {shown} estimate from the probabilities, and the {other} one {said}"
    bounds = Bounds(min(each.low for each in spans), max(each.high for each in spans), note)
    status = both[shown].status
    if status != both[other].status:
        # An expected group without a value is lacking, whatever the others show.
        is_partial = any(
            each.measure and each.measure.partial is not None for each in both.values()
        )
        status = "no_data" if is_partial else "inconclusive"
    own = both[shown].measure
    if own is not None and other not in known:
        # With a reason, no waiver takes it for a finding.
        own = replace(own, reason=own.reason or "only one estimate has a value")
    return replace(both[shown], status=status, bounds=bounds, measure=own)


def with_fits(verdict: Verdict) -> Verdict:
    """With the table of each fit that it rests on."""
    assert verdict.finding is not None
    recipes: dict[str, dict[s.Term, Recipe]] = defaultdict(dict)
    for finding in verdict.finding.walk():
        fit = finding.measure and finding.measure.breakdown
        if isinstance(fit, Fitted) and fit.table is not None:
            recipes[fit.table_name][fit.term] = partial(fit.table, shown_alpha(verdict.confidence))
    tables = LazyTables({name: [*parts.values()] for name, parts in recipes.items()})
    return replace(verdict, tables=tables)

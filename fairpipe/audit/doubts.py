"""Warnings about checks that would pass whatever the model did."""

from collections.abc import Iterator
from fractions import Fraction

from fairpipe.base.notices import Notice, notice
from fairpipe.checks.planner import Planner
from fairpipe.config.usage import Usage
from fairpipe.cubes.fields import PREDICTED
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import agreement, edges
from fairpipe.statel.scope import Scope, scope_text


def doubts(usage: Usage, cubes: Cubes, planner: Planner) -> Iterator[Notice]:
    for test in (node for formula in usage.formulas for node in s.walk(formula)):
        if not isinstance(test, s.Test) or not _is_a_share(test.term):
            continue
        # `>= 0` is written on purpose, to see a value. `<= 10` is a percentage by mistake.
        is_beyond = any(not 0 <= edge <= 1 for edge in edges(test.allowed))
        if is_beyond and agreement(test.allowed, Fraction(0), Fraction(1)):
            yield notice("cannot_fail", test=to_text(test))
    for name, steps in usage.step_lists.items():
        if name in cubes.settings.transforms and not steps:
            yield notice("no_step", name=name)
    for scope in planner.reported:
        yield from (each.at(scope_text(scope)) for each in _about_decisions(cubes, scope))


def _is_a_share(term: s.Term) -> bool:
    if isinstance(term, s.Disparity):
        return term.kind == "ratio" or _is_a_share(term.term)
    return (metric := metric_of(term)) is not None and metric.range == (0, 1)


def _about_decisions(cubes: Cubes, scope: Scope) -> Iterator[Notice]:
    """One decision for everybody is alike across any groups."""
    roles = cubes.roles(scope)
    decisions = cubes.view(scope).cube.frame[PREDICTED.name].drop_nulls().unique()
    if roles.has_decisions and len(decisions) == 1:
        code = "all_reach_threshold" if decisions[0] == "true" else "none_reach_threshold"
        yield (
            notice("one_decision") if roles.prediction else notice(code, at=f"{roles.threshold:g}")
        )

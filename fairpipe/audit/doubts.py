"""Warnings about checks that would pass whatever the model did."""

from collections.abc import Iterator

from fairpipe.audit.deciders import identical_models
from fairpipe.base.notices import Notice, notice
from fairpipe.checks.planner import Planner
from fairpipe.config.usage import Usage
from fairpipe.cubes.fields import PREDICTED
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import Scope, scope_text


def doubts(usage: Usage, cubes: Cubes, planner: Planner) -> Iterator[Notice]:
    for name, steps in usage.step_lists.items():
        if name in cubes.settings.transforms and not steps:
            yield notice("no_step", name=name)
    yield from identical_models(cubes, planner)
    for scope in planner.reported:
        yield from (each.at(scope_text(scope)) for each in _about_decisions(cubes, scope))


def _about_decisions(cubes: Cubes, scope: Scope) -> Iterator[Notice]:
    """One decision for everybody is alike across any groups."""
    roles = cubes.roles(scope)
    decisions = cubes.view(scope).cube.frame[PREDICTED.name].drop_nulls().unique()
    if roles.has_decisions and len(decisions) == 1:
        code = "all_reach_threshold" if decisions[0] == "true" else "none_reach_threshold"
        yield (
            notice("one_decision") if roles.prediction else notice(code, at=f"{roles.threshold:g}")
        )

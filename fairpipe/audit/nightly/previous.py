"""The world `previous`. Its cubes are copied into this run, which so replays without that one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import View
from fairpipe.audit.nightly.past import Past
from fairpipe.audit.planning import routes
from fairpipe.audit.reading.aggregation import Reading
from fairpipe.data.counting import add_up
from fairpipe.data.cube import Need
from fairpipe.data.world import World
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, at_present, is_previous, scope_id

if TYPE_CHECKING:
    from fairpipe.audit.checks.base import Check
    from fairpipe.audit.results.verdict import Verdict


def recalled(
    needs: Mapping[Scope, Iterable[Need]], readings: Mapping[str, Reading], past: Past
) -> dict[str, Reading]:
    """A reading for each world of the previous run, with those of its cubes that it has."""
    found = {}
    for scope, of_world in needs.items():
        name, run = scope_id(at_present(scope)), past.previous
        now, then = readings[name], None if run is None else past.readings(run).get(name)
        if then is None or then.roles.task != now.roles.task:
            then = Reading(now.roles, {})
        cubes = {need.id: _like(now.cubes[need.id], need, then.cubes) for need in of_world}
        kept = {need: cube for need, cube in cubes.items() if cube is not None}
        run_id = None if run is None else run.run_id
        found[scope_id(scope)] = Reading(then.roles, kept, then.attacked, run=run_id)
    return found


def _like(cube: pl.DataFrame, need: Need, kept: Mapping[str, pl.DataFrame]) -> pl.DataFrame | None:
    """The same cube of another run. A finer one will do, unless cells were withheld from it."""
    rows = kept[Need().id]["n"].sum() if Need().id in kept else None
    complete = (each for each in kept.values() if each["n"].sum() == rows)
    for each in [kept[need.id]] if need.id in kept else complete:
        if {*cube.columns} <= {*each.columns}:
            return add_up(each, need.keys, cube.columns[len(need.keys) :])
    return None


def previous_run(model: Model) -> str | None:
    return next((reading.run for reading in model.readings.values() if reading.run), None)


def judge_with_previous(check: "Check", model: Model) -> "Verdict":
    """A check that cannot be settled for want of a previous run only warns.

    Were it to fail the run, no run would ever become the previous one.
    """
    run = previous_run(model)
    if run is not None:
        try:
            verdict = check.judge(_Recalling(model))
            return replace(verdict, message=f"{verdict.message}. The previous run is {run}")
        except _NotKeptError:
            pass
    why = "there is no earlier passing run yet"
    if run is not None:
        why = f"the previous run, {run}, lacks the counts that this check needs"
        if model.config.withhold_under is not None:
            # No later run may keep them either, and a mere warning would open the gate for good.
            why += " (`withhold_under` may drop them; a new check needs `severity: warn` once)"
            return check.judge(_Recalling(model, why))
    verdict = check.judge(_Recalling(model, why))
    if verdict.status != "no_data":
        return verdict
    # What is undefined on this run's own rows would be so with any previous run.
    alone = check.judge(_Unchanged(model.plan, model.readings, model.files, model.worlds))
    return verdict if alone.status == "no_data" else replace(verdict, severity="warn")


class _NotKeptError(Exception):
    pass


class _Unchanged(Model):
    """It takes this run for the previous one too."""

    def route(self, scope: Scope) -> routes.Route:
        return super().route(at_present(scope))


class _Recalling(Model):
    """Given a reason, it takes all of the previous run's worlds for empty."""

    def __init__(self, model: Model, why_empty: str | None = None) -> None:
        super().__init__(model.plan, model.readings, model.files, model.worlds)
        self.warnings, self._why_empty = model.warnings, why_empty

    def emptiness(self, scope: Scope) -> str | None:
        return (is_previous(scope) and self._why_empty) or super().emptiness(scope)

    def world(self, scope: Scope) -> World:
        if is_previous(scope):
            raise _NotKeptError
        return super().world(scope)

    def view(
        self, scope: Scope, need: Need, by: s.Grouping = (), *, from_rows: bool = False
    ) -> View:
        if is_previous(scope) and not self.has(scope, need | routes.need_of_groups(by)):
            raise _NotKeptError
        return super().view(scope, need, by, from_rows=from_rows)

"""The published runs that came before this one, and the cubes that it takes over from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import polars as pl

from fairpipe.audit.plan import Plan
from fairpipe.base.errors import InputError
from fairpipe.base.memo import Memo
from fairpipe.base.notices import notice
from fairpipe.checks.ledger import ledger_spec, merged
from fairpipe.checks.planner import Planner
from fairpipe.config.model import Config
from fairpipe.config.validation import validate
from fairpipe.cubes.cube import WorldCubes, add_up
from fairpipe.cubes.specs import ROWS, TOTALS, AggregateSpec
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import at_present, scope_id
from fairpipe.store.cubes import read_cubes
from fairpipe.store.manifest import RunSummary
from fairpipe.store.run import Run
from fairpipe.store.store import Store

RUNS_SEARCHED_FOR_A_LEDGER = 10


class Past(Memo):
    """Nothing is read until it is asked for. A damaged run is as good as one without cubes."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def runs(self) -> Sequence[RunSummary]:
        """Those with an earlier as-of time, newest first. Candidates are no part of history."""
        runs = reversed(Store(self._plan.output()).runs(self._plan.config.name))
        return [run for run in runs if not run.is_candidate and run.as_of < self._plan.as_of]

    def worlds(self, run: RunSummary) -> Mapping[str, WorldCubes]:
        def work_out() -> Mapping[str, WorldCubes]:
            try:
                return read_cubes(self._open(run)).worlds
            except InputError as error:
                notice("run_unreadable", cause=error).log()
                return {}

        return self.remember(run.run_id, work_out)

    def agrees(self, run: RunSummary, *keys: str) -> bool:
        """Whether that run's config and this one's are alike in these keys."""
        config = self._config_of(run)
        return config is not None and all(
            getattr(config, key) == getattr(self._plan.config, key) for key in keys
        )

    def added_to(self, cubes: Cubes, planner: Planner) -> dict[str, WorldCubes]:
        """The previous run's worlds and the monitors' ledgers, so a replay needs no other run."""
        worlds, config = {}, self._plan.config
        for scope, specs in planner.recalled.items():
            worlds[scope_id(scope)] = self._recalled(scope_id(at_present(scope)), [*specs], cubes)
        for monitor in () if self._plan.is_candidate else config.monitors:
            name, spec = scope_id(monitor.start(config)), ledger_spec(monitor.by)
            if (then := self._ledger(name, spec)) is not None:
                now = worlds.get(name, cubes.worlds[name])
                ledger = merged(cubes.worlds[name].cubes[spec.id], then)
                worlds[name] = replace(now, cubes={**now.cubes, spec.id: ledger})
        return worlds

    def _recalled(self, name: str, specs: Sequence[AggregateSpec], cubes: Cubes) -> WorldCubes:
        """The world in the newest passing run, with those of its cubes that the run has."""
        run, now = next((run for run in self.runs if run.passed), None), cubes.worlds[name]
        then = None if run is None else self.worlds(run).get(name)
        if then is None or then.roles.task != now.roles.task:
            then = WorldCubes(now.roles, {})
        found = {spec.id: _like(now.cubes[spec.id], spec, then.cubes) for spec in specs}
        kept = {spec: cube for spec, cube in found.items() if cube is not None}
        return WorldCubes(then.roles, kept, then.attacked, run.run_id if run else None, then.window)

    def _ledger(self, name: str, spec: AggregateSpec) -> pl.DataFrame | None:
        for run in self.runs[:RUNS_SEARCHED_FOR_A_LEDGER]:
            then = self.worlds(run).get(name)
            if then is not None and spec.id in then.cubes:
                is_alike = self.agrees(run, "roles", "prepare", "time", "zone")
                return then.cubes[spec.id] if is_alike else None
        return None

    def _config_of(self, run: RunSummary) -> Config | None:
        try:
            return validate(self._open(run).manifest.config, f"the config of run {run.run_id}")
        except InputError as error:
            notice("run_unreadable", cause=error).log()
            return None

    def _open(self, run: RunSummary) -> Run:
        return Store(self._plan.output()).open(self._plan.config.name, run.run_id)


def _like(
    cube: pl.DataFrame, spec: AggregateSpec, kept: Mapping[str, pl.DataFrame]
) -> pl.DataFrame | None:
    """The same cube of another run. A finer one will do, unless cells were withheld from it."""
    rows = kept[TOTALS.id][ROWS].sum() if TOTALS.id in kept else None
    complete = (each for each in kept.values() if each[ROWS].sum() == rows)
    for each in [kept[spec.id]] if spec.id in kept else complete:
        if {*cube.columns} <= {*each.columns}:
            return add_up(pl.DataFrame([each[name] for name in cube.columns]), spec.keys)
    return None

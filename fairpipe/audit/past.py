"""The published runs that came before this one, and the cubes that it takes over from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

import polars as pl

from fairpipe.audit.likeness import cases_counted
from fairpipe.audit.plan import Plan
from fairpipe.base.errors import InputError, shareable_error
from fairpipe.base.memo import Memo
from fairpipe.base.notices import notice
from fairpipe.checks import ledger
from fairpipe.checks.monitor import MonitorCheck
from fairpipe.checks.planner import Planner
from fairpipe.config.model import Config
from fairpipe.config.stored import concealed, stored_config
from fairpipe.config.validation import validate
from fairpipe.cubes.clusters import SPREADS
from fairpipe.cubes.cube import WorldCubes, add_up
from fairpipe.cubes.fields import CUBED
from fairpipe.cubes.specs import ROWS, TOTALS, AggregateSpec
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import Member, Scope, at_present, is_pinned, scope_id, start_of
from fairpipe.store.cubes import whole_cubes
from fairpipe.store.manifest import RunSummary, is_future, run_stamp
from fairpipe.store.run import Run
from fairpipe.store.store import Store

RUNS_SEARCHED_FOR_A_LEDGER = 10
_OTHER_CASES = "counted other rows, labels, weights or groups, as its steps or columns differ"
_GO_ON = "to go on from here, publish one run with this check at `severity: warn`"


class Past(Memo):
    """Nothing is read until it is asked for. A run that is lost is never taken for none."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    @cached_property
    def runs(self) -> Sequence[RunSummary]:
        """Those with an earlier as-of time, newest first."""
        return [run for run in self._history if run.as_of < self._plan.as_of]

    def worlds(self, run: RunSummary) -> Mapping[str, WorldCubes]:
        """Empty if the run is damaged."""

        def work_out() -> Mapping[str, WorldCubes]:
            try:
                return whole_cubes(self._open(run)).worlds
            except InputError as error:
                notice("run_unreadable", cause=error).log()
                return {}

        return self.remember(run.run_id, work_out)

    def agrees(self, run: RunSummary, *keys: str) -> bool:
        """Whether that run's config and this one's are alike in these keys."""
        config = self._config_of(run)
        return config is not None and all(
            getattr(config, key) == getattr(self._as_stored, key) for key in keys
        )

    def added_to(self, cubes: Cubes, planner: Planner) -> dict[str, WorldCubes]:
        """Earlier runs' worlds and the monitors' ledgers, so that a replay needs no other run."""
        worlds, config = {}, self._plan.config
        for scope, specs in planner.recalled.items():
            recall = self._of_pinned if start_of(scope).is_pinned else self._of_previous
            worlds[scope_id(scope)] = recall(at_present(scope), [*specs], cubes)
        takes_absence = any(join.absent == "negative" for join in config.join)
        for monitor in () if self._plan.is_candidate else config.monitors:
            name, spec = scope_id(monitor.start(config)), ledger.ledger_spec(monitor.by)
            source = cubes.worlds[name].cubes[spec.id]
            if (then := self._ledger(monitor, source)) is not None:
                now = worlds.get(name, cubes.worlds[name])
                merged = ledger.merged(source, then, spec, takes_absence=takes_absence)
                worlds[name] = replace(now, cubes={**now.cubes, spec.id: merged})
        return worlds

    @cached_property
    def _all(self) -> list[RunSummary]:
        return Store(self._plan.output()).runs(self._plan.config.name)

    @cached_property
    def _history(self) -> list[RunSummary]:
        """Newest first. Only another run as of the future builds on those as of the future."""
        is_ahead = is_future(self._plan.as_of, datetime.now(UTC))
        return [
            run
            for run in reversed(self._all)
            if run.as_of <= self._plan.as_of
            and (run.is_history or (is_ahead and not run.is_candidate))
        ]

    @cached_property
    def _lost(self) -> list[str]:
        """The ids of runs that were published and cannot be listed, newest first."""
        lost = Store(self._plan.output()).lost(self._plan.config.name)
        last = run_stamp(self._plan.as_of)
        return sorted((run for run in lost if run[: len(last)] <= last), reverse=True)

    @cached_property
    def _previous(self) -> tuple[str | None, Mapping[str, WorldCubes]]:
        """The id of the newest run that passed or may have, and its worlds unless it is lost."""
        passed = next((run for run in self.runs if run.passed), None)
        lost = [run for run in self._lost if run < run_stamp(self._plan.as_of)]
        if self.runs and not (last := self.runs[0]).passed:
            # A run that fails hands on which run it was compared with.
            worlds, listed = self.worlds(last), {run.run_id for run in self.runs}
            compared = (each.run for name, each in worlds.items() if not is_pinned(name))
            lost += [run for run in compared if run and run not in listed]
            lost += [] if worlds or passed else [last.run_id]
        if lost and (passed is None or max(lost) > passed.run_id):
            return max(lost), {}
        return (None, {}) if passed is None else (passed.run_id, self.worlds(passed))

    @cached_property
    def pinned(self) -> Mapping[str, WorldCubes]:
        """The worlds of the run that is the baseline, if there is one."""
        run = self._plan.config.pinned_run
        found = next((each for each in self._all if each.run_id == run), None) if run else None
        return {} if found is None else self.worlds(found)

    def _of_pinned(self, scope: Scope, specs: Sequence[AggregateSpec], cubes: Cubes) -> WorldCubes:
        name, run = self._plan.config.name, self._plan.config.pinned_run
        worlds = self.pinned
        then, lost = _recalled(worlds, scope, specs, cubes), None
        if all(each.run_id != run for each in self._all):
            lost = f"is not among the runs of {name!r}; restore it, or pin another"
        elif (alike := self._counted_alike(run, then, scope, specs)) is not then:
            then, lost = alike, f"{_OTHER_CASES}; pin a run of today's config, or name a period"
        elif any(spec.id not in then.cubes for spec in specs):
            lost = "lacks the counts that this needs; pin a run of today's checks and `groups`"
            lost = lost if _is_whole(worlds) else "is damaged; restore it, or pin another"
        return replace(then, run=run, lost=lost and f"the baseline run, {run}, {lost}")

    def _of_previous(
        self, scope: Scope, specs: Sequence[AggregateSpec], cubes: Cubes
    ) -> WorldCubes:
        run, worlds = self._previous
        then, lost = _recalled(worlds, scope, specs, cubes), None
        is_lacking = any(spec.id not in then.cubes for spec in specs)
        if run is None and self._plan.is_candidate:
            lost = "no run has passed yet, so a candidate has nothing to be compared with"
        elif (alike := self._counted_alike(run, then, scope, specs)) is not then:
            then, lost = alike, f"the previous run, {run}, {_OTHER_CASES}; {_GO_ON}"
        elif run is not None and is_lacking and not _is_whole(worlds):
            lost = (
                f"the counts of the previous run, {run}, are damaged or gone; restore them, or "
                "publish one run with this check at `severity: warn`"
            )
        elif is_lacking and any(
            each.run_id == run and self.agrees(each, "checks") for each in self.runs
        ):
            lost = f"the previous run, {run}, counted other rows, as the config has changed"
            lost += f"; {_GO_ON}"
        return replace(then, run=run, lost=lost)

    def _counted_alike(
        self, run: str | None, then: WorldCubes, scope: Scope, specs: Sequence[AggregateSpec]
    ) -> WorldCubes:
        """Without the cubes that are about other cases than tonight's; itself if none is."""
        listed = (self._config_of(each) for each in self._all if each.run_id == run)
        if not then.cubes or (config := next(listed, None)) is None:
            return then
        unlike = {
            spec.id
            for spec in specs
            if cases_counted(config, scope, spec) != cases_counted(self._as_stored, scope, spec)
        }
        kept = {name: cube for name, cube in then.cubes.items() if name not in unlike}
        return then if len(kept) == len(then.cubes) else replace(then, cubes=kept)

    def _ledger(self, monitor: MonitorCheck, source: pl.DataFrame) -> pl.DataFrame | None:
        """The newest. Where going on without it could clear an alarm, the audit is refused."""
        lost, found, then = [*self._lost], None, None
        for run in self._history[:RUNS_SEARCHED_FOR_A_LEDGER]:
            if (then := self._ledger_in(run, monitor)) is not None:
                found, lost = run, [each for each in lost if each > run.run_id]
                break
            is_intact = _is_whole(self.worlds(run)) and self._config_of(run) is not None
            if not is_intact and any(each.check == monitor.name for each in run.verdicts):
                lost.append(run.run_id)
        held, known = ledger.days_in(source), [] if then is None else ledger.days_in(then)
        since = f"set `since: {held[0]}` or later" if held else "set `since`"
        if lost:
            needed = known[-1] + timedelta(days=1) if known else monitor.since
            if not (held and needed and held[0] <= needed):
                raise shareable_error(
                    f"check {monitor.name!r}: its ledger in the run {max(lost)} is damaged or "
                    f"gone, and the source may lack days of it; restore the run, or {since}"
                )
        if found is None or self.agrees(found, "roles", "prepare", "time", "zone"):
            return then
        is_alarmed = any(v.check == monitor.name and v.status == "fail" for v in found.verdicts)
        if is_alarmed and {*known} - {*held}:
            raise shareable_error(
                f"check {monitor.name!r}: its alarm in the run {found.run_id} may rest on days "
                "that the source has dropped, and that were counted with other columns, steps or "
                f"times; change those back, or {since}"
            )
        return None

    def _ledger_in(self, run: RunSummary, monitor: MonitorCheck) -> pl.DataFrame | None:
        """The days from `since` on, whichever day that run counted from."""
        config, spec = self._config_of(run), ledger.ledger_spec(monitor.by)
        if config is None:
            return None
        start = monitor.start(self._plan.config)
        for other in sorted(config.monitors, key=lambda each: each.name != monitor.name):
            if other.model_copy(update={"since": monitor.since}).start(config) == start:
                world = self.worlds(run).get(scope_id(other.start(config)))
                if world is not None and spec.id in world.cubes:
                    return ledger.from_day(world.cubes[spec.id], monitor.since)
        return None

    @cached_property
    def _as_stored(self) -> Config:
        return validate(stored_config(self._plan.config, self._plan.environment), "the config")

    def _config_of(self, run: RunSummary) -> Config | None:
        def work_out() -> Config | None:
            try:
                stored = concealed(self._open(run).manifest.config)
                return validate(stored, f"the config of run {run.run_id}")
            except InputError as error:
                notice("run_unreadable", cause=error).log()
                return None

        return self.remember(("config", run.run_id), work_out)

    def _open(self, run: RunSummary) -> Run:
        return Store(self._plan.output()).open(self._plan.config.name, run.run_id)


def _recalled(
    worlds: Mapping[str, WorldCubes], scope: Scope, specs: Sequence[AggregateSpec], cubes: Cubes
) -> WorldCubes:
    """The world in an earlier run, with those of its cubes that the run has."""
    now, then = cubes.worlds[scope_id(scope)], worlds.get(scope_id(scope))
    if then is None and _has_other_groups(worlds, scope):
        then = WorldCubes(now.roles, {spec.id: now.cubes[spec.id].clear() for spec in specs})
    if then is None or then.roles.task != now.roles.task:
        then = WorldCubes(now.roles, {})
    found = {spec.id: _like(now.cubes[spec.id], spec, then.cubes) for spec in specs}
    found[SPREADS] = then.cubes.get(SPREADS)
    kept = {spec: cube for spec, cube in found.items() if cube is not None}
    return WorldCubes(then.roles, kept, then.attacked, window=then.window)


def _is_whole(worlds: Mapping[str, WorldCubes]) -> bool:
    return bool(worlds) and not any(each.lost and not each.run for each in worlds.values())


def _has_other_groups(worlds: Mapping[str, WorldCubes], scope: Scope) -> bool:
    """Whether the run has this world for other groups, so that it is the group which is new."""
    places = [place for place, move in enumerate(scope) if isinstance(move, Member)]
    if not places or not _is_whole(worlds):
        return False
    first = scope[places[0]]
    assert isinstance(first, Member)
    before_key = scope_id(scope[: places[0] + 1]).removesuffix(repr(first.key))
    after_key = scope_id(scope[places[-1] + 1 :])
    return any(name.startswith(before_key) and name.endswith(after_key) for name in worlds)


def _like(
    cube: pl.DataFrame, spec: AggregateSpec, kept: Mapping[str, pl.DataFrame]
) -> pl.DataFrame | None:
    """The same cube of another run. A finer one will do, unless cells were withheld from it."""
    rows = kept[TOTALS.id][ROWS].sum() if TOTALS.id in kept else None
    complete = (each for each in kept.values() if each[ROWS].sum() == rows)
    for each in [kept[spec.id]] if spec.id in kept else complete:
        # Limits can do without the tails.
        names = [name for name in cube.columns if name in each or f":{CUBED}" not in name]
        if {*names} <= {*each.columns}:
            return add_up(pl.DataFrame([each[name] for name in names]), spec.keys)
    return None

"""What the source's past, its joins and earlier runs say of tonight's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from fairpipe.audit.aggregation import Aggregates
from fairpipe.audit.planning import watched
from fairpipe.base.environment import hidden
from fairpipe.base.notices import WITHHELD, Notice, People, notice
from fairpipe.base.wording import counted, some
from fairpipe.checks import trends
from fairpipe.checks.baseline import baseline_fault, needs_labels, unlisted
from fairpipe.checks.guards import JOINED, USABLE_BASELINE
from fairpipe.checks.previous import uses_baseline
from fairpipe.checks.usable import Usable, UsableGuards
from fairpipe.data.lookup import matched_column
from fairpipe.statel.scope import scope_id, scope_text
from fairpipe.store.cubes import TrippedGuard

GROUPS = "usual groups"
LONGEST_WEEKEND = timedelta(days=4)


@dataclass(frozen=True)
class Guarded:
    tripped: Sequence[TrippedGuard]
    notices: Sequence[Notice]


def guard(aggregates: Aggregates) -> Guarded:
    plan, cubes, arrivals, past = (
        aggregates.plan,
        aggregates.cubes,
        aggregates.arrivals,
        aggregates.past,
    )
    config, guards = plan.config, plan.guards
    jumps = [*trends.jumps_in_time(cubes)]
    notices = [*jumps, *guards.thin_last_day(arrivals), *_left_out(aggregates)]
    notices += guards.absent_days(arrivals)
    has_past = config.is_nightly and config.columns.label and not (plan.is_candidate or jumps)
    for run in past.runs[:1] if has_past else ():
        if (then := past.worlds(run).get(scope_id(config.label_start))) is not None:
            notices += trends.jumps_since(run.run_id, then, cubes)

    tripped = [*guards.staleness(arrivals), *guards.shortfall(arrivals, cubes.rows, past)]
    for found in (
        *_unmatched(aggregates),
        *_without_baseline(aggregates),
        *_for_each_check(aggregates),
    ):
        if not isinstance(found, TrippedGuard):
            notices.append(found)
        elif all((found.name, found.check) != (each.name, each.check) for each in tripped):
            tripped.append(found)
    tripped = [replace(each, message=hidden(each.message, plan.environment)) for each in tripped]
    return Guarded(tripped, notices)


def _for_each_check(aggregates: Aggregates) -> Iterator[Notice | TrippedGuard]:
    config, guards, cubes = aggregates.plan.config, aggregates.plan.guards, aggregates.cubes
    usable = UsableGuards(guards, cubes, aggregates.arrivals, aggregates.past)
    for each, checks in watched(aggregates.planner, config).items():
        if isinstance(each, Usable):
            check = min(checks, key=lambda check: check.severity == "warn")
            for found in usable.tripped(each, check.name):
                is_advice = check.severity == "warn"
                yield notice("tripped_for_advice", message=found.message) if is_advice else found
        elif groups := each.vanished(cubes, guards, aggregates.past):
            least = config.least_published
            names = some([name if size >= least else WITHHELD for name, size in groups])
            message = (
                f"{each} no longer has usable rows of {names}, beyond what chance explains; "
                "see whether input is lacking, or filter the group out in `prepare`"
            )
            yield from (TrippedGuard(GROUPS, "", message, len(groups), c.name) for c in checks)
            yield from () if checks else [notice("tripped_for_advice", message=message)]
        elif each.lacks_days(cubes, guards):
            yield notice("too_many_for_days", groups=str(each))


def _without_baseline(aggregates: Aggregates) -> Iterator[Notice | TrippedGuard]:
    plan, config = aggregates.plan, aggregates.plan.config
    if config.baseline is None:
        return
    checks = [check for check in config.checks if uses_baseline(check, config)]
    if not (fault := baseline_fault(aggregates.cubes, plan.as_of)):
        checks = [check for check in checks if needs_labels(check, config)]
        fault = unlisted(aggregates.cubes) if checks else None
    if fault:
        if {check.severity for check in checks} == {"warn"}:
            yield notice("tripped_for_advice", message=fault)
        else:
            yield TrippedGuard(USABLE_BASELINE, "baseline rows > 0", fault, 0.0)
    elif since := config.baseline.since:
        clock, first = aggregates.arrivals.clock, aggregates.arrivals.calendar.first
        if clock and first is not None and clock.day(first) - since > LONGEST_WEEKEND:
            yield notice("baseline_cut_short", since=since, first=clock.day(first))


def _left_out(aggregates: Aggregates) -> Iterator[Notice]:
    clock, calendar = aggregates.arrivals.clock, aggregates.arrivals.calendar
    if clock is not None and calendar.undated:
        yield notice("undated_rows", column=clock.column, rows=People(calendar.undated))
    if clock is not None and calendar.later and aggregates.plan.is_as_of_now:
        last = str(clock.value(calendar.last or 0))
        yield notice("future_rows", column=clock.column, last=last, rows=People(calendar.later))


def _unmatched(aggregates: Aggregates) -> Iterator[Notice | TrippedGuard]:
    config = aggregates.plan.config
    for position, (join, table) in enumerate(
        zip(config.join, aggregates.inputs.tables, strict=True)
    ):
        start = config.label_start if join.maturity else ()
        view = aggregates.cubes.view(start, by=(matched_column(position),))
        counts = dict(zip(view.grid.key_list, view.total("n").tolist(), strict=True))
        rows, matched = sum(counts.values()), counts.get(("true",), 0)
        # Without its key a row cannot be looked up, so it is not known to be negative.
        negative = counts.get(("false",), 0) if join.absent == "negative" else 0
        among = counted(rows, "row") + (f" of {scope_text(start)}" if start else "")
        where = {"among": among, "table": table.description, "key": ", ".join(join.key)}
        if negative and not matched:
            message = notice("no_match_at_all", rows=negative, **where)
            yield TrippedGuard(JOINED, "matched rows > 0", str(message), 0.0)
        elif negative:
            yield notice("unmatched_negative", rows=negative, **where)
        if others := rows - matched - negative:
            code = "unmatched_without_key" if join.absent == "negative" else "unmatched"
            yield notice(code, rows=others, **where)

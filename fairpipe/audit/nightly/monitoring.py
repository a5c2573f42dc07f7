"""A monitor's ledger of counts by day and group, and its verdict.

The evidence is worked out afresh from the ledger in every run. A day has one entry, so a rerun
or a backfill can replace its rows but never add them twice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import permutations

import numpy as np
import polars as pl
import torch

from fairpipe.audit.checks.monitor import MonitorCheck
from fairpipe.audit.model import Model
from fairpipe.audit.model.cells import Floats, Indices
from fairpipe.audit.nightly.past import Past
from fairpipe.audit.nightly.trends import days_of
from fairpipe.audit.planning.routes import need_of_groups
from fairpipe.audit.reading.aggregation import Reading
from fairpipe.audit.results.verdict import Verdict
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import GroupKey
from fairpipe.data.periods import DAY
from fairpipe.errors import ConfigError, InputError
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Key, key_text, scope_id
from fairpipe.statistics.monitor import wealth
from fairpipe.wording import counted, did_you_mean, figure, some

MAX_PAIRS = 10_000
RUNS_SEARCHED = 10
# Beyond this a float overflows, and the alarm has long been raised.
MOST_LOG_EVIDENCE = math.log(1e300)


def ledger_need(check: MonitorCheck) -> Need:
    return need_of_groups((DAY, *check.by))


def with_ledger(check: MonitorCheck, model: Model, past: Past) -> Reading:
    """The monitor's reading, with the days that earlier runs saw and the source has dropped."""
    start, need = check.start(model.config), ledger_need(check)
    now = model.readings[scope_id(start)]
    for run in past.runs[:RUNS_SEARCHED]:
        then = past.readings(run).get(scope_id(start))
        if then is not None and need.id in then.cubes:
            if not past.agrees(run, "roles", "prepare", "time", "zone"):
                break
            ledger = _merged(now.cubes[need.id], then.cubes[need.id])
            return replace(now, cubes={**now.cubes, need.id: ledger})
    return now


def _merged(now: pl.DataFrame, then: pl.DataFrame) -> pl.DataFrame:
    """The source has the last word on a day, unless only a remnant of that day is left in it."""
    day = GroupKey(DAY).name
    rows = dict(now.group_by(day).agg(pl.col("n").sum()).rows())
    earlier = then.group_by(day).agg(pl.col("n").sum()).rows()
    is_kept = pl.col(day).is_in([name for name, count in earlier if rows.get(name, 0) < count / 2])
    return pl.concat([then.filter(is_kept), now.filter(~is_kept)], how="vertical_relaxed")


@dataclass(frozen=True)
class _Ledger:
    """Its arrays are (days, groups)."""

    days: list[date]
    groups: list[Key]
    sizes: Floats
    counts: dict[s.Statistic, tuple[Floats, Floats]]
    undefined: list[str]


def judge_monitor(check: MonitorCheck, model: Model) -> Verdict:
    config, ledger = model.config, _read_ledger(check, model)
    confidence = check.confidence_in(config)
    formula = f"monitor({to_text(check.expand(config, model.classes(check.start(config))))})"
    verdict = Verdict(check.name, "no_data", None, formula, "", check.severity, None, confidence)
    pairs = _pairs(check, ledger.groups)
    is_compared = ledger.sizes.sum(0) >= config.min_group_size
    bet_on = torch.from_numpy(is_compared)[pairs].all(1)
    if not bet_on.any():
        message = "there are no two groups to compare on any whole day yet"
        if check.reference is not None and ledger.groups and check.reference not in ledger.groups:
            names = [key_text(key) for key in ledger.groups]
            reference = key_text(check.reference)
            message = f"the reference {reference!r} has no row{did_you_mean(reference, names)}"
        return replace(verdict, message=message)

    tests = [(term, *limit) for term in ledger.counts for limit in check.limits]
    found = [
        wealth(
            torch.from_numpy(ledger.counts[term][0]),
            torch.from_numpy(ledger.counts[term][1]),
            pairs,
            max_gap=float(limit) if kind == "gap" else 0.0,
            min_ratio=float(limit) if kind == "ratio" else 1.0,
            bet_on=bet_on,
        )
        for term, kind, limit in tests
    ]
    logs = torch.stack([each.log_total for each in found])
    evidence = (logs.logsumexp(0) - math.log(len(tests))).clamp(max=MOST_LOG_EVIDENCE).exp()
    alarm_at, rows = 1 / (1 - confidence), ledger.sizes.sum(1)
    table = pl.DataFrame({"day": ledger.days, "rows": rows, "evidence": evidence.numpy()})
    table = table.with_columns(pl.col("rows").cast(pl.Int64), alarm_at=pl.lit(alarm_at))
    verdict = replace(verdict, tables={"monitor": table})

    if alarms := (evidence >= alarm_at).nonzero().flatten().tolist():
        day = alarms[0]
        test = int(logs[:, day].argmax())
        (term, kind, limit), (high, low) = tests[test], pairs[found[test].leader[day]].tolist()
        hits, trials = (each.sum(0) for each in ledger.counts[term])
        names = [key_text(ledger.groups[group]) for group in (low, high)]
        rates = (
            f"{name} has {figure(hits[g] / trials[g])} ({figure(hits[g])} of {figure(trials[g])})"
            for name, g in zip(names, (low, high), strict=True)
        )
        message = (
            f"alarm since {ledger.days[day]}: the {kind} of {to_text(term)} has been "
            f"{'above' if kind == 'gap' else 'below'} {figure(limit)} (evidence "
            f"{figure(evidence[day].item())}, alarm at {figure(alarm_at)}); "
            f"from {ledger.days[0]} on, {', '.join(rates)}"
        )
        return replace(verdict, status="fail", message=message, witness=" against ".join(names))

    lacking = model.groups((), check.by).lacking.items()
    blind = [*(f"{key_text(key)} is expected but {why}" for key, why in lacking), *ledger.undefined]
    blind = blind or [*_never_compared(ledger, pairs[bet_on].numpy())]
    if blind:
        return replace(verdict, message=f"no alarm, but {some(blind, most=5)}")
    message = (
        f"no alarm in {counted(len(ledger.days), 'day')} and {counted(rows.sum(), 'row')} from "
        f"{ledger.days[0]} on (evidence {figure(evidence[-1].item())}, alarm at {figure(alarm_at)})"
    )
    return replace(verdict, status="pass", message=message)


def _never_compared(ledger: _Ledger, pairs: Indices) -> Iterator[str]:
    """A bet needs both groups on one day."""
    for term, (_, trials) in ledger.counts.items():
        has_met = (trials > 0)[:, pairs].all(-1).any(0)
        for group in np.setdiff1d(pairs, pairs[has_met]):
            name = key_text(ledger.groups[group])
            yield f"no day has {to_text(term)} for both {name} and a group to compare it with"


def _read_ledger(check: MonitorCheck, model: Model) -> _Ledger:
    config, by = model.config, (DAY, *check.by)
    start = check.start(config)
    if not model.has(start, ledger_need(check)):
        return _Ledger([], [], np.zeros((0, 0)), {}, [])
    if misfits := check.misfits(model.roles(start)):
        raise ConfigError(f"check {check.name!r}: after `prepare`, {misfits[0]}")
    view = model.view(start, Need(), by)
    # A day that is not over would come back with more rows, and its bet would be placed twice.
    today = (
        config.span(config.period_of(start), model.plan.as_of).end.astimezone(config.zone).date()
    )
    cells = [
        (place, day, key[1:])
        for place, (day, key) in enumerate(zip(days_of(view), view.grid.key_list, strict=True))
        if day < today and None not in key
    ]
    days = {day: row for row, day in enumerate(sorted({day for _, day, _ in cells}))}
    groups = {key: column for column, key in enumerate(sorted({key for *_, key in cells}))}
    places = [place for place, *_ in cells]
    spots = [days[day] for _, day, _ in cells], [groups[key] for *_, key in cells]

    def spread(values: Floats) -> Floats:
        table = np.zeros((len(days), len(groups)))
        table[spots] = values[places]
        return table

    sizes, counts, undefined = spread(view.total("size")), {}, []
    for term in check.statistics(model.classes(start)):
        tally = model.tally_in(view, term)
        counts[term] = spread(tally.numerator), spread(tally.denominator)
        # Where one decision is never labelled, no day has a value.
        has_value = spread(np.isfinite(tally.values).astype(np.float64)).any(0)
        for group in np.flatnonzero(~has_value):
            for each in counts[term]:
                each[:, group] = 0
            if sizes[:, group].sum() >= config.min_group_size:
                undefined.append(f"{to_text(term)} is undefined for {key_text([*groups][group])}")
    return _Ledger([*days], [*groups], sizes, counts, undefined)


def _pairs(check: MonitorCheck, groups: list[Key]) -> torch.Tensor:
    count = len(groups)
    if (count * (count - 1) if check.reference is None else 2 * count) > MAX_PAIRS:
        raise InputError(
            f"check {check.name!r}: {count:,} groups make more than {MAX_PAIRS:,} pairs to "
            "monitor; name a `reference` group, or group more coarsely"
        )
    if check.reference is None:
        pairs = [*permutations(range(count), 2)]
    else:
        references = [place for place, key in enumerate(groups) if key == check.reference]
        pairs = [(r, other) for r in references for other in range(count) if other != r]
        pairs += [(other, r) for r, other in pairs]
    return torch.tensor(pairs, dtype=torch.long).reshape(-1, 2)

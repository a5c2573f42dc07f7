"""A monitor's ledger of counts by day and group.

The evidence is worked out afresh from the ledger in every run. A day has one entry, so a rerun
or a backfill can replace its rows but never add them twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from operator import lt

import numpy as np
import polars as pl

from fairpipe.checks.trends import days_of
from fairpipe.cubes.fields import ACTUAL, GroupKey
from fairpipe.cubes.grid import Floats
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.clock import DAY
from fairpipe.metrics.clusters import effects_in, has_clusters, spread_in
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Key, Scope, key_text

_DAY = GroupKey(DAY).name
# An alarm takes about as much evidence as a single test at this level.
_TAIL = 0.002
_UNKNOWN_EFFECT = 1e12


def ledger_spec(by: s.Grouping) -> AggregateSpec:
    return AggregateSpec.by((DAY, *by))


def days_in(ledger: pl.DataFrame) -> list[date]:
    return sorted(map(date.fromisoformat, ledger[_DAY].drop_nulls().unique()))


def from_day(ledger: pl.DataFrame, since: date | None) -> pl.DataFrame:
    return ledger if since is None else ledger.filter(pl.col(_DAY) >= since.isoformat())


def merged(
    now: pl.DataFrame, then: pl.DataFrame, spec: AggregateSpec, *, takes_absence: bool
) -> pl.DataFrame:
    """The source has the last word on a day, unless it has lost rows, groups or labels of it.

    With `takes_absence`, a label that is lost looks like one of the other class.
    """
    is_decided = pl.all_horizontal(pl.col({*spec.keys} - {ACTUAL.name}).is_not_null())
    kinds = [is_decided, is_decided & pl.col(ACTUAL.name).is_not_null()]
    if takes_absence:
        classes = then[ACTUAL.name].drop_nulls().unique()
        kinds += [is_decided & (pl.col(ACTUAL.name) == name) for name in classes]
    counts = [pl.col("w").filter(kind).sum().alias(str(i)) for i, kind in enumerate(kinds)]
    present, earlier = (
        {day: sums for day, *sums in each.group_by(_DAY).agg(counts).rows()} for each in (now, then)
    )
    is_kept = pl.col(_DAY).is_in(
        [
            day
            for day, sums in earlier.items()
            if day not in present or any(map(lt, present[day], sums))
        ]
    )
    return pl.concat([then.filter(is_kept), now.filter(~is_kept)], how="vertical_relaxed")


@dataclass(frozen=True)
class Ledger:
    """Its arrays are (days, groups)."""

    days: list[date]
    groups: list[Key]
    sizes: Floats
    counts: dict[s.Statistic, tuple[Floats, Floats]]
    undefined: list[str]
    effects: dict[s.Statistic, Floats]
    """For each group, how many of its rows are worth one independent row."""


def read_ledger(
    cubes: Cubes, start: Scope, by: s.Grouping, terms: Sequence[s.Statistic], today: date
) -> Ledger:
    """A day that is not over would come back with more rows, so `today` is left out."""
    view = cubes.view(start, by=(DAY, *by))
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
    for term in terms:
        ratio = cubes.ratio_in(view, term)
        counts[term] = spread(ratio.numerator), spread(ratio.denominator)
        # Where one decision is never labelled, no day has a value.
        has_value = spread(np.isfinite(ratio.values).astype(np.float64)).any(0)
        for group in np.flatnonzero(~has_value):
            for each in counts[term]:
                each[:, group] = 0
            if sizes[:, group].sum() >= cubes.settings.min_group_size:
                undefined.append(f"{to_text(term)} is undefined for {key_text([*groups][group])}")
    effects = {term: _effects(cubes, start, by, term, [*groups], counts[term][1]) for term in terms}
    return Ledger([*days], [*groups], sizes, counts, undefined, effects)


def _effects(
    cubes: Cubes, start: Scope, by: s.Grouping, term: s.Statistic, groups: list[Key], trials: Floats
) -> Floats:
    """Clusters are seen only in the source. Days that it has lost are taken to hold the same."""
    if not has_clusters(cubes, start) or (spread := spread_in(cubes, start, term, by)) is None:
        return np.ones(len(groups))
    keys = cubes.estimate(start, term, by).view.grid.key_list
    seen = dict(zip(keys, effects_in(cubes, start, term, _TAIL, by), strict=True))
    cases = dict(zip(keys, np.nan_to_num(spread.cases, posinf=0), strict=True))
    return np.array(
        [
            seen[key] * max(whole / cases[key], 1) if cases.get(key) else _UNKNOWN_EFFECT
            for key, whole in zip(groups, trials.sum(0), strict=True)
        ]
    )

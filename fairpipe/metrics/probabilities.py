"""A term in groups that are known only as probabilities, estimated in two ways."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.base.wording import counted, some
from fairpipe.cubes.fields import ColumnValue
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.specs import ColumnsSpec
from fairpipe.metrics import fits
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.fits import Fitted
from fairpipe.metrics.groups import reference_key
from fairpipe.metrics.headings import headed
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Groups, Measure
from fairpipe.statel.scope import Key, Member, Restrict, Scope
from fairpipe.statistics.contrasts import Joint, Sampling

ESTIMATORS = ("weighted", "linear")
SUM_TOLERANCE = 0.025
"""Five probabilities that were rounded to two decimals may miss 1 by this much."""
_COLLINEAR = 1e-9


def guessed_spec(disparity: s.Disparity, settings: MetricSettings) -> ColumnsSpec:
    fields = [*map(ColumnValue, settings.probabilities[disparity.by[0]].values())]
    return fits.rows_spec(disparity.term, (), fields, settings)


def with_probabilities(scope: Scope, by: s.Grouping, settings: MetricSettings) -> Scope:
    """Undecided for the rows that lack them, so that those count against a check's coverage."""
    first = min(settings.probabilities[by[0]].values())
    return (*scope, Restrict(s.Compare(s.Column(first), "==", s.Column(first))))


def guessed(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> Mapping[str, Fitted]:
    """By each of the estimators."""
    return cubes.remember(("guessed", scope, disparity), lambda: _guessed(cubes, scope, disparity))


def _guessed(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> dict[str, Fitted]:
    term, by = disparity.term, disparity.by
    settings, is_share = cubes.settings, not cubes.metric(term).is_mean
    columns = settings.probabilities[by[0]]
    fields = [*map(ColumnValue, columns.values())]
    rows = fits.fit_rows(cubes, scope, term, (), fields)
    fits.limit_numbers(rows.height, len(fields))
    chances = rows.select(each.name for each in fields).to_numpy()
    _validate(by[0], [*columns.values()], chances, rows["n"].to_numpy())
    has_chances = ~np.isnan(chances[:, 0])
    sizes = rows["size"].to_numpy()[has_chances] @ chances[has_chances]
    groups, places = _groups(by, [*columns], sizes, settings.min_group_size)

    counts = has_chances & rows["outcome"].is_not_null().to_numpy()
    rows, chances = rows.filter(counts), chances[counts]
    sizes, outcome = rows["size"].to_numpy() @ chances, rows["outcome"].to_numpy()
    # The mean of a few values tells them.
    least = 0 if is_share else settings.withhold_under or 0
    overall = cubes.measure(scope, term)
    is_defined = (sizes > 0) & (sizes >= least) & (overall.value is not None)
    defined = places[is_defined[places]]
    found: dict[str, Joint | None] = dict.fromkeys(ESTIMATORS)
    if len(defined):
        used, sampling = np.flatnonzero(sizes), fits.sampling_of(rows)
        for name, estimator in zip(ESTIMATORS, (_weighted, _linear), strict=True):
            joint = estimator(chances[:, used], outcome, sampling, is_share)
            found[name] = joint and joint.take(used.searchsorted(defined))
    names = [[*columns][place] for place in defined]
    table = partial(_table, term, names, sizes[defined], found) if names else None

    def breakdown(joint: Joint | None) -> Fitted:
        values = dict(zip(names, joint.values.tolist(), strict=True)) if joint else {}
        if disparity.kind == "ratio" and (outcome >= 0).all():
            values = _floored(values, disparity)
        measures = []
        for key in groups.keys:
            measure = Measure(term, (*scope, Member(by, key)), values.get(key[0] or ""))
            why = "the probabilities are collinear" if key[0] in names else "too few rows count"
            why = overall.reason or why
            measures.append(replace(measure, reason=why) if measure.value is None else measure)
        figures = fits.floats(measures)
        return Fitted(term, scope, groups, figures, measures, joint, "proxy_estimates", table)

    return {name: breakdown(joint) for name, joint in found.items()}


def _floored(values: Mapping[str, float], disparity: s.Disparity) -> dict[str, float]:
    """A line can fall under 0 where no true value does. A divisor at 0 would clear everybody."""
    divisor = reference_key(disparity) if disparity.direction == "below" else None
    return {name: x if (name,) == divisor else max(x, 0.0) for name, x in values.items()}


def _groups(
    by: s.Grouping, names: Sequence[str], sizes: Floats, least: int
) -> tuple[Groups, Indices]:
    """A group's size is the sum of its probabilities. The config names it, so it is expected."""
    keys: list[Key] = [(name,) for name in names]
    places = np.flatnonzero(sizes >= least)
    small = f"is too small (its probabilities sum to less than {least:,})"
    lacking = {key: small for key, size in zip(keys, sizes, strict=True) if size < least}
    return Groups(by, [keys[place] for place in places], lacking), places


def _validate(name: str, columns: Sequence[str], chances: Floats, rows: Floats) -> None:
    is_missing, is_outside = np.isnan(chances), (chances < 0) | (chances > 1)
    is_partial = is_missing & ~is_missing.all(1, keepdims=True)
    listed = some([*map(repr, columns)])
    faults = [
        *(
            (is_outside[:, i], f"column {c!r} lies outside [0, 1]", "write 5% as 0.05")
            for i, c in enumerate(columns)
        ),
        *(
            (is_partial[:, i], f"column {c!r} is missing", "give all of a row's, or none")
            for i, c in enumerate(columns)
        ),
        (
            np.abs(chances.sum(1) - 1) > SUM_TOLERANCE,
            f"{listed} do not sum to 1",
            "list a column for everybody else too",
        ),
    ]
    for is_faulty, fault, remedy in faults:
        if is_faulty.any():
            where = counted(float(rows[is_faulty].sum()), "row")
            raise InputError(f"probabilities.{name}: {fault} in {where}; {remedy}")


def _weighted(chances: Floats, outcome: Floats, rows: Sampling, is_share: bool) -> Joint:
    levers = chances / (rows.weight @ chances)
    values = (rows.weight * outcome) @ levers
    return Joint.of(values, levers, outcome[:, None] - values, rows, is_share)


def _linear(chances: Floats, outcome: Floats, rows: Sampling, is_share: bool) -> Joint | None:
    products = (chances.T * rows.weight) @ chances
    scale = np.sqrt(products.diagonal())
    if np.linalg.eigvalsh(products / np.outer(scale, scale))[0] < _COLLINEAR:
        return None
    levers = chances @ np.linalg.inv(products)
    values = (rows.weight * outcome) @ levers
    leverage = np.einsum("ij,ij->i", levers, chances) * rows.squared_weight / rows.weight
    residual = (outcome - chances @ values) / (1 - leverage).clip(1e-6)
    return Joint.of(values, levers, residual[:, None], rows, is_share)


def _table(
    term: s.Term, names: list[str], sizes: Floats, found: Mapping[str, Joint | None], alpha: float
) -> pl.DataFrame:
    columns: dict[str, object] = {"group": names, "rows": sizes}
    for name, joint in found.items():
        with np.errstate(all="ignore"):
            ends = (joint.values, *joint.own_limits(alpha / 2)) if joint else [sizes * np.nan] * 3
        columns |= zip((name, f"{name}_low", f"{name}_high"), ends, strict=True)
    return headed(term, pl.DataFrame(columns))

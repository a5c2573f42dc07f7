"""`adjust`: each group's value as a regression has it, were the groups alike in some columns."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.cubes.fields import Raw
from fairpipe.cubes.grid import Floats
from fairpipe.cubes.specs import ColumnsSpec, squared_measure
from fairpipe.data.sources.columns import is_text
from fairpipe.metrics import fits
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.fits import Fitted
from fairpipe.metrics.groups import reference_key
from fairpipe.metrics.headings import headed
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Measure
from fairpipe.statel.printer import column_text, grouping_text
from fairpipe.statel.scope import Key, Member, Scope, key_text
from fairpipe.statistics.adjustment import Adjustment, adjust, unexplained

MOST_GROUPS, MOST_TERMS = 100, 500
_LEAST_OVERLAP = 0.01
"""The share of a group's variance that the other columns must leave unexplained."""
_NOTHING = 1e-9
_MOST_GRADES, _NUMBER = 20, r"^[-+(\p{Sc} ]*\d[\d., ]*(?:[eE][-+]?\d+)?[%)\p{Sc}]?$"


class _NoFitError(Exception):
    """The rows give no estimate, for this reason."""


def adjusted_spec(disparity: s.Disparity, settings: MetricSettings) -> ColumnsSpec:
    return fits.rows_spec(disparity.term, disparity.by, [*map(Raw, disparity.control)], settings)


def adjusted(cubes: Cubes, scope: Scope, disparity: s.Disparity) -> Fitted:
    reference = reference_key(disparity)
    key = "adjusted", scope, disparity.term, disparity.by, disparity.control, reference
    return cubes.remember(key, lambda: _adjusted(cubes, scope, disparity, reference))


def _adjusted(cubes: Cubes, scope: Scope, disparity: s.Disparity, reference: Key | None) -> Fitted:
    term, by, is_share = disparity.term, disparity.by, not cubes.metric(disparity.term).is_mean
    groups, places = cubes.compared(scope, by)
    if len(places) > MOST_GROUPS:
        raise InputError(
            f"`adjust` fits {MOST_GROUPS} groups at most, and {grouping_text(by)} has "
            f"{len(places):,}; merge some, or raise `min_group_size`"
        )
    rows = fits.fit_rows(cubes, scope, term, by, [*map(Raw, disparity.control)])
    members = [(*scope, Member(by, key)) for key in groups.keys]
    crude = [cubes.measure(member, term) for member in members]
    reasons = [each.reason or _all_alike(each, is_share) for each in crude]
    fitted = [index for index, reason in enumerate(reasons) if not reason]
    keys, values = [groups.keys[index] for index in fitted], dict[int, float]()
    joint = table = None
    if len(fitted) > 1:
        rows = rows.filter(pl.col("group").is_in(places[fitted]), pl.col("outcome").is_not_null())
        group = places[fitted].searchsorted(rows["group"].to_numpy())
        try:
            fit = _fit(cubes, scope, disparity, rows, np.eye(len(fitted))[group], is_share)
        except _NoFitError as error:
            reasons = [reason or str(error) for reason in reasons]
        else:
            joint, sizes = fit.predictions, np.bincount(group, rows["size"]).astype(float)
            values = dict(zip(fitted, joint.values.tolist(), strict=True))
            base = keys.index(reference) if reference in keys else int(sizes.argmax())
            table = partial(_table, term, keys, sizes, base, fit, is_share)
    elif fitted:
        reasons[fitted[0]] = "no other group is left to fit it with"
    measures = [
        Measure(term, m.scope, values.get(i), None, m.denominator, m.rows, m.undecided, reasons[i])
        for i, m in enumerate(crude)
    ]
    return Fitted(term, scope, groups, fits.floats(measures), measures, joint, "regression", table)


def _all_alike(crude: Measure, is_share: bool) -> str:
    """The other groups fit as they would without such a one."""
    is_separated = is_share and crude.value in (0, 1)
    return "its outcomes are all alike, so its odds are not finite" if is_separated else ""


def _fit(
    cubes: Cubes,
    scope: Scope,
    disparity: s.Disparity,
    rows: pl.DataFrame,
    of_group: Floats,
    is_share: bool,
) -> Adjustment:
    outcome, sampling = rows["outcome"].to_numpy(), fits.sampling_of(rows)
    columns = [rows[Raw(name).name].alias(column_text(name)) for name in disparity.control]
    for each in columns:
        _refuse_numbers_as_text(each)
    widths = [1 if each.dtype.is_numeric() else each.n_unique() - 1 for each in columns]
    if sum(widths) > MOST_TERMS:
        widest = columns[int(np.argmax(widths))]
        raise InputError(
            f"`adjust` fits {MOST_TERMS} terms at most, and {widest.name} has "
            f"{widest.n_unique():,} levels; merge some with `recode`, or drop the column"
        )
    fits.limit_numbers(rows.height, sum(widths) + of_group.shape[1])
    if not np.isfinite(outcome).all():
        raise _NoFitError("a value is infinite")
    blocks = {each.name: _terms(each, outcome if is_share else None) for each in columns}
    design = _design(blocks, of_group, sampling.weight, grouping_text(disparity.by))
    if rows["size"].sum() <= design.shape[1]:
        raise _NoFitError("the regression has as many terms as cases")
    is_robust = squared_measure(cubes.roles(scope)) == "w2"
    groups = of_group.shape[1]
    fit = adjust(design, groups, outcome, sampling, is_share=is_share, is_robust=is_robust)
    if fit is None:
        raise _NoFitError(
            f"the group and {grouping_text(disparity.control)} separate the outcomes, so no "
            "regression fits best; drop what the decision is made from, or use `control`"
        )
    return fit


def _refuse_numbers_as_text(column: pl.Series) -> None:
    """A term for each of many amounts would leave few rows to compare. Codes are all one length."""
    if not is_text(column.dtype):
        return
    levels = column.cast(pl.String).drop_nulls().unique().sort()
    is_number = levels.str.contains(_NUMBER)
    numbers, words = levels.filter(is_number), levels.filter(~is_number)
    are_codes = levels.str.contains(r"^\d+$").all() and levels.str.len_bytes().n_unique() == 1
    if are_codes or len(numbers) <= max(_MOST_GRADES, len(words)):
        return
    fault = f"`adjust` would give each value of column {column.name} a term, as its numbers"
    raise InputError(
        f"{fault} are text, like {(words if len(words) else numbers)[0]!r}; list such a word under "
        "the source's `missing`, or `derive` the numbers. If they are codes, `derive` them with a "
        "letter in front",
        shared=f"{fault} are text",
    )


def _terms(column: pl.Series, hits: Floats | None) -> Floats:
    """A number is a term, and text has one for each level but the first. As under `control`, rows
    that lack the value stay, as a level of their own."""
    name, dtype = column.name, column.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        raise InputError(f"`adjust` takes numbers and text, but column {name} holds {dtype} values")
    if column.n_unique() < 2:
        raise _NoFitError(f"{name} is {'empty' if column.has_nulls() else 'the same in every row'}")
    numbers = []
    if dtype.is_numeric():
        column = column.cast(pl.Float64)
        if column.is_infinite().any():
            raise _NoFitError(f"a value of {name} is infinite")
        # A single number says no more than that it is not missing.
        if column.drop_nulls().n_unique() > 1:
            numbers = [column.fill_null(strategy="mean").to_numpy()]
        column = column.is_null()
    level = column.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    level = np.unique(level, return_inverse=True)[1]
    if hits is not None and np.isin(np.bincount(level, hits) / np.bincount(level), (0, 1)).any():
        which = (
            f"where {name} is missing, or where it is not" if numbers else f"in a level of {name}"
        )
        raise _NoFitError(
            f"the outcomes are all alike {which}, which separates them; merge levels with "
            "`recode` or `fill_missing`, or `filter` those rows out"
        )
    return np.column_stack([*numbers, level[:, None] == np.arange(1, level.max() + 1)])


def _design(blocks: dict[str, Floats], of_group: Floats, weight: Floats, by: str) -> Floats:
    """The groups and the standardised terms, unless some stand for others."""
    design, groups = np.column_stack([of_group, *blocks.values()]), of_group.shape[1]
    share = weight / weight.sum()
    design -= share @ design
    design /= np.sqrt(share @ design**2)
    products, earlier = (design.T * share) @ design, list[int]()
    for name, block in blocks.items():
        own = [*range(groups + len(earlier), groups + len(earlier) + block.shape[1])]
        if np.linalg.eigvalsh(unexplained(products, earlier, own))[0] < _NOTHING:
            raise _NoFitError(f"{name} is collinear with the columns before it; drop one of them")
        earlier += own
    # Some mix of the groups would else be told by a stand-in, which could excuse any gap.
    others = [*range(1, groups)]
    left = np.linalg.solve(products[np.ix_(others, others)], unexplained(products, earlier, others))
    if np.linalg.eigvals(left).real.min() < _LEAST_OVERLAP:
        raise _NoFitError(
            f"{by} is collinear with {', '.join(blocks)}, or nearly: hardly any like cases are in "
            "different groups"
        )
    design[:, :groups] = of_group
    return design


def _table(
    term: s.Term,
    keys: Sequence[Key],
    sizes: Floats,
    base: int,
    fit: Adjustment,
    is_share: bool,
    alpha: float,
) -> pl.DataFrame:
    from scipy.special import stdtr, stdtrit

    others, covariance = np.flatnonzero(np.arange(len(keys)) != base), fit.covariance
    coefficient = fit.coefficients[others] - fit.coefficients[base]
    values, against = fit.predictions.values, np.full_like(others, base)
    with np.errstate(all="ignore"):
        variance = (
            covariance[others, others] + covariance[base, base] - 2 * covariance[others, base]
        )
        error = np.sqrt(variance)
        margin = -stdtrit(fit.freedom, alpha / 2) * error
        odds = np.exp([coefficient, coefficient - margin, coefficient + margin])
        odds = odds if is_share else odds * np.nan
        effects = fit.predictions.gap_limits(others, against, alpha / 2)
        figures = {
            "group": [key_text(keys[index]) for index in others.tolist()],
            "reference": [key_text(keys[base])] * len(others),
            "rows": sizes[others],
            "coefficient": coefficient,
            "std_error": error,
            **dict(zip(("odds_ratio", "low", "high"), odds, strict=True)),
            "p": 2 * stdtr(fit.freedom, -np.abs(coefficient / error)),
            "adjusted": values[others],
            "marginal_effect": values[others] - values[base],
            **dict(zip(("effect_low", "effect_high"), effects, strict=True)),
        }
    return headed(term, pl.DataFrame(figures))

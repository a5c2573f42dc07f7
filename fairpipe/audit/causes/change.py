"""How a gap has changed since the baseline: through new values, missing ones, people or model."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from fairpipe.audit.causes.blocks import MOST_DENSE, Tally
from fairpipe.statistics import kitagawa
from fairpipe.statistics.jumps import has_risen
from fairpipe.statistics.segments import BOTTOM, CASES, TOP, gap, totals, variance

Cause = Literal["baseline", "new_values", "missing_values", "people", "model"]


class Part(NamedTuple):
    cause: Cause
    feature: str | None
    contribution: float


@dataclass(frozen=True)
class Change:
    parts: list[Part]
    """The baseline's gap, then the largest first. They sum to today's gap."""
    has_grown: bool
    """Beyond chance."""
    new_values: dict[str, list[str]]
    """By feature, those that enough people have."""
    missing: dict[str, tuple[float | None, float]]
    """By feature, the share of cases without it then and now, where that has jumped."""

    @property
    def table(self) -> pl.DataFrame:
        schema = {"cause": pl.String, "feature": pl.String, "contribution": pl.Float64}
        return pl.DataFrame(self.parts, schema, orient="row")


def change_since(then: Tally, now: Tally, least: int, inflation: float) -> Change | None:
    """Cases that the baseline has nothing like are taken out first, one feature at a time.

    What remains is each group's own change, split as a gap is: into its mix of strata, the people,
    and the difference among like cases, the model.
    """
    then, now = then.only(now.features), now.only(then.features)
    levels = [[*dict.fromkeys([*a, *b])] for a, b in zip(now.levels, then.levels, strict=True)]
    is_too_wide = math.prod(len(each) + 1 for each in levels) > MOST_DENSE
    if not now.features or is_too_wide or not _is_enough(then.sums, least):
        return None
    both = np.stack([then.widened(levels).sums, now.widened(levels).sums])
    was, noise = float(gap(totals(both[0]))), sum(variance(totals(each)) for each in both)
    has_grown = bool(_growth(both) > 2 * np.sqrt(inflation * noise))
    change, parts, compared = Change([], has_grown, {}, {}), list[Part](), []
    counts = [
        np.stack([totals(each, axis)[CASES].sum(0) for each in both]) for axis in range(len(levels))
    ]

    for axis, feature in enumerate(now.features):
        cases, is_missing = counts[axis], np.array([level is None for level in levels[axis]])
        odd: dict[Cause, np.ndarray] = {}
        if (is_new := (cases[0] == 0) & ~is_missing & (cases[1] >= least)).any():
            values = (feature.value(levels[axis][place]) for place in np.flatnonzero(is_new))
            change.new_values[feature.column] = [each for each in values if each is not None]
            odd["new_values"] = is_new
        missing, everyone = cases[:, is_missing].sum(1), cases.sum(1)
        if has_risen(missing / inflation, everyone / inflation):
            before, after = (missing / everyone).tolist()
            change.missing[feature.column] = None if 0 < missing[0] < least else before, after
            odd["missing_values"] = is_missing
        for cause, is_odd in odd.items():
            rest = both * ~is_odd.reshape(-1, *(1,) * (len(levels) - axis - 1))
            # A version that has wholly replaced another leaves none to compare by this feature.
            if not all(_is_enough(each, least) for each in rest):
                break
            if (both - rest)[:, CASES].sum() >= least:
                parts.append(Part(cause, feature.column, _growth(both) - _growth(rest)))
                both = rest
        else:
            compared.append(axis)

    both = np.stack([totals(each, *compared) for each in both])
    lower, higher = (
        kitagawa.split(both[:, TOP, group], both[:, BOTTOM, group], extrapolate=True)
        for group in (0, 1)
    )
    for axis, part in zip(compared, higher.features - lower.features, strict=True):
        parts.append(Part("people", now.features[axis].column, float(part)))
    parts.append(Part("model", None, higher.rest - lower.rest))
    parts.sort(key=lambda part: -part.contribution)
    return replace(change, parts=[Part("baseline", None, was), *parts])


def _growth(both: kitagawa.Floats) -> float:
    return float(gap(totals(both[1])) - gap(totals(both[0])))


def _is_enough(sums: kitagawa.Floats, least: int) -> bool:
    whole = totals(sums)
    return bool((whole[CASES] >= least).all() and whole[BOTTOM].all())

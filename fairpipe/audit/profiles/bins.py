"""Scores counted in bins whose edges follow from the threshold alone, so that cubes add."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl

from fairpipe.config.model import Config
from fairpipe.cubes.fields import Dimension, GroupKey, Quantity
from fairpipe.cubes.grid import Floats, Mask
from fairpipe.cubes.specs import AggregateSpec, squared_measure
from fairpipe.data.world import Roles, World, named
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.selection import skew
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Key, Scope

BINS = 51
"""From 0 in steps of 0.02, the last bin holds a probability of exactly 1."""
SLOTS = BINS + 2
"""With one slot for all lower scores, and one for all higher."""
MOST_GROUPS = 50
_ROWS_IN_CACHE = 1 << 16
NEGATIVE, POSITIVE, UNLABELLED = range(3)


@dataclass(frozen=True)
class Ruler:
    """Bin k, counted from 1, starts at (first + k - 1) × step."""

    first: int
    step: Fraction

    @staticmethod
    def of(roles: Roles) -> "Ruler":
        threshold = roles.threshold
        if not isinstance(threshold, int | float) or 0 < threshold < 1:
            return PROBABILITIES
        step = Fraction(10) ** math.floor(math.log10(max(abs(threshold), 1))) / 5
        return Ruler(round(threshold / step) - BINS // 2, step)

    @property
    def edges(self) -> Floats:
        above, below = self.step.as_integer_ratio()
        return np.array([(self.first + k) * above / below for k in range(BINS + 1)])


PROBABILITIES = Ruler(0, Fraction(1, 50))


@dataclass(frozen=True)
class ScoreBin(Dimension):
    is_optional = True

    @property
    def name(self) -> str:
        return "bin:score"

    def of(self, world: World) -> pl.Expr:
        if (score := world.roles.score) is None:
            return pl.lit(None, pl.UInt8)
        scale, shift = self._line(world, score)
        # The last cast turns NaN into null.
        place = named(score).cast(pl.Float64) * scale + shift
        return place.clip(0, SLOTS - 1).cast(pl.UInt8, strict=False)

    def in_memory(self, world: World) -> pl.Expr:
        if (score := world.roles.score) is None:
            return self.of(world)
        slots = partial(_slots, *self._line(world, score))
        return named(score).cast(pl.Float64).map_batches(slots, pl.UInt8, is_elementwise=True)

    @staticmethod
    def _line(world: World, score: str) -> tuple[float, float]:
        world.number(score)
        ruler = Ruler.of(world.roles)
        # A stored 0.58 is a little less than 0.58, yet it reaches that threshold.
        slack = 4e-6 if world.dtype(score) == pl.Float32 else 1e-12
        return float(1 / ruler.step), 1 - ruler.first + slack


def _slots(scale: float, shift: float, scores: pl.Series) -> pl.Series:
    """In stretches that stay in the processor's cache, which takes a third of Polars' time."""
    slots, has_gaps = np.empty(len(scores), np.uint8), False
    for start in range(0, len(scores), _ROWS_IN_CACHE):
        with np.errstate(over="ignore"):
            places = scores.slice(start, _ROWS_IN_CACHE).to_numpy() * scale
        places += shift
        if not (places.min() >= 0 and places.max() < SLOTS):
            places, has_gaps = np.nan_to_num(places.clip(0, SLOTS - 1), nan=SLOTS), True
        slots[start : start + _ROWS_IN_CACHE] = places
    found = pl.Series(slots)
    return found.set(found == SLOTS, None) if has_gaps else found


@dataclass(frozen=True)
class _ScoreSum(Quantity):
    name = "binned score"
    is_sum_only = True

    def of(self, world: World) -> pl.Expr:
        score = world.roles.score
        return (pl.lit(None) if score is None else named(score)).cast(pl.Float64)


def are_wanted(config: Config) -> bool:
    is_scored = config.columns.score is not None or any(step.scores_with for step in config.prepare)
    # Cells as fine as these would often be about one person.
    may_be_shared = config.profiles and not config.withhold_under
    return may_be_shared and config.task == "binary" and is_scored


def spec(by: s.Grouping, *, sums_scores: bool = False) -> AggregateSpec:
    return AggregateSpec.of(ScoreBin(), *map(GroupKey, by), *[_ScoreSum()] * sums_scores)


@dataclass(frozen=True)
class Histograms:
    """The compared groups' rows, by label (NEGATIVE, POSITIVE, UNLABELLED), group and slot."""

    keys: list[Key]
    weights: Floats
    squares: Floats
    rows: Floats
    people: Floats
    """Those that the weights rest on."""
    scores: Floats
    """Σw·score, if it was asked for."""


def histograms(
    cubes: Cubes, scope: Scope, by: s.Grouping, *, sums_scores: bool = False
) -> Histograms | None:
    """None where there are too many groups to have been counted."""
    wanted = spec(by, sums_scores=sums_scores)
    if not cubes.has(scope, wanted):
        return None
    return cubes.remember(
        ("histograms", scope, by, wanted), lambda: _histograms(cubes, scope, by, wanted)
    )


def are_labels_skewed(cubes: Cubes, scope: Scope, term: s.Term, by: s.Grouping) -> bool:
    """Then a curve of the term is as biased as its check would be."""
    is_refused = cubes.settings.selective_labels != "accept" and skew(cubes, scope, term, by)
    return cubes.context.are_labels_selective or bool(is_refused)


def from_each_edge(weights: Floats) -> Floats:
    """The weight at or above each edge."""
    return weights[..., :0:-1].cumsum(axis=-1)[..., ::-1]


def apart(is_shown: Mask, rows: Floats, config: Config) -> Mask:
    """Without the edges that leave a few people of a group between them, or beyond them."""
    below, kept, least = rows.cumsum(axis=1), is_shown.copy(), config.withhold_under or 0
    last = np.zeros(len(rows))
    for edge in np.flatnonzero(is_shown) if least else ():
        sides = np.array([below[:, edge] - last, below[:, -1] - below[:, edge]])
        kept[edge] = not ((sides > 0) & (sides < least)).any()
        last = below[:, edge] if kept[edge] else last
    return kept


def _histograms(
    cubes: Cubes, scope: Scope, by: s.Grouping, spec: AggregateSpec
) -> Histograms | None:
    view = cubes.view(scope, spec, by)
    cells, grid = view.cube, view.grid
    # The cube is empty, or in an earlier release's run short of rows, where it was given up.
    if grid.size > MOST_GROUPS or not 0 < view.total("n").sum() == cubes.view(scope).total("n")[0]:
        return None
    slot = cells.frame[ScoreBin().name].cast(pl.Int64).fill_null(-1).to_numpy()
    label = np.full(len(slot), UNLABELLED)
    if cells.roles.label is not None:
        truth = cells.truth(s.Outcome("actual"))
        label = np.where(truth < 0, UNLABELLED, truth)
    is_scored = slot >= 0
    places = label[is_scored], grid.group[is_scored], slot[is_scored]
    is_large = view.total("size") >= cubes.settings.min_group_size
    chosen = [i for i, key in enumerate(grid.key_list) if is_large[i] and None not in key]

    def table(measure: str) -> Floats:
        sums = np.zeros((3, grid.size, SLOTS))
        np.add.at(sums, places, cells.measure(measure)[is_scored])
        return sums[:, chosen]

    weights, squares, rows, people = map(
        table, ("w", squared_measure(cells.roles), "size", "people")
    )
    scores = table(f"wx:{_ScoreSum.name}") if spec.quantities else weights * np.nan
    return Histograms([grid.key_list[i] for i in chosen], weights, squares, rows, people, scores)

"""Deciding again from the score: by a cut-off, or by rank."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, Literal, Self

import polars as pl
from pydantic import Field, StrictFloat, model_validator

from fairpipe.base.errors import ConfigError
from fairpipe.data.outcomes import weight
from fairpipe.data.spelling import Names, as_name
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.grouping import group_keys, is_counted, keys, with_group_values
from fairpipe.data.world import HIDDEN, Attacked, World

SELECTED = HIDDEN + "selected"
REACHED = HIDDEN + "reached"
"""Whether the score reaches the cut of the row's group."""
_CUT = HIDDEN + "cut"
# In floating point, 0.07 of 100 rows is a little more than 7.
_ROUNDING = 1e-12
MOST_CUTS = 200_000
_BY_GROUP = (
    f"`by` and `at` take a number for each of up to {MOST_CUTS:,} groups, as in "
    "{by: sex, at: {F: 0.3, M: 0.5}}, with one more level of `at` for each further column"
)


class Threshold(Step):
    """Decide again from the score: from a cut-off, or for the highest scores."""

    keyword = "threshold"
    short_forms = ({"type": "number"}, {"const": "soft"})

    at: StrictFloat | Literal["soft"] | dict[str, Any] | None = None
    """Positive from this score on, or with `by` from its group's; `soft` takes the score as a
    probability."""
    otherwise: StrictFloat | None = None
    """The cut for the groups that `at` lacks, whose rows would else have no decision."""
    top: int | None = Field(default=None, ge=1)
    """Positive for this many of the highest scores."""
    share: float | None = Field(default=None, gt=0, le=1)
    """Positive for the highest scores that make up this share of the weight."""
    by: Names = ()
    """Cut or rank within each group of these columns."""
    ties: Literal["include", "exclude"] = "include"
    """What happens to equal scores when only some of them would fit."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {"at": value}
        value = value | {"at": _named(value["at"])} if "at" in value else value
        top = value.get("top")
        if isinstance(top, str) and top.endswith("%"):
            top = float(top[:-1] + "e-2")
        elif not (isinstance(top, float) and top < 1):
            return value
        return value if "share" in value else value | {"top": None, "share": top}

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if sum(rule is not None for rule in (self.at, self.top, self.share)) != 1:
            raise ValueError("give exactly one of at, top and share")
        if self.at is not None and self.ties != "include":
            raise ValueError("ties goes only with top or share")
        if isinstance(self.at, dict) or (self.at is not None and self.by):
            names = _names_in(dict(_flat(self.at, len(self.by))))
            if not names or prod(map(len, names)) > MOST_CUTS:
                raise ValueError(_BY_GROUP)
        elif self.otherwise is not None:
            raise ValueError("otherwise goes only with a cut for each group")
        return self

    @property
    def row_wise(self) -> bool:
        return self.at is not None

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.by)

    @property
    def codes(self) -> frozenset[str]:
        return self.reads if isinstance(self.at, dict) else frozenset()

    @property
    def decides(self) -> bool:
        return True

    def attack_after(self, world: World) -> Attacked | None:
        # A score pushed as far as it goes is the worst at any cut-off, unless the attack took
        # its direction from the old decision.
        attacked = world.attacked
        if attacked is None or self.at in (None, "soft"):
            return None
        return attacked if attacked.target is not None or world.roles.label else None

    def apply(self, world: World, context: StepContext) -> World:
        roles = world.roles
        if roles.task != "binary":
            raise ConfigError(f"a {roles.task} audit has no threshold")
        if roles.score is None:
            raise ConfigError("there is no score; name its column in columns.score or a use step")
        world.number(roles.score)
        if isinstance(self.at, dict):
            return replace(world.with_roles(threshold=None, prediction=None), cuts=self)
        world = replace(world, cuts=None)
        if self.at is not None:
            return world.with_roles(threshold=self.at, prediction=None)
        ranked = self._ranked(world, world.column(roles.score))
        return ranked.with_roles(prediction=SELECTED, positive_prediction=None, threshold=None)

    def reached(self, world: World, score: str) -> pl.Expr:
        """Each row looks its cut up by its place among all combinations of the names."""
        cuts, place = dict(_flat(self.at, len(self.by))), pl.lit(0, pl.UInt32)
        names = _names_in(cuts)
        for column, own in zip(self.by, names, strict=True):
            is_text = world.dtype(column) in (pl.String, pl.Categorical)
            values = world.column(column) if is_text else keys(world, column)
            place = place * len(own) + values.cast(pl.Enum(own), strict=False).to_physical()
        table = pl.Series([cuts.get(key) for key in product(*names)], dtype=pl.Float64)
        cut = pl.lit(table).gather(place)
        cut = cut if self.otherwise is None else cut.fill_null(self.otherwise)
        # In the score's own type, so that a stored 0.7 reaches 0.7.
        is_single = world.dtype(score) == pl.Float32
        return (
            world.column(score) >= cut.cast(pl.Float32) if is_single else world.number(score) >= cut
        )

    def _ranked(self, world: World, score: pl.Expr) -> World:
        groups = group_keys(world, self.by)
        cuts = self._cuts(world, score, groups)
        if groups:
            frame = with_group_values(world.frame, groups, cuts.select(*groups, _CUT))
        else:
            frame = world.frame.with_columns(pl.lit(cuts[_CUT]).first().alias(_CUT))
        is_selected = pl.when(score.is_not_null()).then((score >= pl.col(_CUT)).fill_null(False))
        world = world.with_frame(frame.with_columns(is_selected.alias(SELECTED)).drop(_CUT))
        if not cuts["splits_tie"].any():
            return world
        taken, wanted = (float(cuts[name].sum()) for name in ("taken", "wanted"))
        return noted(world, "tied_scores", taken=taken, wanted=wanted)

    def _cuts(self, world: World, score: pl.Expr, groups: dict[str, pl.Expr]) -> pl.DataFrame:
        """For each group the lowest selected score, if any, and how much that selects."""
        mass = weight(world) if self.share is not None or is_counted(world) else pl.lit(1.0)
        levels = (
            world.frame.select(**groups, score=score, mass=mass)
            .drop_nulls("score")
            .group_by(*groups, "score")
            .agg(pl.col("mass").sum(), rows=pl.len())
            .sort("score", descending=True)
        )
        mass = pl.col("mass")
        wanted = mass.sum() * self.share if self.share else mass.sum().clip(upper_bound=self.top)
        starts_within = mass.cum_sum() - mass < wanted * (1 - _ROUNDING)
        ends_within = mass.cum_sum() <= wanted * (1 + _ROUNDING)
        is_taken = starts_within if self.ties == "include" else ends_within
        is_tie = mass > 1 if is_counted(world) else pl.col("rows") > 1
        summary = {
            _CUT: pl.col("score").filter(is_taken).min(),
            "taken": mass.filter(is_taken).sum(),
            "wanted": wanted,
            "splits_tie": (starts_within & ~ends_within & is_tie).any(),
        }
        cuts = levels.group_by(*groups).agg(**summary) if groups else levels.select(**summary)
        return cuts.collect()


def decided_again(world: World) -> World:
    """After any step, since it may have changed the scores or the groups."""
    roles = world.roles
    is_governed = roles.threshold is None and roles.prediction in (None, REACHED)
    if world.cuts is None or roles.score is None or not is_governed:
        return world
    frame = world.frame.with_columns(world.cuts.reached(world, roles.score).alias(REACHED))
    return world.with_frame(frame).with_roles(prediction=REACHED, positive_prediction=None)


def _named(at: Any) -> Any:
    """With each group by its key: `true`, and `5` for 5.0."""
    if not isinstance(at, dict):
        return at
    return {str(as_name(value)): _named(inner) for value, inner in at.items()}


def _names_in(groups: Iterable[tuple[str, ...]]) -> list[list[str]]:
    """For each column."""
    return [[*dict.fromkeys(names)] for names in zip(*groups, strict=True)]


def _flat(at: Any, depth: int) -> Iterator[tuple[tuple[str, ...], float]]:
    """Each group's key, and its cut."""
    if depth and isinstance(at, dict):
        for name, inner in at.items():
            yield from (((name, *key), cut) for key, cut in _flat(inner, depth - 1))
    elif not depth and type(at) in (int, float) and abs(at) < 1e300:
        yield (), float(at)
    else:
        raise ValueError(_BY_GROUP)

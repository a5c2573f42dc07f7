"""Deciding again from the score: by a cut-off, or by rank."""

from typing import Any, Literal, Self

import polars as pl
from pydantic import Field, StrictFloat, model_validator

from fairpipe.base.errors import ConfigError
from fairpipe.data.outcomes import weight
from fairpipe.data.spelling import Names
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.grouping import group_keys, is_counted, with_group_values
from fairpipe.data.world import HIDDEN, Attacked, World

SELECTED = HIDDEN + "selected"
_CUT = HIDDEN + "cut"
# In floating point, 0.07 of 100 rows is a little more than 7.
_ROUNDING = 1e-12


class Threshold(Step):
    """Decide again from the score: from a cut-off, or for the highest scores."""

    keyword = "threshold"
    short_forms = ({"type": "number"}, {"const": "soft"})

    at: StrictFloat | Literal["soft"] | None = None
    """Positive from this score on; `soft` takes the score as a probability."""
    top: int | None = Field(default=None, ge=1)
    """Positive for this many of the highest scores."""
    share: float | None = Field(default=None, gt=0, le=1)
    """Positive for the highest scores that make up this share of the weight."""
    by: Names = ()
    """Rank within each group of these columns."""
    ties: Literal["include", "exclude"] = "include"
    """What happens to equal scores when only some of them would fit."""

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {"at": value}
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
        if self.at is not None and (self.by or self.ties != "include"):
            raise ValueError("by and ties go only with top or share")
        return self

    @property
    def row_wise(self) -> bool:
        return self.at is not None

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.by)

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
        if self.at is not None:
            return world.with_roles(threshold=self.at, prediction=None)
        ranked = self._ranked(world, world.column(roles.score))
        return ranked.with_roles(prediction=SELECTED, positive_prediction=None, threshold=None)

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

"""A statistic is alike across groups."""

from fractions import Fraction
from typing import Self

from pydantic import model_validator

from fairpipe.base.wording import choices
from fairpipe.checks.disparity import DisparityCheck
from fairpipe.checks.estimators import with_fits
from fairpipe.checks.parity_notes import annotated
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.data.values import Grouping, Margin, Name
from fairpipe.metrics.catalog import BUILT_IN
from fairpipe.statel import presets
from fairpipe.statel import syntax as s


class ParityCheck(DisparityCheck):
    """A statistic, or those of a fairness notion, is alike across groups."""

    keyword = "parity"

    parity: Name
    """A statistic, or demographic_parity, equal_opportunity, equalized_odds, sufficiency or
    four_fifths."""
    control: Grouping | None = None
    """Compare like with like within the strata of these columns."""
    adjust: Grouping | None = None
    """Compare like with like by a regression on the group and these columns."""
    max_smd: Margin | None = None
    """The most that two groups' means may differ, in their pooled standard deviations."""

    @model_validator(mode="after")
    def _controls_other_columns(self) -> Self:
        given = [key for key in ("control", "adjust", "max_smd") if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"`{given[0]}` and `{given[1]}` need a check each")
        if set(self.control or self.adjust or ()) & set(self.by):
            raise ValueError(f"`{given[0]}` and `by` share a column")
        return self

    @property
    def limits(self) -> list[tuple[s.DisparityKind, Fraction]]:
        return super().limits if self.max_smd is None else [*super().limits, ("smd", self.max_smd)]

    def problems(self, settings: CheckSettings) -> list[str]:
        known = [*presets.PARITIES, *BUILT_IN, *settings.statistics]
        if self.parity in known:
            return []
        return [f"unknown parity {self.parity!r}{choices(self.parity, known)}"]

    def expand(self, settings: CheckSettings, classes: presets.Classes) -> s.Formula:
        return self._bounded(
            classes, self.control or self.adjust or (), is_adjusted=bool(self.adjust)
        )

    def judge(self, structure: CubeStructure) -> Verdict:
        verdict = super().judge(structure)
        if self.adjust or structure.settings.is_guessed(self.by):
            return with_fits(verdict)
        return annotated(verdict, structure)

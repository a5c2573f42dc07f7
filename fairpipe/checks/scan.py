"""No subgroup is shown to differ from the other rows."""

from math import comb
from typing import Self

from pydantic import Field, StrictInt, model_validator

from fairpipe.base.errors import naming
from fairpipe.checks.base import Check
from fairpipe.checks.planner import Planner
from fairpipe.checks.scanning import Scan
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.data.values import Grouping, Key, Margin, Name
from fairpipe.metrics.catalog import is_overall, named
from fairpipe.metrics.ratios import RatioMetric
from fairpipe.statel import syntax as s
from fairpipe.statel.presets import Classes
from fairpipe.statel.printer import grouping_text, number_text, to_text

MOST_COLUMN_SETS = 20_000


class ScanCheck(Check):
    """No subgroup is shown to differ from the other rows by more than `max_gap`."""

    keyword = "scan"
    default_confidence = 0.95

    scan: Name
    """The statistic."""
    over: Grouping
    """The columns that subgroups are made of. Wide numeric ones are binned."""
    depth: StrictInt = Field(3, ge=1, le=6)
    """The most columns that one subgroup has conditions on."""
    max_gap: Margin
    """The most that a subgroup may differ from the other rows."""
    of_class: Key | None = Field(None, alias="class")
    """One class against the rest; the default is the positive class."""

    @model_validator(mode="after")
    def _is_feasible(self) -> Self:
        sets = sum(comb(len(self.over), length + 1) for length in range(self.depth))
        if sets > MOST_COLUMN_SETS:
            raise ValueError(
                f"it would cross {sets:,} sets of columns, and the most is {MOST_COLUMN_SETS:,}; "
                "lower `depth`, or scan fewer columns"
            )
        return self

    @property
    def term(self) -> s.Statistic:
        return s.Statistic(self.scan, None if self.of_class is None else s.Literal(self.of_class))

    @property
    def text(self) -> str:
        """What stands for a formula in the verdict; the language has no scan."""
        search = f"{to_text(self.term)} over {grouping_text(self.over)} depth {self.depth}"
        return f"scan({search}) <= {number_text(self.max_gap)}"

    def expand(self, settings: CheckSettings, classes: Classes) -> s.Formula:
        """Never judged: it names the statistic and the columns, to have them checked and read."""
        return s.Test(s.Disparity("gap", self.term, self.over), s.Bound("<=", self.max_gap))

    def problems(self, settings: CheckSettings) -> list[str]:
        if not isinstance(named(self.scan), RatioMetric):
            return [f"a scan needs a rate or a mean, and {self.scan} is neither"]
        if settings.roles.is_soft:
            return ["a scan needs decisions; give `threshold` a number in place of `soft`"]
        names_no_class = self.of_class is None and settings.positive is None
        if settings.task == "multiclass" and names_no_class and not is_overall(self.scan):
            return [f"a multiclass scan of {self.scan} needs `class`"]
        return []

    def plan(self, planner: Planner) -> None:
        start = self.start(planner.settings)
        planner.term(self.term, start)
        planner.require(start, self._scan.spec(planner.settings))

    def judge(self, structure: CubeStructure) -> Verdict:
        settings = structure.settings
        blank = self.blank(settings, self.text)
        with naming(f"check {self.name!r}"):
            return self._scan.verdict(structure.cubes, self.start(settings), blank)

    @property
    def _scan(self) -> Scan:
        return Scan(self.term, self.over, self.depth, float(self.max_gap))

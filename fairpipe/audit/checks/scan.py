"""No subgroup is shown to differ from the other rows."""

from math import comb
from typing import TYPE_CHECKING, Self

from pydantic import Field, StrictInt, model_validator

from fairpipe.audit.catalog import OF_SCORES
from fairpipe.audit.checks.base import Check
from fairpipe.audit.config.values import Grouping, Key, Margin, Name
from fairpipe.errors import naming
from fairpipe.statel import syntax as s
from fairpipe.statel.presets import Classes
from fairpipe.statel.printer import grouping_text, number_text, to_text

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config
    from fairpipe.audit.model import Model
    from fairpipe.audit.planning.planner import Planner
    from fairpipe.audit.results.verdict import Verdict

MOST_COLUMN_SETS = 20_000


class ScanCheck(Check):
    """No subgroup is shown to differ from the other rows by more than `max_gap`."""

    keyword = "scan"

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

    def expand(self, config: "Config", classes: Classes) -> s.Formula:
        """Never judged: it names the statistic and the columns, to have them checked and read."""
        return s.Test(s.Disparity("gap", self.term, self.over), s.Bound("<=", self.max_gap))

    def problems(self, config: "Config") -> list[str]:
        if self.scan in OF_SCORES:
            return [f"a scan needs a rate or a mean, and {self.scan} is neither"]
        if config.roles.is_soft:
            return ["a scan needs decisions; give `threshold` a number in place of `soft`"]
        names_no_class = self.of_class is None and config.positive is None
        if config.task == "multiclass" and names_no_class and self.scan != "accuracy":
            return [f"a multiclass scan of {self.scan} needs `class`"]
        return []

    def plan(self, planner: "Planner") -> None:
        planner.term(self.term, self.start(planner.config))

    def judge(self, model: "Model") -> "Verdict":
        from fairpipe.audit.inference.scanning import judge_scan

        with naming(f"check {self.name!r}"):
            return judge_scan(self, model)

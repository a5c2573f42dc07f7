"""A metric says which cube it needs, and turns that into an estimate for all groups at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypeAlias

from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.cubes.specs import AggregateSpec, Spec
from fairpipe.cubes.view import View
from fairpipe.data.steps.base import Device
from fairpipe.data.world import Task
from fairpipe.metrics.influence import Influence, RowPulls
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Counts, Measure, Number
from fairpipe.statel.scope import Scope
from fairpipe.statistics.clustered import Sample
from fairpipe.statistics.estimates import Limits

Span: TypeAlias = tuple[Number, Number]
LimitsAt: TypeAlias = Callable[[float, float], Span]
"""The limits at an error rate, had the same values come from so many times the rows."""


@dataclass(frozen=True)
class Context:
    seed: int
    device: Device
    are_labels_selective: bool
    """Whether the source has no label at all for some decision."""


class Estimate(ABC):
    """A term in every group of a view."""

    view: View
    values: Floats
    """NaN where undefined."""

    @abstractmethod
    def measure(self, group: int, term: s.Term, scope: Scope) -> Measure:
        """One group's exact value or why it has none, and the rows that it could not use."""

    @property
    @abstractmethod
    def is_undecided(self) -> Mask:
        """The cells that a missing value keeps from counting."""

    def counts(self, groups: Indices) -> Counts | None:
        """The same for many groups, where it can be had without a loop."""
        return None

    @property
    def sample(self) -> Sample | None:
        """What all groups' intervals are worked out from, were the rows independent."""
        return None

    def limits(self, group: int) -> LimitsAt:
        """For an estimate that has no `sample`, and likewise for independent rows."""
        return lambda *_: (-inf, inf)

    @property
    def influence(self) -> Influence:
        """Only where its metric `has_influence`."""
        raise NotImplementedError

    @property
    def row_pulls(self) -> RowPulls:
        """Only where its metric asks for columns, the `Cluster` among them."""
        raise NotImplementedError

    def change_limits(self, other: "Estimate", groups: Sequence[int]) -> LimitsAt | None:
        """Without `influence`: for its value in a group less the other's, from a joint cube."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class Metric(ABC):
    name: str = ""
    """Its name in formulas."""
    tasks: tuple[Task, ...] = ("binary", "multiclass")
    needs_label: bool = True
    needs_score: bool = False
    reads_decision: bool = False
    """It moves with the threshold, even where its term names no decision."""
    range: tuple[float, float] = (-inf, inf)

    titles: tuple[str, ...] = ()
    """For reports: the neutral one; then, if they differ, for favourable and adverse positives."""
    gloss: str = ""
    better: int = 0
    """1 if a higher value makes a better model, -1 if a worse one."""
    leans: int = 0
    """1 if a higher value means readier positive decisions, -1 if more reluctant ones."""
    worsens_with_errors: bool = False
    """It is at its worst where every row's error is, as after an exact attack."""
    is_proportion: bool = False
    """It is a share of some rows, which a monitor can watch and a report shows in percent."""
    is_overall: bool = False
    """Without a class it is about all classes at once, and not the positive one."""
    is_mean: bool = False
    has_influence: bool = False
    without_interval: str = (
        "these rows give no sound interval at an error rate shared by so many comparisons"
    )

    @abstractmethod
    def spec(self, term: Any, settings: MetricSettings) -> Spec: ...

    @abstractmethod
    def estimate(self, term: Any, view: View, context: Context) -> Estimate: ...

    def world(self, term: Any, scope: Scope) -> Scope:
        """Whose cube it reads."""
        return scope

    def paired_spec(self, term: Any, settings: MetricSettings) -> AggregateSpec | None:
        """What a joint cube must hold in both worlds to pair its change; None if none can."""
        return None


def as_span(limits: Limits) -> Span:
    return float(limits.low), float(limits.high)

"""What stands behind a verdict: measured terms, and the tree of findings."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeAlias

from fairpipe.statel.scope import Key, Member, Scope
from fairpipe.statel.status import Status
from fairpipe.statel.syntax import Formula, Grouping, Term

Number: TypeAlias = Fraction | float
"""A Fraction is exact; a float is not."""


def quotient(numerator: float, denominator: float) -> Number | None:
    """Exact for whole counts, and undefined rather than 0 or infinite."""
    if denominator == 0 or not (math.isfinite(numerator) and math.isfinite(denominator)):
        return None
    if float(numerator).is_integer() and float(denominator).is_integer():
        return Fraction(int(numerator), int(denominator))
    return numerator / denominator


@dataclass(frozen=True)
class Groups:
    """The groups of a grouping in one world."""

    grouping: Grouping
    keys: Sequence[Key]
    """Those that are compared."""
    lacking: Mapping[Key, str] = field(default_factory=dict)
    """Expected groups that are absent or too small, with the reason. They have no value."""
    left_out: Mapping[Key, str] = field(default_factory=dict)
    """Groups that are not compared, with the reason."""


class Dispersion(NamedTuple):
    """Of the values behind a mean."""

    weight: float
    size: float
    """Kish's effective number of cases."""
    variance: float
    """Over the weight, with no correction."""


@dataclass(frozen=True)
class Measure:
    """A term's value in one world."""

    term: Term
    scope: Scope
    value: Number | None
    numerator: float | None = None
    denominator: float | None = None
    rows: int | None = None
    undecided: int = 0
    """Rows that a missing value kept from counting."""
    reason: str = ""
    """Why there is no value."""
    partial: Number | None = None
    """For `ratio` and `gap` with an undefined group: the value among the others."""
    parts: tuple["Measure", ...] = ()
    """The lower and the higher group of a disparity; for `change`, here and there.

    With a direction, first comes the group that must not be much lower, even if it is higher.
    """
    breakdown: "Breakdown | None" = None
    dispersion: Dispersion | None = None
    """For the groups of `smd`."""
    gone: tuple[int, ...] = ()
    """The places of an earlier world's groups that count for nothing, as they are gone since."""

    @property
    def known(self) -> Number | None:
        """The value, or else the partial one."""
        return self.partial if self.value is None else self.value

    @property
    def key(self) -> Key:
        """Of one of a disparity's groups."""
        member = self.scope[-1]
        assert isinstance(member, Member)
        return member.key or ()


@dataclass(frozen=True, eq=False)
class Breakdown:
    """A term's value in each compared group, by column, since there may be very many."""

    term: Term
    scope: Scope
    groups: Groups
    values: Sequence[float]
    """NaN where undefined."""
    counts: "Counts | Sequence[Measure]"

    @cached_property
    def without_value(self) -> list[int]:
        if not math.isnan(sum(self.values)):
            return []
        return [index for index, value in enumerate(self.values) if math.isnan(value)]

    @staticmethod
    def undefined(term: Term, scope: Scope, groups: Groups, reason: str) -> "Breakdown":
        members = (Member(groups.grouping, key) for key in groups.keys)
        measures = [Measure(term, (*scope, member), None, reason=reason) for member in members]
        return Breakdown(term, scope, groups, [math.nan] * len(measures), measures)

    def measure(self, index: int) -> Measure:
        if not isinstance(self.counts, Counts):
            return self.counts[index]
        scope = (*self.scope, Member(self.groups.grouping, self.groups.keys[index]))
        return self.counts.measure(index, self.term, scope)


@dataclass(frozen=True, eq=False)
class Counts:
    """The sums behind one ratio in several groups."""

    numerators: Sequence[float]
    denominators: Sequence[float]
    rows: Sequence[int]
    undecided: Sequence[int]
    unlabelled: Sequence[bool]
    """Whether no row of some decision has a label, which leaves the ratio undefined."""

    def measure(self, index: int, term: Term, scope: Scope) -> Measure:
        numerator, denominator = self.numerators[index], self.denominators[index]
        value = None if self.unlabelled[index] else quotient(numerator, denominator)
        if value is not None:
            reason = ""
        elif self.unlabelled[index]:
            reason = "no row of one decision has a label"
        else:
            reason = "its denominator is zero" if denominator == 0 else "a value is infinite"
        rows, undecided = self.rows[index], self.undecided[index]
        return Measure(term, scope, value, numerator, denominator, rows, undecided, reason)


@dataclass(frozen=True)
class Bounds:
    """Where a term's value in the population lies, at some confidence."""

    low: Number = -math.inf
    high: Number = math.inf
    note: str = ""
    """For an inconclusive test: how many more rows would settle it, or why no interval exists."""


class Shown(NamedTuple):
    """Intervals for reading: of each group of a disparity, or of a plain term. NaN for none."""

    lows: Sequence[float]
    highs: Sequence[float]


@dataclass(frozen=True)
class Finding:
    """The status of one formula in one world."""

    formula: Formula
    scope: Scope
    status: Status
    parts: tuple["Finding", ...] = ()
    measure: Measure | None = None
    """For a test its term; for `given`, the count of the rows that it keeps."""
    bounds: Bounds | None = None
    groups: Groups | None = None
    reason: str = ""
    """Why there was nothing to judge."""
    shown: Shown | None = None

    def walk(self) -> Iterator["Finding"]:
        yield self
        for part in self.parts:
            yield from part.walk()

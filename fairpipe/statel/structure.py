"""What the evaluator asks of the data: a Kripke structure whose worlds are datasets."""

from collections.abc import Sequence
from typing import Protocol

from fairpipe.statel.evidence import Bounds, Breakdown, Groups, Measure, Shown
from fairpipe.statel.scope import Key, Scope
from fairpipe.statel.syntax import Disparity, Grouping, Literal, Term, Test


class Structure(Protocol):
    def emptiness(self, scope: Scope) -> str | None:
        """Why the world has no rows, or None if it has some."""

    def groups(self, scope: Scope, grouping: Grouping) -> Groups: ...

    def reach(self, scope: Scope, relation: str) -> Sequence[Scope]: ...

    def key(self, literals: Sequence[Literal]) -> Key: ...

    def measure(self, scope: Scope, term: Term) -> Measure:
        """The value of a term that holds no other term."""

    def breakdown(self, scope: Scope, disparity: Disparity) -> Breakdown | None:
        """The inner term in all groups at once, or None to be asked group by group."""

    def shown(self, measure: Measure) -> Shown | None: ...

    def bounds(self, test: Test, measure: Measure, alpha: float) -> Bounds:
        """An interval that misses the population's value with chance `alpha` at most."""

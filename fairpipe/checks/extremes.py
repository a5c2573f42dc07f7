"""Which terms an exact attack drives to their highest or lowest value in its ball."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairpipe.data.outcomes import names_positive
from fairpipe.data.rows import class_key
from fairpipe.data.world import Roles
from fairpipe.metrics.base import Metric
from fairpipe.metrics.catalog import named
from fairpipe.metrics.rates import Rate
from fairpipe.statel import syntax as s

HIGHEST, LOWEST, CONSTANT = 1, -1, 0

_Class = str | int
"""A class that a formula names; a number stands for another one."""
_Truth = tuple[float, float]
"""The least and greatest truth that a row can have: 0 false, 0.5 undecided, 1 true."""
_ANY: _Truth = (0, 1)
_UNDECIDED: _Truth = (0.5, 0.5)


@dataclass(frozen=True)
class Aim:
    """An exact attack: each row meets its aim if any point of the row's ball does."""

    roles: Roles
    target: str | None
    moved: frozenset[str]
    """The columns that differ within the ball, the model's outputs included."""

    def leaves_alone(self, row: s.Row) -> bool:
        kinds = {node.kind for node in s.walk(row) if isinstance(node, s.Outcome)}
        return kinds <= {"actual"} and self.moved.isdisjoint(s.columns_in(row))

    def extreme(self, term: s.Term, known: Sequence[s.Row]) -> int | None:
        """Where the term lies among its values in the ball, on rows of which `known` is true."""
        match term:
            case s.Probability(event, None) | s.Count(event):
                return self._of_event(event, known)
            case s.Probability(event, condition) if condition and self.leaves_alone(condition):
                return self._of_event(event, [*known, condition])
            case s.Statistic():
                return self._of_statistic(named(term.name), term.of_class, known)
        return None

    def _of_statistic(
        self, metric: Metric, of_class: s.Literal | None, known: Sequence[s.Row]
    ) -> int | None:
        worst = -metric.better if metric.worsens_with_errors else None
        if self.roles.task == "regression":
            if self.target is None:
                return worst
            return metric.leans * (HIGHEST if self.target == "higher" else LOWEST) or None
        if isinstance(metric, Rate) and metric.event is not None:
            is_said, is_true = metric.event
            conditions = [] if is_true is None else [_is("actual", of_class, is_true)]
            return self._of_event(_is("predicted", of_class, is_said), [*known, *conditions])
        if self.roles.task == "binary" and self.target is None:
            return worst
        is_overall = metric.is_overall and of_class is None
        return self._of_event(s.Outcome("correct"), known) if is_overall else None

    def _of_event(self, event: s.Row, known: Sequence[s.Row]) -> int | None:
        """Tries each true class: the event must be just the aim, or just its opposite."""
        if self.leaves_alone(event):
            return CONSTANT
        if self.roles.task == "regression":
            return None
        classes = self._classes(event, *known)
        ends = set()
        for actual in [*classes, None]:
            if any(self._truth(row, None, actual)[1] < 1 for row in known):
                continue
            truths = [self._truth(event, said, actual) for said in classes]
            if len(set(truths)) == 1 and truths[0][0] == truths[0][1]:
                continue
            if self.target is None and actual is None:
                return None  # such a row was moved away from its decision
            target = None if self.target is None else self._class(self.target)
            aims = [said == target if target is not None else said != actual for said in classes]
            patterns = {HIGHEST: aims, LOWEST: [not aim for aim in aims]}
            matches = (end for end, its in patterns.items() if truths == [(t, t) for t in its])
            ends.add(next(matches, None))
        return None if len(ends) > 1 else ends.pop() if ends else CONSTANT

    def _classes(self, *rows: s.Row) -> list[_Class]:
        if self.roles.task == "binary":
            return [0, 1]
        outcomes = (node for row in rows for node in s.walk(row) if isinstance(node, s.Outcome))
        named = {self._class(class_key(outcome.of_class)) for outcome in outcomes}
        return [*named | {self._class(self.target), 0, 1}]

    def _class(self, key: str | None) -> _Class:
        if self.roles.task == "binary":
            return int(names_positive(key, self.roles))
        return key or self.roles.positive_label or 0

    def _truth(self, row: s.Row, said: _Class | None, actual: _Class | None) -> _Truth:
        """With `said` None any decision is possible; with `actual` None the label is missing."""
        match row:
            case s.Not(body):
                least, greatest = self._truth(body, said, actual)
                return 1 - greatest, 1 - least
            case s.And(parts) | s.Or(parts):
                pick = min if isinstance(row, s.And) else max
                truths = [self._truth(part, said, actual) for part in parts]
                return pick(truth[0] for truth in truths), pick(truth[1] for truth in truths)
            case s.Outcome("actual", of_class):
                is_true = actual == self._class(class_key(of_class))
                return _UNDECIDED if actual is None else (is_true, is_true)
            case s.Outcome("predicted", of_class) if said is not None:
                is_said = said == self._class(class_key(of_class))
                return is_said, is_said
            case s.Outcome("correct") if said is not None:
                return _UNDECIDED if actual is None else (said == actual, said == actual)
        return _ANY


def _is(kind: s.OutcomeKind, of_class: s.Literal | None, holds: bool) -> s.Row:
    outcome = s.Outcome(kind, of_class)
    return outcome if holds else s.Not(outcome)

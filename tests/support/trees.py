"""Seeded random syntax trees that use the whole grammar, with awkward names and numbers."""

from fractions import Fraction

from fairpipe.statel import syntax as s
from fairpipe.statel.lexer import OPERATORS, OUTCOMES

NAMES = ["age", "größe", "性别", "_x1", "control", "flip_rate", "p", "AND"]
AWKWARD = ["count", "P", "true", "a b", "", "1st", "a`b", "`", "it's", '"', "#x", "a\nb", "“x”"]
NUMBERS = ["0", "1", "-3", "4/5", "1/3", "-22/7", "1e-3", "1e-30", "25e40", "1e300", "1/1024"]


class Trees:
    def __init__(self, rng):
        self.rng = rng

    def pick(self, *makers):
        return self.rng.choice(makers)()

    def coin(self):
        return self.rng.random() < 0.5

    def several(self, make, least=1):
        return tuple(make() for _ in range(self.rng.randint(least, 3)))

    def name(self):
        return self.rng.choice(NAMES + AWKWARD)

    def number(self):
        return self.pick(
            lambda: Fraction(self.rng.choice(NUMBERS)), lambda: Fraction(self.rng.random())
        )

    def literal(self):
        return s.Literal(self.pick(self.number, self.name, self.coin))

    def maybe(self, make):
        return make() if self.coin() else None

    def grouping(self, without=()):
        return tuple(dict.fromkeys(n for n in self.several(self.name) if n not in without))

    def connective(self, part):
        return self.pick(
            lambda: s.Not(part()),
            lambda: s.And(self.several(part, 2)),
            lambda: s.Or(self.several(part, 2)),
            lambda: s.Implies(part(), part()),
        )

    def row(self, depth=2):
        if depth and self.coin():
            return self.connective(lambda: self.row(depth - 1))
        column, operator = s.Column(self.name()), self.rng.choice(OPERATORS)
        kind, value = self.rng.choice(OUTCOMES), self.literal()
        return self.rng.choice(
            [
                s.Constant(self.coin()),
                column,
                s.Compare(column, operator, value),
                s.Compare(value, operator, column),
                s.Compare(value, operator, value),
                s.Compare(column, operator, s.Column(self.name())),
                s.OneOf(column, (value,) * self.rng.randint(1, 2), self.coin()),
                s.IsMissing(column, self.coin()),
                s.Outcome(kind, None if kind == "correct" else self.maybe(self.literal)),
            ]
        )

    def disparity(self):
        by = self.grouping()
        against = self.maybe(lambda: tuple(self.literal() for _ in by))
        control = self.grouping(without=by) if self.coin() else ()
        kind, direction = (
            self.rng.choice(["ratio", "gap"]),
            self.rng.choice([None, "below", "above"]),
        )
        return s.Disparity(kind, self.term(), by, against, control, against and direction)

    def term(self):
        variable = self.rng.choice([self.grouping(), s.Outcome("predicted"), s.Outcome("actual")])
        return self.pick(
            lambda: s.Probability(self.row(), self.maybe(self.row)),
            lambda: s.Count(self.row()),
            lambda: s.Mean(self.name()),
            lambda: s.Statistic(self.rng.choice(["recall", "control"]), self.maybe(self.literal)),
            lambda: s.Distance(self.rng.choice(["tv", "winf"]), variable, self.row(), self.row()),
            lambda: s.Change(self.term(), self.name()),
            lambda: s.FlipRate(self.name()),
            self.disparity,
        )

    def interval(self):
        low, high = sorted([self.number(), self.number()])
        return s.Interval(low, high, low < high and self.coin(), low < high and self.coin())

    def formula(self, depth=3):
        def body():
            return self.formula(depth - 1)

        if depth and self.rng.random() < 0.8:
            return self.pick(
                *[lambda: self.connective(body)] * 4,
                lambda: s.Given(self.row(), body()),
                lambda: s.After(self.name(), body()),
                lambda: s.Knowledge(self.rng.choice(["known", "possible"]), self.name(), body()),
                lambda: s.ForEach(self.grouping(), body()),
            )
        return self.pick(
            lambda: s.Test(self.term(), s.Bound(self.rng.choice(OPERATORS), self.number())),
            lambda: s.Test(self.term(), self.several(self.interval)),
            lambda: s.Reference(self.rng.choice(NAMES)),
            lambda: s.Constant(self.coin()),
        )

"""Seeded random worlds, with weights and missing values, and formulas that make sense in them."""

import math
import random
from fractions import Fraction

import polars as pl

import fairpipe
from fairpipe.statel import syntax as s
from fairpipe.statel.lexer import OPERATORS, OUTCOMES
from fairpipe.statel.parser import parse_row
from fairpipe.statel.printer import to_text
from tests.support import naive
from tests.support.naive_rows import World
from tests.support.trees import Trees

TASKS = ["binary", "multiclass", "binary", "regression", "binary", "soft"]
# Eighths, so that a float holds each value, and each sum of them, exactly.
EIGHTHS = [n / 8 for n in range(9)]
CELLS = {
    "g": ["a", "b", "c", "a", "b"],
    "h": [0, 1],
    "z": [-1, 0, 2],
    "flag": [True, False],
    "x": [-1.5, 0.0, 0.5, 0.5, 4.0],
}
TYPES = {
    "g": [pl.String, pl.Categorical, pl.Enum(["c", "unused", "b", "a"])],
    "h": [pl.Int64, pl.UInt8, pl.Float64],
    "z": [pl.Int64, pl.Int8, pl.Float32],
    "x": [pl.Float64, pl.Float32],
    "whole_weight": [pl.Int64, pl.UInt8, pl.Float32],
}
ATOMS = [
    *("g == 'a'", "g != 'b'", "g in ('a', 'c')", "g not in ('c')", "g < 'b'", "g is missing"),
    *("h == 1", "h < z", "z >= 0", "z > -1/2", "0 != z", "z in (-1, 2)", "z not in (0.5, 0)"),
    *("x <= 0.5", "x > z", "x != 0", "x is not missing", "flag", "flag == false", "true"),
    *("g == 'nobody'", "y is missing"),
]
GROUPINGS = [("g",), ("g",), ("h",), ("flag",), ("g", "h"), ("flag", "z")]
RESHAPING = {
    "some": [{"filter": "z >= 0 or flag"}],
    "known_x": [{"filter": "x < 1"}],
    "filled": [{"fill_missing": {"x": 4}}],
    "merged": [{"recode": {"g": {"c": "a"}}}],
    "firsts": [{"deduplicate": {"by": ["z", "g"]}}],
    "none": [{"filter": "z > 9"}],
}
DECIDING = {
    "binary": {
        "strict": [{"threshold": 0.75}],
        "rival": [{"use": {"score": "q", "threshold": 0.5}}],
        "top": [{"threshold": {"top": 3}}],
    },
    "multiclass": {"rival": [{"use": {"prediction": "q"}}]},
    "regression": {"rival": [{"use": {"prediction": "q"}}]},
    "soft": {"rival": [{"use": {"score": "q", "threshold": "soft"}}]},
}


class RandomAudit(Trees):
    def __init__(self, seed):
        super().__init__(random.Random(seed))
        self.task = TASKS[seed % len(TASKS)]
        self.has_classes = self.task in ("binary", "multiclass")
        self.config = self._config()
        self.rows = self.draw_rows(self.rng.choice([8, 25, 40, 60]))
        self.extra_terms = []
        self.reads_rows = True
        """Whether to draw terms that counts alone cannot answer."""
        self.world = World.of(self.rows, self.config)
        self.config["definitions"] = {"defined": to_text(self.test())}

    def run(self, formulas):
        checks = [{"name": f"c{i}", "formula": to_text(f)} for i, f in enumerate(formulas)]
        return fairpipe.check(
            self.config | {"checks": checks, "selective_labels": "accept"}, self.frame()
        )

    def frame(self):
        """The rows, in types that vary with the seed and must make no difference."""
        types = {name: self.rng.choice(choices) for name, choices in TYPES.items()}
        return pl.DataFrame(self.rows).cast(types)

    def _config(self):
        choice, deciding = self.rng.choice, DECIDING[self.task]
        scored = {"binary": 0.5, "soft": "soft"}.get(self.task)
        weight = choice([None, "whole_weight", "whole_weight", "fractional_weight"])
        both = RESHAPING["some"] + [*deciding.values()][-1]
        return {
            "name": "random",
            "columns": {"label": "y", "score" if scored else "prediction": "p"}
            | ({"weight": weight} if weight else {}),
            **({"threshold": scored} if scored else {"task": self.task}),
            **({"weights": "counts"} if weight == "whole_weight" and self.coin() else {}),
            "missing": "skip",
            "groups": choice([[], [], ["g"]]),
            "min_group_size": choice([1, 1, 2, 5]),
            "expect_groups": choice([{}, {}, {"g": ["a", "b"]}, {"g": ["c", "d"], "h": [1]}]),
            "transforms": RESHAPING | deciding | {"both": both},
            "relations": {
                "near": {"worlds": ["self", "some", *deciding]},
                "far": {"worlds": self.rng.sample([*RESHAPING, "both"], 2)},
            },
        }

    def draw_rows(self, count, gaps=(0, 0.1, 0.25)):
        labels = {"multiclass": ["u", "v", "w"], "regression": [-1.0, 0.5, 2.0]}.get(self.task)
        cells = CELLS | {"y": labels or [0, 1], "p": labels or EIGHTHS, "q": labels or EIGHTHS}
        gaps = {name: self.rng.choice(gaps) for name in cells}

        def cell(name, index):
            values = cells[name]
            # The first rows show every class and decision, and give every column its type.
            if index < 3:
                return values[7 * index % len(values)]
            if self.rng.random() >= gaps[name]:
                return self.rng.choice(values)
            return math.nan if isinstance(values[0], float) and self.coin() else None

        return [
            {name: cell(name, index) for name in cells}
            | {"whole_weight": self.rng.choice([1, 1, 2, 3, 200, 0, None][: 5 if index < 3 else 7])}
            | {"fractional_weight": self.rng.choice(EIGHTHS[index < 3 :]) * 3}
            for index in range(count)
        ]

    def of_class(self):
        if self.task == "multiclass":
            return s.Literal(self.rng.choice("uvw"))
        if self.task == "binary" and self.rng.random() < 0.2:
            return s.Literal(Fraction(self.coin()))
        return None

    def row(self, depth=2):
        if depth and self.rng.random() < 0.35:
            return self.connective(lambda: self.row(depth - 1))
        if self.has_classes and self.rng.random() < 0.4:
            kind = self.rng.choice(OUTCOMES)
            return s.Outcome(kind, None if kind == "correct" else self.of_class())
        return parse_row(self.rng.choice(ATOMS))

    def name(self):
        return self.rng.choice([*self.config["transforms"]])

    def statistic(self):
        if self.task == "regression":
            return s.Statistic(self.rng.choice(["mean_prediction", *naive.LOSSES]))
        name = self.rng.choice([*naive.RATES, *naive.ALIASES, "positive_rate", "base_rate"])
        return s.Statistic(name, None if name == "accuracy" and self.coin() else self.of_class())

    def deciding(self):
        """The transformations that keep every row."""
        return [name for name in DECIDING[self.task] if name in self.config["transforms"]]

    def probability(self):
        return s.Probability(self.row(), self.maybe(self.row))

    def distance(self):
        kind = self.rng.choice(["tv", "tv", "winf"])
        variables = [("x",), ("z",), ("z", "h")] + ([("g",), ("g", "flag")] if kind == "tv" else [])
        if self.task == "regression" or (self.has_classes and kind == "tv"):
            variables += [s.Outcome("predicted"), s.Outcome("actual")]
        return s.Distance(kind, self.rng.choice(variables), self.row(1), self.row(1))

    def disparity(self, depth):
        by = self.rng.choice(GROUPINGS)
        key = [self.rng.choice(CELLS[column]) for column in by]
        against = tuple(s.Literal(Fraction(v) if type(v) is int else v) for v in key)
        kind = self.rng.choice(["ratio", "gap"])
        return s.Disparity(kind, self.term(depth - 1), by, self.rng.choice([None, None, against]))

    def term(self, depth=2):
        if depth and self.rng.random() < 0.2 * depth + 0.1:
            return self.pick(
                *[lambda: self.disparity(depth)] * 3,
                lambda: s.Change(self.term(depth - 1), self.name()),
            )
        if not self.reads_rows:
            return self.pick(self.statistic, self.probability, lambda: s.Count(self.row()))
        if self.has_classes and self.rng.random() < 0.05:
            return s.FlipRate(self.rng.choice(self.deciding()))
        return self.pick(
            *[self.statistic, self.probability] * 2,
            lambda: s.Count(self.row()),
            lambda: s.Mean(self.rng.choice(["x", "z"])),
            self.distance,
            *self.extra_terms,
        )

    def test(self, draw_term=None):
        """Its numbers are often the term's very value, where exact arithmetic decides."""
        term = (draw_term or self.term)()
        try:
            value = naive.value(term, self.world)
        except naive.TooCloseError:
            return self.test(draw_term)

        def number():
            if isinstance(value, Fraction) and self.coin():
                return value
            nudge = Fraction(1, 997) if isinstance(value, float) else 0
            # A bound on a share that is beyond 1 is refused.
            return min(Fraction(self.rng.randint(0, 6), 6) + nudge, 1 - nudge)

        def interval():
            low, high = sorted([number(), number()])
            return s.Interval(low, high, low < high and self.coin(), low < high and self.coin())

        bound = s.Bound(self.rng.choice(OPERATORS), number())
        return s.Test(term, self.several(interval) if self.rng.random() < 0.25 else bound)

    def formula(self, depth=3):
        def body():
            return self.formula(depth - 1)

        if not depth or self.rng.random() < 0.3:
            rare = [s.Reference("defined"), s.Constant(self.coin()), s.Constant(False)]
            return self.rng.choice(rare) if self.rng.random() < 0.12 else self.test()
        kind, relation = self.rng.choice(["known", "possible"]), self.rng.choice(["near", "far"])
        return self.pick(
            *[lambda: s.Given(self.row(), body()), lambda: s.After(self.name(), body())] * 2,
            lambda: self.connective(body),
            lambda: s.Knowledge(kind, relation, body()),
            lambda: s.ForEach(self.rng.choice(GROUPINGS), body()),
        )

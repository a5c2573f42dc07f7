"""Worlds as lists of dicts, for the naive evaluator. None stands for missing and undecided."""

import operator
from dataclasses import dataclass, replace
from fractions import Fraction

from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse_row

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


def negation(value):
    return None if value is None else not value


def conjunction(values):
    values = list(values)
    return False if False in values else None if None in values else True


def disjunction(values):
    return negation(conjunction(map(negation, values)))


def connective(node, value_of):
    """Kleene's logic, which rows and verdicts share."""
    match node:
        case s.Constant(value):
            return value
        case s.Not(body):
            return negation(value_of(body))
        case s.And(parts):
            return conjunction(map(value_of, parts))
        case s.Or(parts):
            return disjunction(map(value_of, parts))
    return disjunction([negation(value_of(node.premise)), value_of(node.conclusion)])


@dataclass(frozen=True)
class World:
    """Each row holds its cells, and its decision under the key `predicted`."""

    rows: list
    config: dict
    score: str | None
    threshold: object
    fixed: tuple = ()
    """The columns of the groupings that this world is a group of."""
    previous: "World | None" = None
    """The previous run's rows, under the same restrictions and transformations."""

    @classmethod
    def of(cls, rows, config):
        def exact(cell):
            return (None if cell != cell else Fraction(cell)) if isinstance(cell, float) else cell

        rows = [{name: exact(cell) for name, cell in row.items()} for row in rows]
        columns = config["columns"]
        world = cls(rows, config, columns.get("score"), config.get("threshold"))
        if "prediction" in columns:
            return world.with_column("predicted", lambda row: row[columns["prediction"]])
        return world.decided()

    def with_column(self, name, cell):
        return replace(self, rows=[row | {name: cell(row)} for row in self.rows])

    def decided(self):
        def decision(row):
            score = row[self.score]
            if score is None or self.threshold == "soft":
                return score
            return int(score >= self.threshold)

        return self.with_column("predicted", decision)

    def keeping(self, keep):
        return replace(self, rows=[row for row in self.rows if keep(row)])

    def where(self, condition):
        kept = self.keeping(lambda row: self.holds(condition, row))
        return replace(kept, previous=self.previous and self.previous.where(condition))

    def group(self, grouping, key):
        kept = self.keeping(lambda row: tuple(row[column] for column in grouping) == key)
        previous = self.previous and self.previous.group(grouping, key)
        return replace(kept, fixed=self.fixed + grouping, previous=previous)

    def label(self, row):
        return row[self.config["columns"]["label"]]

    def weight(self, row):
        column = self.config["columns"].get("weight")
        return 1 if column is None else row[column] or 0

    def total(self):
        return Fraction(sum(map(self.weight, self.rows)))

    def count(self):
        return self.total() if self.config.get("weights") == "counts" else Fraction(len(self.rows))

    def holds(self, node, row):
        match node:
            case s.Column(name):
                return row[name]
            case s.Literal(value):
                return value
            case s.Compare(left, sign, right):
                sides = [self.holds(left, row), self.holds(right, row)]
                return None if None in sides else COMPARISONS[sign](*sides)
            case s.OneOf(column, values, negated):
                found = disjunction(self.holds(s.Compare(column, "==", v), row) for v in values)
                return negation(found) if negated else found
            case s.IsMissing(column, negated):
                return (row[column.name] is None) != negated
            case s.Outcome(kind, of_class):
                return self._outcome(kind, 1 if of_class is None else of_class.value, row)
        return connective(node, lambda part: self.holds(part, row))

    def _outcome(self, kind, positive, row):
        pair = [row["predicted"], self.label(row)]
        predicted, actual = (None if value is None else value == positive for value in pair)
        return {
            "predicted": predicted,
            "actual": actual,
            "correct": None if None in pair else pair[0] == pair[1],
            "tp": conjunction([predicted, actual]),
            "fp": conjunction([predicted, negation(actual)]),
            "fn": conjunction([negation(predicted), actual]),
            "tn": conjunction([negation(predicted), negation(actual)]),
        }[kind]

    def after(self, name):
        if name == "previous":
            return self.previous or replace(self, rows=[])
        return self if name == "self" else self.through(self.config["transforms"][name])

    def through(self, steps):
        world = replace(self, previous=None)
        for step in steps:
            world = world._stepped(step)
        return replace(world, previous=self.previous and self.previous.through(steps))

    def _stepped(self, step):
        match step:
            case {"filter": text}:
                return self.where(parse_row(text))
            case {"threshold": {"top": places}}:
                return self._top(places)
            case {"threshold": threshold}:
                return replace(self, threshold=threshold).decided()
            case {"use": {"score": score, "threshold": threshold}}:
                return replace(self, score=score, threshold=threshold).decided()
            case {"use": {"prediction": column}}:
                return self.with_column("predicted", lambda row: row[column])
            case {"fill_missing": {"x": value}}:
                filled = self.with_column("x", lambda row: value if row["x"] is None else row["x"])
                # What was binned from the column follows it.
                bins = (each for each in self.config.get("prepare", []) if "bin" in each)
                is_later = step not in self.config.get("prepare", [])
                return replace(filled.through([*bins] * is_later), previous=filled.previous)
            case {"recode": {"g": names}}:
                return self.with_column("g", lambda row: names.get(row["g"], row["g"]))
            case {"deduplicate": {"by": columns}}:
                return self._first_of_each(columns)
            case {"drop_missing": columns}:
                return self.keeping(lambda row: all(row[name] is not None for name in columns))
            case {"bin": {"column": column, "edges": edges, "labels": labels, "into": into}}:
                return self.with_column(into, lambda row: _band(row[column], edges, labels))
            case {"derive": {"x": text}}:
                left, right = text.split(" + ")
                return self.with_column("x", lambda row: _sum(row[left], row[right]))
        raise NotImplementedError(step)

    def _first_of_each(self, columns):
        is_counted, kept, seen = self.config.get("weights") == "counts", [], set()
        for row in self.keeping(lambda row: not is_counted or row["whole_weight"] != 0).rows:
            key = tuple(row[column] for column in columns)
            if None in key or (is_counted and row["whole_weight"] is None):
                kept.append(row)
            elif key not in seen:
                kept.append(row | {"whole_weight": 1} if is_counted else row)
                seen.add(key)
        return replace(self, rows=kept)

    def _top(self, places):
        def is_in(score):
            higher = s.Compare(s.Column(self.score), ">", s.Literal(score))
            return int(self.where(higher).count() < places)

        decisions = {x: is_in(x) for x in {row[self.score] for row in self.rows} - {None}}
        return self.with_column("predicted", lambda row: decisions.get(row[self.score]))


def _band(value, edges, labels):
    return None if value is None else labels[sum(value >= edge for edge in edges)]


def _sum(*values):
    return None if None in values else sum(values)

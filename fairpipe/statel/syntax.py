"""The syntax tree. Nodes are immutable and compare by value."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Generic, TypeAlias, TypeVar

Operator = typing.Literal["<", "<=", "==", "!=", ">=", ">"]
OutcomeKind = typing.Literal["predicted", "actual", "correct", "tp", "tn", "fp", "fn"]
DisparityKind = typing.Literal["ratio", "gap", "smd"]
Direction = typing.Literal["below", "above"]
Grouping: TypeAlias = tuple[str, ...]
Part = TypeVar("Part", covariant=True)

PREVIOUS = "previous"
BASELINE = "baseline"
SELF = "self"


@dataclass(frozen=True)
class Node:
    """Anything in the tree."""


@dataclass(frozen=True)
class Literal(Node):
    value: Fraction | str | bool
    # Python holds True equal to 1; the language does not.
    kind: type = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", type(self.value))


# Connectives, which row formulas and dataset formulas share.


@dataclass(frozen=True)
class Constant(Node):
    value: bool


@dataclass(frozen=True)
class Not(Node, Generic[Part]):
    body: Part


@dataclass(frozen=True)
class And(Node, Generic[Part]):
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Or(Node, Generic[Part]):
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Implies(Node, Generic[Part]):
    premise: Part
    conclusion: Part


# Row formulas.


@dataclass(frozen=True)
class Column(Node):
    name: str


@dataclass(frozen=True)
class Compare(Node):
    left: Column | Literal
    operator: Operator
    right: Column | Literal


@dataclass(frozen=True)
class OneOf(Node):
    column: Column
    values: tuple[Literal, ...]
    negated: bool = False


@dataclass(frozen=True)
class IsMissing(Node):
    column: Column
    negated: bool = False


@dataclass(frozen=True)
class Outcome(Node):
    kind: OutcomeKind
    of_class: Literal | None = None


Row: TypeAlias = (
    "Constant | Not[Row] | And[Row] | Or[Row] | Implies[Row]"
    " | Column | Compare | OneOf | IsMissing | Outcome"
)


# Terms.


@dataclass(frozen=True)
class Probability(Node):
    event: Row
    condition: Row | None = None


@dataclass(frozen=True)
class Count(Node):
    row: Row


@dataclass(frozen=True)
class Mean(Node):
    column: str


@dataclass(frozen=True)
class Statistic(Node):
    name: str
    of_class: Literal | None = None


@dataclass(frozen=True)
class Disparity(Node):
    kind: DisparityKind
    term: Term
    by: Grouping
    against: tuple[Literal, ...] | None = None
    control: Grouping = ()
    """Strata: each group's value is standardised to their common mix."""
    direction: Direction | None = None
    """Only a group on this side of `against` counts against the test."""
    is_adjusted: bool = False
    """A regression allows for the columns of `control`, in place of their strata."""


@dataclass(frozen=True)
class Distance(Node):
    kind: typing.Literal["tv", "winf"]
    variable: Grouping | Outcome
    left: Row
    right: Row


@dataclass(frozen=True)
class Change(Node):
    term: Term
    world: str


@dataclass(frozen=True)
class FlipRate(Node):
    """The share of decisions that a transformation changes."""

    world: str


Term: TypeAlias = Probability | Count | Mean | Statistic | Disparity | Distance | Change | FlipRate


# Dataset formulas.


@dataclass(frozen=True)
class Interval(Node):
    low: Fraction
    high: Fraction
    low_open: bool = False
    high_open: bool = False


@dataclass(frozen=True)
class Bound(Node):
    operator: Operator
    number: Fraction


@dataclass(frozen=True)
class Test(Node):
    term: Term
    allowed: Bound | tuple[Interval, ...]

    __test__ = False  # pytest would try to collect it


@dataclass(frozen=True)
class Given(Node):
    row: Row
    body: Formula


@dataclass(frozen=True)
class After(Node):
    transform: str
    body: Formula


@dataclass(frozen=True)
class Knowledge(Node):
    kind: typing.Literal["known", "possible"]
    relation: str
    body: Formula


@dataclass(frozen=True)
class ForEach(Node):
    grouping: Grouping
    body: Formula


@dataclass(frozen=True)
class Reference(Node):
    """The name of a definition."""

    name: str


Formula: TypeAlias = (
    "Constant | Not[Formula] | And[Formula] | Or[Formula] | Implies[Formula]"
    " | Test | Given | After | Knowledge | ForEach | Reference"
)


def children(node: Node) -> list[Node]:
    found = []
    for value in vars(node).values():
        if isinstance(value, Node):
            found.append(value)
        elif isinstance(value, tuple) and value and isinstance(value[0], Node):
            found += value
    return found


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, left to right."""
    stack = [node]
    while stack:
        yield (current := stack.pop())
        stack += children(current)[::-1]


def columns_in(node: Node) -> list[str]:
    """Every column that is named at or below the node."""
    names: list[str] = []
    for part in walk(node):
        match part:
            case Column(name) | Mean(name):
                names.append(name)
            case ForEach(grouping=grouping) | Distance(variable=tuple() as grouping):
                names.extend(grouping)
            case Disparity(by=by, control=control):
                names.extend(by + control)
    return list(dict.fromkeys(names))


def names_decision(node: Node) -> bool:
    return any(isinstance(each, Outcome) and each.kind != "actual" for each in walk(node))


def names_label(node: Node) -> bool:
    return any(isinstance(each, Outcome) and each.kind != "predicted" for each in walk(node))


def grouped(term: Term) -> tuple[Term, Grouping]:
    """What a disparity compares, and by which columns; any other term, by none."""
    return (term.term, term.by) if isinstance(term, Disparity) else (term, ())


def needs_one_part(formula: Formula) -> bool:
    """Whether it holds as soon as one of its parts does, with a premise taken as negated."""
    is_possible = isinstance(formula, Knowledge) and formula.kind == "possible"
    return is_possible or isinstance(formula, Or | Implies)

"""Row formulas as Polars expressions: true, false, or null where undecided."""

import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime, time
from fractions import Fraction
from functools import partial
from zoneinfo import ZoneInfo

import polars as pl

from fairpipe.base.errors import ColumnTypeError, InputError
from fairpipe.data import outcomes
from fairpipe.data.categories import is_own
from fairpipe.data.keys import key_of
from fairpipe.data.ordering import unless_numbers
from fairpipe.data.world import World
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import OPERATORS


def row_expression(row: s.Row, world: World) -> pl.Expr:
    return connect(row, lambda part: _atom(part, world))


def connect(row: s.Row, shortcut: Callable[[s.Row], pl.Expr | None]) -> pl.Expr:
    """Kleene's connectives over the largest parts for which `shortcut` has an expression."""
    if (expression := shortcut(row)) is not None:
        return expression
    match row:
        case s.Constant(value):
            return pl.lit(value)
        case s.Not(body):
            return ~connect(body, shortcut)
        case s.And(parts):
            return pl.all_horizontal(connect(part, shortcut) for part in parts)
        case s.Or(parts):
            return pl.any_horizontal(connect(part, shortcut) for part in parts)
        case s.Implies(premise, conclusion):
            return ~connect(premise, shortcut) | connect(conclusion, shortcut)
    raise AssertionError(f"no expression for {row}")


def outcome_expression(outcome: s.Outcome, world: World) -> pl.Expr:
    of_class = class_key(outcome.of_class)
    match outcome.kind:
        case "predicted":
            return outcomes.predicted(world, of_class)
        case "actual":
            return outcomes.actual(world, of_class)
        case "correct":
            return outcomes.correct(world)
    said, true = outcomes.predicted(world, of_class), outcomes.actual(world, of_class)
    return (said if outcome.kind in ("tp", "fp") else ~said) & (
        true if outcome.kind in ("tp", "fn") else ~true
    )


def class_key(of_class: s.Literal | None) -> str | None:
    return None if of_class is None else key_of(of_class.value)


def classes_named(node: s.Node) -> list[str]:
    named = (part.of_class for part in s.walk(node) if isinstance(part, s.Outcome | s.Statistic))
    return [key_of(of_class.value) for of_class in named if of_class is not None]


def comparisons(node: s.Node) -> list[tuple[str, s.Operator, s.Literal]]:
    """Every column that is compared with a literal, with the operator and that literal."""
    found: list[tuple[str, s.Operator, s.Literal]] = []
    for part in s.walk(node):
        match part:
            case s.Compare(s.Column(name), sign, s.Literal() as literal):
                found.append((name, sign, literal))
            case s.Compare(s.Literal() as literal, sign, s.Column(name)):
                found.append((name, sign, literal))
            case s.OneOf(s.Column(name), values):
                found.extend((name, "==", literal) for literal in values)
    return found


def numeric_columns(node: s.Node) -> frozenset[str]:
    """The columns that only numbers can fill."""
    names = {name for name, _, literal in comparisons(node) if literal.kind is Fraction}
    for part in s.walk(node):
        match part:
            case s.Mean(name):
                names.add(name)
            case s.Distance("winf", tuple() as columns):
                names.update(columns)
    return frozenset(names)


def code_columns(node: s.Node) -> frozenset[str]:
    """The columns whose values name groups, or are compared with names."""
    names = {name for name, _, literal in comparisons(node) if literal.kind is str}
    for part in s.walk(node):
        match part:
            case s.ForEach(grouping) | s.Distance("tv", tuple() as grouping):
                names.update(grouping)
            case s.Disparity(by=by, control=control):
                names.update(by if part.is_adjusted else by + control)
    return frozenset(names)


def date_columns(node: s.Node) -> frozenset[str]:
    """The columns whose comparisons would go wrong if they held dates as text."""
    names = {
        name
        for name, sign, literal in comparisons(node)
        if _is_date(literal) or (literal.kind is str and sign not in ("==", "!="))
    }
    for part in s.walk(node):
        match part:
            case s.Compare(s.Column(left), _, s.Column(right)):
                names.update((left, right))
    return frozenset(names)


def _is_date(literal: s.Literal) -> bool:
    return re.match(r"\d{4}-\d\d-\d\d($|[ T]\d)", str(literal.value)) is not None


def _atom(row: s.Row, world: World) -> pl.Expr | None:
    match row:
        case s.Outcome():
            return outcome_expression(row, world)
        case s.IsMissing(s.Column(name), negated):
            return world.column(name).is_not_null() if negated else world.column(name).is_null()
        case s.Column(name):
            if _kind(world.dtype(name)) not in ("true or false", None):
                raise InputError(
                    f"column {name!r} holds {_kind(world.dtype(name))}, not true or false; "
                    f"compare it with a value, as in {to_text(row)} == …"
                )
            return world.column(name).cast(pl.Boolean)
        case s.Compare():
            return _compare(row, world)
        case s.OneOf(column, values, negated):
            tests = [_compare(s.Compare(column, "==", value), world) for value in values]
            found = pl.any_horizontal(tests)
            return ~found if negated else found
    return None


def _compare(row: s.Compare, world: World) -> pl.Expr:
    compare = OPERATORS[row.operator]
    left, right = row.left, row.right
    if isinstance(left, s.Literal) and isinstance(right, s.Literal):
        if left.kind is not right.kind:
            raise InputError(f"{to_text(row)} compares values of different kinds")
        return pl.lit(compare(left.value, right.value))
    kinds = [_kind(world.dtype(side.name)) for side in (left, right) if isinstance(side, s.Column)]
    if None in kinds:
        return pl.lit(None, dtype=pl.Boolean)
    if len(set(kinds)) > 1:
        raise ColumnTypeError(f"{to_text(row)} compares {kinds[0]} with {kinds[1]}")
    one, other = _operand(left, right, row, world), _operand(right, left, row, world)
    if kinds == ["text", "text"] and row.operator not in ("==", "!="):
        checked = partial(unless_numbers, place=to_text(row))
        one = pl.map_batches([one, other], checked, pl.String, is_elementwise=True)
    result: pl.Expr = compare(one, other)
    return result


def _operand(
    side: s.Column | s.Literal, other: s.Column | s.Literal, row: s.Compare, world: World
) -> pl.Expr:
    if isinstance(side, s.Column):
        values, own = world.column(side.name), world.dtype(side.name)
        # Codes are quicker to match with a name than text is.
        is_coded = is_own(own) and isinstance(other, s.Literal) and row.operator in ("==", "!=")
        return values.cast(pl.String) if _kind(own) == "text" and not is_coded else values
    assert isinstance(other, s.Column)
    dtype = world.dtype(other.name)
    match _kind(dtype), side.value:
        case "true or false", bool():
            return pl.lit(side.value)
        case "text", str() if _is_date(side) and row.operator not in ("==", "!="):
            raise ColumnTypeError(
                f"{to_text(row)} would order dates as text; set `date_format` in `source`, or "
                f"make column {other.name!r} a date with `derive`"
            )
        case "text", str() as text:
            return pl.lit(unicodedata.normalize("NFC", text))
        case "numbers", Fraction() as number:
            return world.literal_for(other.name, number)
        case (("dates" | "times of day"), str() as text):
            return _moment(text, dtype, row, world.zone)
        case kind, _:
            remedy = {"text": "put the value in quotes", "numbers": "write a number, unquoted"}
            raise ColumnTypeError(
                f"{to_text(row)} compares unlike things: column {other.name!r} holds {kind}; "
                + remedy.get(str(kind), "compare it with a value of that kind")
            )


def _moment(text: str, dtype: pl.DataType, row: s.Compare, zone: str | None) -> pl.Expr:
    try:
        if dtype == pl.Time:
            return pl.lit(time.fromisoformat(text))
        if not isinstance(dtype, pl.Datetime):
            return pl.lit(date.fromisoformat(text))
        moment = datetime.fromisoformat(text)
    except ValueError:
        example = "14:30" if dtype == pl.Time else "2026-03-31"
        raise InputError(f'in {to_text(row)}, write the value like "{example}"') from None
    local = ZoneInfo(zone or "UTC")
    own = ZoneInfo(dtype.time_zone) if dtype.time_zone else local
    if moment.tzinfo is None:
        if zone is None and own.utcoffset(moment):
            raise InputError(
                f"{to_text(row)} may mean UTC or the column's zone; set `timezone: {own.key}` or "
                "`timezone: UTC`"
            )
        moment = moment.replace(tzinfo=local)
    moment = moment.astimezone(own)
    return pl.lit(moment if dtype.time_zone else moment.replace(tzinfo=None))


def _kind(dtype: pl.DataType) -> str | None:
    """What a column holds, in words; None for a column without any value."""
    if dtype == pl.Null:
        return None
    if dtype.is_numeric():
        return "numbers"
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "dates"
    return {pl.Boolean(): "true or false", pl.Time(): "times of day"}.get(dtype, f"{dtype} values")

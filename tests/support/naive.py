"""StatEL row by row, in fractions: an oracle that shares only the syntax tree with the audit.

A status is True, False or None (no_data). A value is a Fraction, a float where the audit works in
float64, or None (undefined).
"""

import itertools
import math
import operator
from collections import Counter
from fractions import Fraction

from fairpipe.statel import syntax as s
from fairpipe.statel.parser import parse
from tests.support.naive_rows import COMPARISONS, conjunction, connective, disjunction

# Numerator and denominator, as cells of the confusion matrix.
RATES = {
    "true_positive_rate": ("tp", "tp fn"),
    "false_negative_rate": ("fn", "tp fn"),
    "false_positive_rate": ("fp", "fp tn"),
    "true_negative_rate": ("tn", "fp tn"),
    "positive_predictive_value": ("tp", "tp fp"),
    "false_discovery_rate": ("fp", "tp fp"),
    "negative_predictive_value": ("tn", "tn fn"),
    "false_omission_rate": ("fn", "tn fn"),
    "accuracy": ("tp tn", "tp tn fp fn"),
    "false_negative_false_positive_fraction": ("fn", "fp"),
    "f_score": ("tp tp", "tp tp fp fn"),
}
LOSSES = {
    "mean_error": lambda e: e,
    "mean_absolute_error": abs,
    "mean_squared_error": lambda e: e**2,
}
ALIASES = {
    "selection_rate": "positive_rate",
    "recall": "true_positive_rate",
    "precision": "positive_predictive_value",
}
POSITIVE_RATE = s.Statistic("positive_rate")


class TooCloseError(Exception):
    """Rounding may rightly decide this either way."""


def status(formula, world):
    match formula:
        case s.Test(term, allowed):
            return _tested(_range(term, world), allowed)
        case s.Reference(name):
            return status(parse(world.config["definitions"][name]), world)
        case s.Given(row, s.Constant(False)):
            return not world.where(row).rows
        case s.Given(row, body):
            return _unless_empty(body, world.where(row))
        case s.After(name, body):
            return _unless_empty(body, world.after(name))
        case s.Knowledge(kind, relation, body):
            reached = map(world.after, world.config["relations"][relation]["worlds"])
            combined = conjunction if kind == "known" else disjunction
            return combined(_unless_empty(body, other) for other in reached)
        case s.ForEach(grouping, body):
            parts = groups(grouping, world).values()
            return conjunction([_unless_empty(body, part) for part in parts] or [None])
    return connective(formula, lambda part: status(part, world))


def reported_value(formula, world):
    match formula:
        case s.Test(term):
            return value(term, world)
        case s.Given(row, body):
            world = world.where(row)
        case s.After(name, body):
            world = world.after(name)
        case _:
            return None
    return reported_value(body, world) if world.rows else None


def _unless_empty(body, world):
    return status(body, world) if world.rows else None


def _tested(ends, allowed):
    if ends is None:
        return None
    if isinstance(allowed, s.Bound):
        edges = [allowed.number]
    else:
        edges = [edge for interval in allowed for edge in (interval.low, interval.high)]
    if any(isinstance(end, float) and abs(end - edge) < 1e-9 for end in ends for edge in edges):
        raise TooCloseError

    def satisfies(x):
        if isinstance(allowed, s.Bound):
            return COMPARISONS[allowed.operator](x, allowed.number)
        return any(
            (i.low < x if i.low_open else i.low <= x)
            and (x < i.high if i.high_open else x <= i.high)
            for i in allowed
        )

    # The answer changes only at an edge, so the edges and a point between each two tell all.
    points = sorted({*ends, *(edge for edge in edges if ends[0] <= edge <= ends[1])})
    answers = set(map(satisfies, points + [(a + b) / 2 for a, b in itertools.pairwise(points)]))
    return answers.pop() if len(answers) == 1 else None


def groups(grouping, world):
    """Each group's world. That of an expected group which is absent or too small is empty."""
    expected = world.config.get("expect_groups", {})
    found = {}
    for key in {tuple(row[column] for column in grouping) for row in world.rows}:
        part = world.group(grouping, key)
        if _is_set_aside(dict(zip(grouping, key, strict=True)), part, world):
            continue
        if None not in key and part.count() >= world.config.get("min_group_size", 1):
            found[key] = part
    for place, column in enumerate(grouping):
        for name in [] if column in world.fixed else expected.get(column, []):
            if all(key[place] != name for key in found):
                key = tuple(name if other == column else None for other in grouping)
                found[key] = world.keeping(lambda row: False)
    return found


def _is_set_aside(values, part, world):
    """As the hiring tables leave it out."""
    hiring = world.config.get("hiring", {})
    categories = values.keys() & {hiring.get("sex"), hiring.get("race")}
    jobs = tuple(values.keys() - categories)
    if not categories or jobs not in ((), (hiring.get("by"),)):
        return False
    everyone = world.group(jobs, tuple(values[job] for job in jobs)).count()
    is_small = hiring.get("exclude_under_2_percent") and 50 * part.count() < everyone
    return is_small or any(values[column] in hiring.get("unknown", []) for column in categories)


def _range(term, world, now=None):
    """The least and the greatest value that the term may have."""
    if not isinstance(term, s.Disparity):
        known = value(term, world)
        return None if known is None else (known, known)
    parts = groups(term.by, world)
    later = groups(term.by, now) if now else {}
    values = {
        key: value(term.term, part, later.get(key)) if part.rows else None
        for key, part in parts.items()
    }
    if term.control:
        values = _standardised(term, parts)
    if now:
        values = {key: x for key, x in values.items() if key in later or not parts[key].rows}
    defined = {key: number for key, number in values.items() if number is not None}
    against = term.against and tuple(literal.value for literal in term.against)
    if len(defined) < 2 or (against and against not in defined):
        return None
    pairs = [(defined[a], defined[b]) for a in defined for b in defined if against in (None, a)]
    pairs = [sorted(pair) for pair in pairs]
    if term.direction:
        pairs = [(defined[key], defined[against]) for key in defined if key != against]
        pairs = pairs if term.direction == "below" else [(b, a) for a, b in pairs]
    complete = len(defined) == len(values)
    if term.kind == "gap":
        gap = max(b - a for a, b in pairs)
        return gap, gap if complete else math.inf
    rounded = [number for number in defined.values() if isinstance(number, float)]
    if isinstance(term.term, s.Change | s.Disparity) and any(abs(x) < 1e-9 for x in rounded):
        raise TooCloseError
    if min(defined.values()) < 0:
        return None
    ratios = [Fraction(1) if a == b else a / b for a, b in pairs if b or a == b]
    if not ratios:
        return None
    ratio = min(ratios)
    ratio = float(ratio) if rounded else ratio
    # With a group unknown, even a range of one point is no value: the list marks that.
    return (ratio, ratio) if complete else [Fraction(0), ratio]


def _standardised(term, parts):
    """Each group's mean over the shared strata, which weigh as their pooled denominators do."""
    share = s.Probability(s.Outcome("predicted")) if term.term == POSITIVE_RATE else term.term
    cells = {}
    for key, part in parts.items():
        part = part if share.condition is None else part.where(share.condition)
        for row in part.rows:
            if (is_true := part.holds(share.event, row)) is not None and part.weight(row):
                stratum = cells.setdefault(tuple(row[column] for column in term.control), {})
                stratum.setdefault(key, Counter())[is_true] += part.weight(row)
    shared = [stratum for stratum in cells.values() if len(stratum) > 1]
    weights = [sum(cell.total() for cell in stratum.values()) for stratum in shared]

    def standardised(key):
        size = sum(stratum[key].total() for stratum in cells.values() if key in stratum)
        own = [stratum.get(key) for stratum in shared]
        if None in own or 2 * sum(cell.total() for cell in own) < size:
            return None
        rates = [Fraction(cell[True]) / cell.total() for cell in own]
        return _quotient(parts[key], sum(map(operator.mul, weights, rates)), sum(weights))

    return {key: _as_float(standardised(key)) for key in parts}


def value(term, world, now=None):
    """`now` is the world that an earlier one is compared with, in its groups alone."""
    match term:
        case s.Probability(event, condition):
            world = world if condition is None else world.where(condition)
            return _mean(world, lambda row: world.holds(event, row))
        case s.Count(row):
            return world.where(row).count()
        case s.Mean(column):
            return _as_float(_mean(world, lambda row: row[column]))
        case s.Statistic(name, of_class):
            return _statistic(ALIASES.get(name, name), of_class, world)
        case s.Distance():
            return _distance(term, world)
        case s.Change(inner, name):
            other = world.after(name)
            later = world if name == "previous" else now and now.after(name)
            values = [value(inner, world, now), value(inner, other, later)]
            return None if None in values or not other.rows else values[0] - values[1]
        case s.FlipRate(name):
            marked = world.with_column("before", lambda row: row["predicted"]).after(name)
            flipped = s.Compare(s.Column("before"), "!=", s.Column("predicted"))
            return value(s.Probability(flipped), marked)
    ends = _range(term, world, now)
    return ends[0] if isinstance(ends, tuple) and ends[0] == ends[1] else None


def _as_float(number):
    return None if number is None else float(number)


def _quotient(world, numerator, denominator):
    if denominator == 0:
        return None
    quotient = Fraction(numerator) / denominator
    return quotient if _has_whole_weights(world) else float(quotient)


def _has_whole_weights(world):
    return world.config["columns"].get("weight") != "fractional_weight"


def _mean(world, measure):
    known = [(world.weight(row), x) for row in world.rows if (x := measure(row)) is not None]
    return _quotient(world, sum(w * x for w, x in known), sum(w for w, _ in known))


def _statistic(name, of_class, world):
    task = world.config.get("task", "binary")
    if name == "mean_prediction":
        return value(s.Mean("predicted"), world)
    if name in LOSSES:
        known = world.keeping(lambda row: None not in (row["predicted"], world.label(row)))
        return _as_float(_mean(known, lambda r: LOSSES[name](r["predicted"] - world.label(r))))
    if name in ("auc", "calibration_error"):
        return _of_scores(name, world)
    if task == "multiclass" and of_class is None:
        return value(s.Probability(s.Outcome("correct")), world)
    rate = _rate(name, of_class, world)
    return _as_float(rate) if world.threshold == "soft" else rate


def _of_scores(name, world):
    weights = Counter()
    for row in world.rows:
        if None not in (row[world.score], world.label(row)):
            weights[row[world.score], world.label(row)] += world.weight(row)
    if name == "auc":
        pairs = [
            (w * v, 1 if high > low else Fraction(high == low, 2))
            for ((high, y), w), ((low, other), v) in itertools.product(weights.items(), repeat=2)
            if (y, other) == (1, 0)
        ]
        won = sum(w * outcome for w, outcome in pairs)
        return _as_float(_quotient(world, won, sum(w for w, _ in pairs)))
    errors = Counter()
    for (score, y), w in weights.items():
        errors[max(math.ceil(10 * score), 1)] += w * (score - y)
    return _as_float(_quotient(world, sum(map(abs, errors.values())), weights.total()))


def _rate(name, of_class, world):
    def predicted(row):
        if world.threshold == "soft":
            return row["predicted"]
        return world.holds(s.Outcome("predicted", of_class), row)

    def actual(row):
        return world.holds(s.Outcome("actual", of_class), row)

    if name == "positive_rate":
        return _mean(world, predicted)
    cells = Counter()
    for row in world.rows:
        p, y, w = predicted(row), actual(row), world.weight(row)
        if None not in (p, y):
            cells["tp" if y else "fp"] += w * p
            cells["fn" if y else "tn"] += w * (1 - p)

    # A decision whose outcomes are never seen leaves only the rates within the other one.
    if name == "base_rate":
        return _mean(world, actual)
    return _quotient(world, *(sum(cells[cell] for cell in part.split()) for part in RATES[name]))


def _distance(term, world):
    def point(row):
        if isinstance(term.variable, tuple):
            return tuple(row[column] for column in term.variable)
        return (row["predicted"] if term.variable.kind == "predicted" else world.label(row),)

    def shares(condition):
        side = world.where(condition).keeping(lambda r: None not in point(r) and world.weight(r))
        total, found = side.total(), Counter()
        for row in side.rows:
            found[point(row)] += world.weight(row) / total
        return found

    p, q = shares(term.left), shares(term.right)
    if not p or not q:
        return None
    if term.kind == "tv":
        return _quotient(world, sum(abs(p[x] - q[x]) for x in {*p, *q}), 2)

    def reach(chosen):
        """How far these points must look to find room for all their mass (Hall's condition)."""
        unplaced = sum(p[x] for x in chosen)
        for length, y in sorted((min(math.dist(x, y) for x in chosen), y) for y in q):
            unplaced -= q[y]
            if unplaced <= 0:
                return length
        raise AssertionError("both sides weigh 1")

    sizes = range(1, len(p) + 1)
    return max(reach(chosen) for n in sizes for chosen in itertools.combinations(p, n))

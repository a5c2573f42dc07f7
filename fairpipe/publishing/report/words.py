"""Terms, bounds and worlds as a reader who does not know the logic would say them."""

import re
from collections.abc import Sequence
from typing import Literal

from markupsafe import Markup

from fairpipe.base.wording import Unit, round_amount
from fairpipe.data.keys import key_of
from fairpipe.metrics.base import Metric
from fairpipe.metrics.catalog import metric_of
from fairpipe.publishing.formats import visible
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import Allowed
from fairpipe.statel.scope import Member, Move, Restrict, Scope, Transform

Polarity = Literal["favourable", "adverse"] | None
LONGEST_NAME = 200
_BOUNDS = {"<": "under", "<=": "at most", "==": "exactly", "!=": "other than", ">": "over"}
_DECISIONS = {
    None: ("given a positive decision", "given a negative decision"),
    "favourable": ("accepted", "turned down"),
    "adverse": ("flagged", "cleared"),
}


def name(text: str) -> Markup:
    """A user's text, fenced off so that right-to-left writing cannot reorder its neighbours."""
    return Markup("<bdi>{}</bdi>").format(visible(shortened(text, LONGEST_NAME)))


def prose(text: str) -> Markup:
    """An author's words, with their paragraphs."""
    paragraphs = re.split(r"\n\s*\n", text.strip())
    lines = (visible(" ".join(each.split())) for each in paragraphs)
    return Markup("<bdi>{}</bdi>").format(Markup("<br>").join(lines))


def code(text: str) -> Markup:
    return Markup("<code>{}</code>").format(visible(text))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def group(key: Sequence[str | None]) -> str:
    names = ("(missing)" if value is None else value for value in key)
    return shortened(" · ".join(names), LONGEST_NAME) if key else "Everyone"


def heading(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def grouping(by: Sequence[str]) -> str:
    return " and ".join(by)


def described(term: s.Term) -> Metric | None:
    """The metric of a statistic that has a title."""
    metric = metric_of(term)
    return metric if metric and metric.titles else None


def title(term: s.Term, polarity: Polarity) -> str:
    match term:
        case s.Statistic("positive_rate" | "selection_rate", s.Literal(value)):
            return f"Predicted as class {key_of(value)}"
        case s.Statistic(of_class=s.Literal(value)):
            return f"{title(s.Statistic(term.name), None)}, class {key_of(value)}"
        case s.Statistic() if found := described(term):
            return found.titles[(None, "favourable", "adverse").index(polarity) % len(found.titles)]
        case s.Disparity(_, inner, by):
            return f"{title(inner, polarity)}: {kind(term)} by {grouping(by)}"
        case s.Change(inner, world):
            return f"{title(inner, polarity)}, change from “{world}”"
        case s.FlipRate(world):
            return f"Decisions that differ after “{world}”"
        case s.Mean(column):
            return f"Mean {column}"
        case s.Count(row):
            return f"Rows where {to_text(row)}"
        case s.Probability():
            return _share_title(term, polarity)
    return to_text(term)


def kind(term: s.Disparity) -> str:
    return "standardised mean difference" if term.kind == "smd" else term.kind


def like_with_like(term: s.Disparity) -> str:
    how = "adjusted for" if term.is_adjusted else "like with like by"
    return f"{how} {grouping(term.control)}"


def gloss(term: s.Term, polarity: Polarity) -> str:
    """What a standard term means, as a sentence."""
    found = described(term)
    text = "" if found is None else found.gloss
    if isinstance(term, s.Statistic) and term.of_class is not None:
        text = text.replace("is positive", "is the class").replace("is negative", "is another")
        return text.format(yes="put in the class", no="put in another")
    yes, no = _DECISIONS[polarity]
    return text.format(yes=yes, no=no)


def _share_title(term: s.Probability, polarity: Polarity) -> str:
    match term.event, term.condition:
        case s.Not(s.Outcome("correct")), None:
            return "Error rate"
        case s.Outcome("predicted", said), s.Outcome("actual", true) if said == true:
            return title(s.Statistic("true_positive_rate", said), polarity)
        case s.Outcome("predicted", s.Literal(said)), s.Outcome("actual", s.Literal(true)):
            return f"Class {key_of(true)} taken for class {key_of(said)}"
    among = "" if term.condition is None else f", among those where {to_text(term.condition)}"
    return f"The share of rows where {to_text(term.event)}{among}"


def better_side(term: s.Term, polarity: Polarity) -> int:
    """1 if the group with the higher value is the better off, -1 if the other; else 0."""
    found = described(term)
    if found is None:
        return 0
    is_about_positives = isinstance(term, s.Statistic) and term.of_class is None
    sign = {"favourable": 1, "adverse": -1, None: 0}[polarity] if is_about_positives else 0
    return found.leans * sign if found.leans else found.better


def unit_of(term: s.Term) -> Unit:
    match term:
        case s.Disparity("gap", inner) | s.Change(inner):
            return "plain" if unit_of(inner) == "plain" else "points"
    return "percent" if (metric := metric_of(term)) and metric.is_proportion else "plain"


def requirement(allowed: Allowed, unit: Unit) -> str:
    if isinstance(allowed, s.Bound):
        return f"{_BOUNDS.get(allowed.operator, 'at least')} {round_amount(allowed.number, unit)}"
    return " or ".join(
        f"{'over' if each.low_open else 'at least'} {round_amount(each.low, unit)} and "
        f"{'under' if each.high_open else 'at most'} {round_amount(each.high, unit)}"
        for each in allowed
    )


def intervals(confidence: float | None) -> str:
    return f"{round_amount(confidence or 0.95, 'percent')} intervals"


def world(scope: Scope) -> str:
    return ", ".join(map(_move, scope))


def _move(move: Move) -> str:
    match move:
        case Restrict(row):
            return f"where {to_text(row)}"
        case Member(by, key):
            return f"where {grouping(by)} {'is' if len(by) == 1 else 'are'} “{group(key or ())}”"
        case Transform(s.PREVIOUS):
            return "in the previous run"
        case Transform():
            return f"after “{move.label}”"
    return str(move)

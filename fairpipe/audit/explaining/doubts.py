"""Warnings about checks that would pass whatever the model did."""

from fractions import Fraction

from fairpipe.audit import catalog
from fairpipe.audit.model import Model
from fairpipe.audit.planning.planner import Planner
from fairpipe.data.cube import Need
from fairpipe.data.dimensions import PREDICTED
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.ranges import agreement, edges
from fairpipe.statel.scope import Scope, is_previous

_SHARES = {*catalog.RATES, *catalog.OF_SCORES} - {"false_negative_false_positive_fraction"}


def raise_doubts(model: Model, planner: Planner) -> None:
    usage = model.plan.usage
    for test in (node for formula in usage.formulas for node in s.walk(formula)):
        if not isinstance(test, s.Test) or not _is_a_share(test.term):
            continue
        # `>= 0` is written on purpose, to see a value. `<= 10` is a percentage by mistake.
        is_beyond = any(not 0 <= edge <= 1 for edge in edges(test.allowed))
        if is_beyond and agreement(test.allowed, Fraction(0), Fraction(1)):
            model.warn(f"{to_text(test)} cannot fail, since the term lies between 0 and 1")
    for name, steps in usage.step_lists.items():
        if name in model.config.transforms and not steps:
            model.warn(f"transforms.{name} has no step, so it changes nothing")
    for scope in planner.reported:
        if not is_previous(scope) and (doubt := _about_decisions(model, scope)):
            model.warn(doubt, scope)


def _is_a_share(term: s.Term) -> bool:
    match term:
        case s.Statistic(name):
            return catalog.main_name(name) in _SHARES
        case s.Disparity("gap", inner):
            return _is_a_share(inner)
    return isinstance(term, s.Probability | s.FlipRate | s.Disparity) or (
        isinstance(term, s.Distance) and term.kind == "tv"
    )


def _about_decisions(model: Model, scope: Scope) -> str | None:
    """One decision for everybody is alike across any groups."""
    roles = model.roles(scope)
    decisions = model.view(scope, Need()).cells.frame[PREDICTED.name].drop_nulls().unique()
    if not roles.has_decisions or len(decisions) != 1:
        return None
    if roles.prediction is not None:
        return "every row has the same decision, so all groups look alike"
    reaches = "every score reaches" if decisions[0] == "true" else "no score reaches"
    return f"{reaches} the threshold {roles.threshold:g}, so all groups look alike"

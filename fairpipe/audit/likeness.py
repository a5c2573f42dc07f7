"""Whether two configs count the same cases, whichever model or threshold decides them."""

from fairpipe.config.model import Config
from fairpipe.cubes.fields import Truth
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.steps.use import Use
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Member, Restrict, Scope


def cases_counted(config: Config, scope: Scope, spec: AggregateSpec) -> list[object]:
    """The roles and steps that make a cube's rows, and their labels, weights and groups."""
    roles, steps = config.roles, config.steps_to(scope)
    rows = [each.row for each in (*scope, *spec.crossed) if isinstance(each, Restrict | Truth)]
    needed = {roles.label, roles.weight, *spec.group_columns}.union(
        *map(s.columns_in, rows), *(move.grouping for move in scope if isinstance(move, Member))
    )
    outputs = {roles.prediction, roles.score}
    found: list[object] = [roles.label, roles.positive_label, roles.weight, roles.weights]
    for step in reversed(steps):
        if isinstance(step, Use):
            outputs |= {step.prediction, step.score}
            if (parts := (step.label, step.weight, step.weights)) != (None, None, None):
                found.append((*parts, step.label and step.positive))
                needed |= {step.label, step.weighs_by}
            continue
        makes_one = not (step.runs_a_model or step.writes.isdisjoint(needed - outputs))
        # A `python` step is a way to bring a new model, so its rows are taken on trust.
        if makes_one or not (step.keeps_rows or step.is_opaque):
            found.append(step)
            needed |= step.reads
    return [*found, config.lists_only_positives]

"""What a verdict on an attacked world proves about the whole ball."""

from collections.abc import Iterator
from math import inf

from fairpipe.base.wording import figure, some
from fairpipe.checks.extremes import CONSTANT, HIGHEST, Aim
from fairpipe.data.settings import PREPARE
from fairpipe.data.steps.attack import Attack
from fairpipe.data.steps.rederiving import reach
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.ranges import agreement
from fairpipe.statel.scope import Member, Restrict, Scope, Transform, is_previous

_NORMS = {"linf": "L∞", "l2": "L2"}


def kind_of_verdict(finding: Finding, cubes: Cubes) -> str | None:
    """A sentence for the verdict's message; None if no attacked world is involved."""
    step_lists = cubes.settings.step_lists.values()
    if not any(isinstance(step, Attack) for steps in step_lists for step in steps):
        return None
    scopes = _attacked_scopes(finding, cubes)
    if not scopes:
        return None
    attacks = [attack for scope in scopes for _, attack in _attacks(scope, cubes)]
    balls = (f"the {_NORMS[each.norm]} ball of radius {figure(each.radius)}" for each in attacks)
    ball = some([*dict.fromkeys(balls)], most=3)
    worlds = [cubes.world(scope).attacked for scope in scopes]
    if finding.status == "pass" and _stands_in_whole_ball(finding, cubes):
        return f"Certificate: it holds however the rows move within {ball}"
    is_search = any(world is not None and not world.exact for world in worlds)
    if finding.status != "pass":
        how = "was found by search" if is_search else "was computed exactly"
        return f"The attacked world {how if all(worlds) else 'was found'} within {ball}"
    if is_search:
        return f"No certificate: a search of {ball} found nothing worse, but could miss it"
    if not all(worlds):
        return "No certificate: other steps follow the attack"
    return (
        f"No certificate: the worst world of {ball} for the attack's aim need not be this check's"
    )


def _attacks(scope: Scope, cubes: Cubes) -> list[tuple[int, Attack]]:
    """The attacks on the way to a world, each with the place of its move; `prepare` is at -1."""
    if is_previous(cubes.settings.resolved(scope)):
        return []
    return [
        (place, step)
        for place, move in enumerate((Transform(PREPARE), *scope), start=-1)
        if isinstance(move, Transform)
        for step in cubes.settings.step_lists.get(move.name, ())
        if isinstance(step, Attack)
    ]


def _attacked_scopes(finding: Finding, cubes: Cubes) -> list[Scope]:
    scopes = (scope for part in finding.walk() if part.measure for scope in _scopes(part.measure))
    return [scope for scope in dict.fromkeys(scopes) if _attacks(scope, cubes)]


def _scopes(measure: Measure) -> Iterator[Scope]:
    """The worlds that a measure's value depends on."""
    yield measure.scope
    if isinstance(measure.term, s.FlipRate):
        yield (*measure.scope, Transform(measure.term.world))
    for part in measure.parts:
        yield from _scopes(part)


def _stands_in_whole_ball(finding: Finding, cubes: Cubes) -> bool:
    """Whether it would pass, or fail, with any world of the ball in the attacked one's place."""
    formula, status = finding.formula, finding.status
    if status not in ("pass", "fail"):
        return False
    if isinstance(formula, s.Test):
        return _test_stands(finding, cubes)
    if finding.measure is not None and not finding.parts:
        return _extreme(finding.measure, cubes) == CONSTANT
    parts = [(part, part.status) for part in finding.parts]
    if isinstance(formula, s.Implies):
        parts[0] = parts[0][0], "fail" if parts[0][1] == "pass" else "pass"
    if len(parts) > 1 and s.needs_one_part(formula) == (status == "pass"):
        # One part is enough to decide it.
        deciding = (part for part, its_status in parts if its_status == status)
        return any(_stands_in_whole_ball(part, cubes) for part in deciding)
    return all(_stands_in_whole_ball(part, cubes) for part in finding.parts)


def _test_stands(finding: Finding, cubes: Cubes) -> bool:
    measure, test = finding.measure, finding.formula
    assert isinstance(test, s.Test)
    if measure is None or measure.value is None or (end := _extreme(measure, cubes)) is None:
        return False
    if end == CONSTANT:
        return True
    metric = metric_of(test.term)
    least, greatest = (-inf, inf) if metric is None else metric.range
    others = (least, measure.value) if end == HIGHEST else (measure.value, greatest)
    return agreement(test.allowed, *others) is not None


def _extreme(measure: Measure, cubes: Cubes) -> int | None:
    """Where the measure lies among its values in the ball; None if that is not known."""
    if not any(_attacks(scope, cubes) for scope in _scopes(measure)):
        return CONSTANT
    scope, attacks = measure.scope, _attacks(measure.scope, cubes)
    if isinstance(measure.term, s.Change):
        there = None if attacks else _extreme(measure.parts[1], cubes)
        return None if there is None else -there
    world = cubes.world(scope)
    if len(attacks) != 1 or world.attacked is None or not world.attacked.exact:
        return None
    [(place, attack)], roles = attacks, world.roles
    models = (m for name, m in cubes.settings.models.items() if attack.model in (None, name))
    inputs = {name for model in models for name in model.columns}.difference(attack.immutable)
    moved = frozenset(filter(None, (*(attack.columns or inputs), roles.score, roles.prediction)))
    moved = reach(moved, (step for steps in cubes.settings.step_lists.values() for step in steps))
    aim = Aim(roles, world.attacked.target, moved)
    later = scope[place + 1 :]
    known = [move.row for move in later if isinstance(move, Restrict)]
    grouped = (name for move in later if isinstance(move, Member) for name in move.grouping)
    if not all(map(aim.leaves_alone, known)) or not moved.isdisjoint(grouped):
        return None
    return aim.extreme(measure.term, [*known, *_known_before(scope, place, attack, cubes)])


def _known_before(scope: Scope, place: int, attack: Attack, cubes: Cubes) -> Iterator[s.Row]:
    """The restrictions just before the attack, if no step between can have changed the labels."""
    move = scope[place] if place >= 0 else None
    if isinstance(move, Transform) and cubes.settings.step_lists[move.name][0] is attack:
        for earlier in reversed(scope[:place]):
            if isinstance(earlier, Transform):
                return
            if isinstance(earlier, Restrict):
                yield earlier.row

"""Verdicts of checks that look at the world `previous`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from fairpipe.checks.base import Check
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.metrics.cubes import Cubes, NotKeptError
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, at_present, scope_id


def judged(check: Check, structure: CubeStructure, recalled: Iterable[Scope]) -> Verdict:
    """`recalled` are the previous run's worlds."""
    if (verdict := check.without_rows(structure)) is not None:
        return verdict
    settings = structure.settings
    if uses_previous(check, settings):
        return _with_previous(check, structure, recalled)
    return check.judge(structure)


def uses_previous(check: Check, settings: CheckSettings) -> bool:
    nodes = nodes_in(check.outline(settings), settings)
    return any(enters_previous(node, settings) for node in nodes)


def previous_run(cubes: Cubes) -> str | None:
    return next((world.run for world in cubes.worlds.values() if world.run), None)


def nodes_in(node: s.Node, settings: CheckSettings) -> list[s.Node]:
    parts = settings.named_formulas.reached_from(node)  # type: ignore[arg-type]
    return [each for part in parts for each in s.walk(part)]


def enters_previous(node: s.Node, settings: CheckSettings) -> bool:
    match node:
        case s.After(transform=name) | s.Change(world=name):
            return name == s.PREVIOUS
        case s.Knowledge(relation=name) if name in settings.relations:
            return s.PREVIOUS in (settings.relations[name].worlds or ())
    return False


def _with_previous(check: Check, structure: CubeStructure, recalled: Iterable[Scope]) -> Verdict:
    """On its first night, a check that cannot be settled for want of a previous run only warns.

    Were it to fail the run, no run would ever become the previous one.
    """
    cubes, run = structure.cubes, previous_run(structure.cubes)
    why = "there is no earlier passing run yet"
    if run is not None:
        with suppress(NotKeptError):
            verdict = check.judge(structure)
            return replace(verdict, message=f"{verdict.message}. The previous run is {run}")
        why = f"the previous run, {run}, lacks the counts that this check needs"
    lost = next(filter(None, (cubes.world(scope).lost for scope in recalled)), None)
    if lost is None and run is not None and structure.settings.withhold_under:
        # No later run may keep them either, and a mere warning would open the gate for good.
        lost = f"{why} (`withhold_under` may drop them; a new check needs `severity: warn` once)"
    if lost is not None:
        return check.judge(replace(structure, without_previous=lost))
    verdict = check.judge(replace(structure, without_previous=why))
    if verdict.status != "no_data":
        return verdict
    # What is undefined on this run's own rows would be so with any previous run.
    same = {scope_id(scope): cubes.world(at_present(scope)) for scope in recalled}
    alone = check.judge(replace(structure, cubes=cubes.with_worlds(same)))
    return verdict if alone.status == "no_data" else replace(verdict, severity="warn")

"""Verdicts of checks that look at the world `previous` or `baseline`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from fairpipe.checks.base import Check
from fairpipe.checks.baseline import baseline_fault, needs_labels, unlisted
from fairpipe.checks.settings import CheckSettings
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.verdict import Verdict
from fairpipe.metrics.cubes import Cubes, NotKeptError
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Scope, at_present, is_pinned, scope_id, start_of


def judged(check: Check, structure: CubeStructure, recalled: Iterable[Scope]) -> Verdict:
    """`recalled` are the worlds of earlier runs."""
    if (verdict := check.without_rows(structure)) is not None:
        return verdict
    settings, cubes, start = structure.settings, structure.cubes, check.start(structure.settings)
    fault = uses_baseline(check, settings) and baseline_fault(cubes, structure.as_of, start)
    if not fault and uses_baseline(check, settings) and needs_labels(check, settings):
        fault = unlisted(cubes) or ""
    if not fault:
        try:
            if not uses_previous(check, settings):
                return check.judge(structure)
            last = [scope for scope in recalled if not start_of(scope).is_pinned]
            return _with_previous(check, structure, last)
        except NotKeptError:
            pinned = (world.lost for name, world in cubes.worlds.items() if is_pinned(name))
            if (fault := next(filter(None, pinned), None)) is None:
                raise
    blank = check.blank(settings, to_text(check.expand(settings, cubes.classes(start))))
    return replace(blank, message=fault, witness="the baseline")


def uses_previous(check: Check, settings: CheckSettings) -> bool:
    nodes = nodes_in(check.outline(settings), settings)
    return any(enters(node, s.PREVIOUS, settings) for node in nodes)


def uses_baseline(check: Check, settings: CheckSettings) -> bool:
    nodes = nodes_in(check.outline(settings), settings) if settings.baseline else ()
    return any(enters(node, s.BASELINE, settings) for node in nodes)


def previous_run(cubes: Cubes) -> str | None:
    runs = (world.run for name, world in cubes.worlds.items() if not is_pinned(name))
    return next(filter(None, runs), None)


def nodes_in(node: s.Node, settings: CheckSettings) -> list[s.Node]:
    parts = settings.named_formulas.reached_from(node)  # type: ignore[arg-type]
    return [each for part in parts for each in s.walk(part)]


def enters(node: s.Node, world: str, settings: CheckSettings) -> bool:
    match node:
        case s.After(transform=name) | s.Change(world=name):
            return name == world
        case s.Knowledge(relation=name) if name in settings.relations:
            return world in (settings.relations[name].worlds or ())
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

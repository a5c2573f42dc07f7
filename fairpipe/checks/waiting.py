"""Whether a formula must wait for labels, or for other columns that arrive late."""

from fairpipe.checks.settings import CheckSettings
from fairpipe.data.lineage import DECISION, WEIGHT, Lineage
from fairpipe.metrics.catalog import named
from fairpipe.statel import syntax as s


def must_wait(formula: s.Formula, settings: CheckSettings, lineage: Lineage) -> bool:
    if lineage.is_late([DECISION, WEIGHT]):
        return True
    worlds: list[str] = []
    for part in settings.named_formulas.reached_from(formula):
        if lineage.is_late(settings.columns_behind(s.columns_in(part))):
            return True
        for node in s.walk(part):
            match node:
                case s.Outcome(kind) if kind != "predicted":
                    return True
                case s.Statistic(name) if named(name).needs_label:
                    return True
                case s.After(transform=name) | s.Change(world=name) | s.FlipRate(world=name):
                    worlds.append(name)
                case s.Knowledge(relation=name) if name in settings.relations:
                    worlds += settings.relations[name].worlds or ()
    steps = (step for name in worlds for step in settings.transforms.get(name, ()))
    return any(lineage.is_late(lineage.inputs_of(step)) for step in steps)

"""Whether a formula must wait for labels."""

from typing import TYPE_CHECKING

from fairpipe.audit import catalog
from fairpipe.statel import syntax as s

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config

# They take the label from its role, and so do not list it among the columns that they read.
_STEPS_ON_LABELS = ("reweigh", "attack")


def needs_labels(formula: s.Formula, config: "Config") -> bool:
    label = config.columns.label
    worlds: list[str] = []
    for part in config.named_formulas.reached_from(formula):
        if label in s.columns_in(part):
            return True
        for node in s.walk(part):
            match node:
                case s.Outcome(kind) if kind != "predicted":
                    return True
                case s.Statistic(name) if catalog.main_name(name) not in catalog.LABEL_FREE:
                    return True
                case s.After(transform=name) | s.Change(world=name) | s.FlipRate(world=name):
                    worlds.append(name)
                case s.Knowledge(relation=name) if name in config.relations:
                    worlds += config.relations[name].worlds or ()
    steps = (step for name in worlds for step in config.transforms.get(name, ()))
    return any(label in step.reads or step.keyword in _STEPS_ON_LABELS for step in steps)

"""Whether a formula must wait for labels, or for other columns that arrive late."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fairpipe.audit import catalog
from fairpipe.data.steps import Step
from fairpipe.data.steps.derive import Derive
from fairpipe.statel import syntax as s

if TYPE_CHECKING:
    from fairpipe.audit.config.model import Config


def needs_labels(formula: s.Formula, config: "Config", *, also_late: Iterable[str] = ()) -> bool:
    listed = (name for join in config.join if join.maturity for name in join.columns or ())
    late = _made_from({*filter(None, [config.columns.label]), *listed, *also_late}, config.prepare)
    worlds: list[str] = []
    for part in config.named_formulas.reached_from(formula):
        if not late.isdisjoint(s.columns_in(part)):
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
    return any(step.reads & late or step.reads_label for step in steps)


def _made_from(columns: set[str], steps: Iterable[Step]) -> set[str]:
    """The columns, and those that the steps work out from them."""
    for step in steps:
        if step.reads.isdisjoint(columns):
            continue
        if isinstance(step, Derive) and len(step.columns) > 1:
            singly = (Derive(columns={name: sql}) for name, sql in step.columns.items())
            columns = _made_from(columns, singly)
        else:
            columns = columns | step.creates
    return columns

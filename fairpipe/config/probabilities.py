"""Where a group that is known only as probabilities cannot be used."""

from collections.abc import Iterator, Mapping

from fairpipe.config.model import Config
from fairpipe.statel import syntax as s

_ONLY = (
    "is known only as probabilities, so no row has a value of it. It can be the one column of "
    "`by` in `parity`, `no_worse`, `gap` and `ratio`, without `control`, `adjust` or `smd`"
)


def probability_problems(config: Config, formulas: Mapping[str, s.Formula]) -> Iterator[str]:
    """`formulas` are those of the checks and definitions, by where they stand."""
    for name, columns in config.probabilities.items():
        if len(columns) < 2 or len({*columns.values(), name}) <= len(columns):
            yield f"probabilities.{name}: give two groups or more, each with a column of its own"
        places = {where for where, used in _columns(config).items() if name in used}
        places |= {where for where, each in formulas.items() if _misuses(each, name)}
        places |= {
            where
            for check in config.checks
            if check.keyword in ("scan", "monitor")
            and (where := f"check {check.name!r}") in formulas
            and name in s.columns_in(formulas[where])
        }
        yield from (f"{where}: {name!r} {_ONLY}" for where in sorted(places))


def _columns(config: Config) -> dict[str, set[str]]:
    """What each part of the config needs to be a column."""
    steps = (step for each in config.step_lists.values() for step in each)
    near = (each.within for each in config.relations.values() if each.within)
    return {
        "groups": {name for grouping in config.groups for name in grouping},
        "features": {*config.features},
        "expect_groups": {*config.expect_groups},
        "hiring": {*(config.hiring.columns if config.hiring else ())},
        "steps": {name for step in steps for name in (*step.reads, *step.writes)},
        "relations": {name for within in near for name in within.columns},
    }


def _misuses(node: s.Node, name: str) -> bool:
    match node:
        case s.Disparity(kind, _, by, control=control) if name in by + control:
            if by != (name,) or control or kind == "smd":
                return True
        case s.Column(column) | s.Mean(column) if column == name:
            return True
        case s.ForEach(grouping) | s.Distance(variable=tuple() as grouping) if name in grouping:
            return True
    return any(_misuses(part, name) for part in s.children(node))

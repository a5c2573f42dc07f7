"""What is wrong with a config's use of time, joins and `previous`."""

from collections.abc import Iterable, Iterator

from fairpipe.audit import catalog
from fairpipe.audit.checks.base import Check
from fairpipe.audit.config.model import Config
from fairpipe.audit.planning import routes
from fairpipe.statel import syntax as s

FRESH, VOLUME, JOINED = GUARDS = "fresh data", "usual volume", "joined labels"


def timing_problems(config: Config, checks: Iterable[Check]) -> list[str]:
    problems = [*_in_joins(config)]
    if config.time is None and config.window is not None:
        problems.append("`window` needs `time`, the column that says when each row was decided")
    for check in checks:
        problems += [f"check {check.name!r}: {each}" for each in _in_check(check, config)]
    return problems


def looks_back(check: Check, config: Config) -> bool:
    return any(_enters_previous(node, config) for node in _nodes(check.outline(config), config))


def _in_joins(config: Config) -> Iterator[str]:
    for position, join in enumerate(config.join):
        where = f"join[{position}]"
        if join.table_key is not None and len(join.table_key) != len(join.key):
            yield f"{where}: `table_key` needs one name for each column of `key`"
        if join.maturity is not None and config.time is None:
            yield f"{where}: `maturity` needs `time`, the column that says how old each row is"
        if join.absent == "negative" and (config.task != "binary" or not config.columns.label):
            yield f"{where}: `absent: negative` needs a binary audit with columns.label"
        if config.time in (join.columns or ()):
            yield f"{where}: the `time` column must be in the source, not in a joined table"
    if sum(join.absent == "negative" for join in config.join) > 1:
        yield "only one join can have `absent: negative`, as there is one label"


def _in_check(check: Check, config: Config) -> Iterator[str]:
    if check.name in GUARDS:
        yield "a built-in guard has this name; choose another"
    if check.window is not None and config.time is None:
        yield "`window` needs `time`, the column that says when each row was decided"
    for node in _nodes(check.outline(config), config):
        if not _enters_previous(node, config):
            continue
        inner = [each for part in s.children(node) for each in _nodes(part, config)]
        if any(_enters_previous(each, config) for each in inner):
            yield "`previous` cannot be used inside `previous`"
        if any(_needs_rows(each, config) for each in (node, *inner)):
            yield (
                "the previous run kept counts, not rows, so it cannot give auc, calibration_error, "
                "winf, `within`, or tv of a column that is not among `groups`"
            )


def _nodes(node: s.Node, config: Config) -> list[s.Node]:
    parts = config.named_formulas.reached_from(node)  # type: ignore[arg-type]
    return [each for part in parts for each in s.walk(part)]


def _enters_previous(node: s.Node, config: Config) -> bool:
    match node:
        case s.After(transform=name) | s.Change(world=name):
            return name == s.PREVIOUS
        case s.Knowledge(relation=name) if name in config.relations:
            return s.PREVIOUS in (config.relations[name].worlds or ())
    return False


def _needs_rows(node: s.Node, config: Config) -> bool:
    match node:
        case s.Statistic(name):
            return name in catalog.OF_SCORES
        case s.Distance():
            return routes.needs_rows(node, config)
        case s.Knowledge(relation=name) if name in config.relations:
            return config.relations[name].within is not None
    return False

"""What is wrong with a config's use of time, joins, `previous` and `baseline`."""

from collections.abc import Iterable, Iterator
from itertools import product

from fairpipe.checks.base import Check
from fairpipe.checks.guards import GUARDS
from fairpipe.checks.previous import enters, nodes_in
from fairpipe.config.model import Config
from fairpipe.metrics.catalog import metric_of
from fairpipe.statel import syntax as s


def timing_problems(config: Config, checks: Iterable[Check]) -> list[str]:
    problems = [*_in_joins(config)]
    if config.time is None and config.window is not None:
        problems.append("`window` needs `time`, the column that says when each row was decided")
    if config.time is None and config.baseline is not None and config.baseline.to is not None:
        problems.append(
            "a `baseline` period needs `time`, the column that says when each row was decided"
        )
    for check in checks:
        problems += [f"check {check.name!r}: {each}" for each in _in_check(check, config)]
    return problems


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
    worlds = [s.PREVIOUS, s.BASELINE] if config.baseline else [s.PREVIOUS]
    for node, world in product(nodes_in(check.outline(config), config), worlds):
        if not enters(node, world, config):
            continue
        inner = [each for part in s.children(node) for each in nodes_in(part, config)]
        for other in worlds:
            if any(enters(each, other, config) for each in inner):
                yield f"`{other}` cannot be used inside `{world}`"
        if world == s.BASELINE and any(_reads_files(each, config) for each in inner):
            yield "a relation with `sources` cannot be used inside `baseline`"
        is_counted = world == s.PREVIOUS or config.pinned_run
        if is_counted and any(_needs_rows(each, config) for each in (node, *inner)):
            yield (
                f"the {world} run kept counts, not rows, so it cannot give auc, calibration_error, "
                "a calibration slope or intercept, `adjust`, `probabilities`, "
                "winf, `within`, or tv of a column that is not among `groups`"
            )


def _reads_files(node: s.Node, config: Config) -> bool:
    relation = config.relations.get(node.relation) if isinstance(node, s.Knowledge) else None
    return relation is not None and relation.sources is not None


def _needs_rows(node: s.Node, config: Config) -> bool:
    if isinstance(node, s.Knowledge) and node.relation in config.relations:
        return config.relations[node.relation].within is not None
    if isinstance(node, s.Disparity):
        return config.is_fitted(node)
    return (metric := metric_of(node)) is not None and metric.spec(node, config).is_private

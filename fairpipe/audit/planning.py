"""All that an audit asks of its worlds: for its checks, its tables and its guards."""

from collections.abc import Iterator, Mapping, Sequence

from fairpipe.audit.profiles import plan_profiles
from fairpipe.checks import trends
from fairpipe.checks.base import Check
from fairpipe.checks.planner import Planner
from fairpipe.checks.previous import nodes_in
from fairpipe.checks.usable import Usable
from fairpipe.checks.vanishing import Column
from fairpipe.config.model import Config
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.dataset import Dataset, Derivation
from fairpipe.data.lookup import matched_column
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import Member, Restrict, Scope, Transform


def planned(
    config: Config, files: Mapping[str, Sequence[str]], cubes: Cubes | None = None
) -> Planner:
    """One round of planning; `cubes` are those of the rounds before."""
    planner = Planner(config, files, cubes)
    planner.enter(())
    for column in config.expect_groups:
        planner.require((), AggregateSpec.by((column,)))
    for check in config.checks:
        with planner.checking(check.name):
            planner.enter(check.start(config))
            check.plan(planner)
            if check.name not in planner.estimated and check.start(config) != check.window_start(
                config
            ):
                planner.formula(check.outline(config), check.window_start(config))
    plan_profiles(planner, config)
    for position, join in enumerate(config.join):
        start = config.label_start if join.maturity else ()
        planner.require(start, AggregateSpec.by((matched_column(position),)))
    if (trend := trends.trend_start(config)) is not None:
        planner.require(trend, trends.BY_DAY)
    for each in watched(planner, config):
        each.plan(planner)
    return planner


def watched(planner: Planner, config: Config) -> dict[Usable | Column, list[Check]]:
    """What the guards look at, each with the checks that rest on it."""
    found: dict[Usable | Column, list[Check]] = {}
    for check in (
        config.checks if config.is_nightly or config.limits_age or config.min_volume else ()
    ):
        start, nodes = check.window_start(config), nodes_in(check.outline(config), config)
        found.setdefault(Usable.of(check, config), []).append(check)
        groupings = (getattr(node, "by", getattr(node, "grouping", ())) for node in nodes)
        for name in planner.group_columns(start).keys() & {n for by in groupings for n in by}:
            found.setdefault(Column(start, name), []).append(check)
    for name in (name for by in config.groups for name in by):
        found.setdefault(Column((), name), [])
    return {
        each: found[each]
        for each in sorted(found, key=repr)
        if isinstance(each, Usable) or (config.is_nightly and each.name != config.time)
    }


class Datasets:
    """Describes each planned world once, however many checks share it."""

    def __init__(self, source: Dataset, built: Sequence[Dataset] = ()) -> None:
        self._source = source
        self._known = {(each.scope, each.derivations): each for each in (*built, source)}

    def at(self, scope: Scope, planner: Planner) -> Dataset:
        if not scope or not isinstance(last := scope[-1], Transform):
            return self._shared(self._shared(Dataset(self._source.inputs, scope)).prepared)
        parent, restrictions = scope[:-1], list[Restrict | Member]()
        while parent and isinstance(move := parent[-1], Restrict | Member):
            parent = parent[:-1]
            restrictions.insert(0, move)
        derivation = Derivation(
            last, tuple(restrictions), frozenset(planner.carried.get(scope, ()))
        )
        return self._shared(self.at(parent, planner).then(derivation))

    def transformed(self, planner: Planner) -> Iterator[Dataset]:
        """Each that a Δ_T leads to, after its parent."""
        seen: set[Dataset] = set()

        def from_the_source(dataset: Dataset) -> Iterator[Dataset]:
            if dataset.parent is not None and dataset not in seen:
                seen.add(dataset)
                yield from from_the_source(dataset.parent)
                yield dataset

        for scope in planner.specs:
            yield from from_the_source(self.at(scope, planner))

    def _shared(self, dataset: Dataset) -> Dataset:
        return self._known.setdefault((dataset.scope, dataset.derivations), dataset)

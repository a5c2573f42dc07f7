"""All that an audit asks of its worlds: for its checks, its tables and its guards."""

from collections.abc import Iterator, Mapping, Sequence

from fairpipe.audit.profiles import plan_profiles
from fairpipe.checks import trends
from fairpipe.checks.planner import Planner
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
    plan_profiles(planner, config)
    for position, join in enumerate(config.join):
        start = config.label_start if join.maturity else ()
        planner.require(start, AggregateSpec.by((matched_column(position),)))
    for start in filter(None, (trends.trend_start(config), kept_start(config))):
        planner.require(start, trends.BY_DAY)
    for start, spec in trends.earlier_groups(planner):
        planner.require(start, spec)
    return planner


def kept_start(config: Config) -> Scope | None:
    """Where to see whether the rows that `prepare` keeps have stopped, while the source goes on."""
    may_drop = not all(step.keeps_rows for step in config.prepare)
    if config.time is None or not may_drop or not config.limits_age:
        return None
    return trends.with_run_up(config.period())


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

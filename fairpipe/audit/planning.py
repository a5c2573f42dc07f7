"""All that an audit asks of its worlds: for its checks, its tables and its guards."""

from collections.abc import Iterator, Mapping, Sequence

from fairpipe.audit.profiles import plan_profiles
from fairpipe.checks import trends
from fairpipe.checks.base import Check
from fairpipe.checks.baseline import in_baseline, listed_by
from fairpipe.checks.planner import Planner
from fairpipe.checks.previous import nodes_in
from fairpipe.checks.usable import Usable
from fairpipe.checks.vanishing import Grouped
from fairpipe.config.model import Config
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.data.dataset import Dataset, Derivation
from fairpipe.data.lookup import matched_column
from fairpipe.data.rows import comparisons
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Member, Restrict, Scope, Transform


def planned(
    config: Config, files: Mapping[str, Sequence[str]], cubes: Cubes | None = None
) -> Planner:
    """One round of planning; `cubes` are those of the rounds before."""
    planner = Planner(config, files, cubes)
    planner.enter(())
    if config.baseline is not None:
        planner.enter(in_baseline())
        if config.lists_only_positives:
            planner.require(in_baseline(config.label_start), AggregateSpec.by(listed_by(config)))
    for column in config.expect_groups:
        planner.require((), AggregateSpec.by((column,)))
    for check in config.checks:
        with planner.checking(check.name):
            planner.enter(check.start(config))
            check.plan(planner)
    if any(check.is_a_survey for check in config.checks):
        return planner
    plan_profiles(planner, config)
    for position, join in enumerate(config.join):
        start = config.label_start if join.maturity else ()
        planner.require(start, AggregateSpec.by((matched_column(position),)))
    if (trend := trends.trend_start(config)) is not None:
        planner.require(trend, trends.BY_DAY)
    for each in watched(planner, config):
        each.plan(planner)
    return planner


def watched(planner: Planner, config: Config) -> dict[Usable | Grouped, list[Check]]:
    """What the guards look at, each with the checks that rest on it."""
    found: dict[Usable | Grouped, list[Check]] = {}
    is_guarded = config.is_nightly or config.limits_age or config.min_volume
    for check in config.checks if is_guarded else ():
        usable = Usable.of(check, config)
        found.setdefault(usable, []).append(check)
        for by in _groupings(planner, check, usable.start) if config.is_nightly else ():
            found.setdefault(Grouped(usable.start, by, usable.needs(config)), []).append(check)
    checked = {each.by for each in found if isinstance(each, Grouped)}
    for by in {(name,) for each in config.groups for name in each} - checked - {(config.time,)}:
        found |= {Grouped((), by): []} if config.is_nightly else {}
    return {each: found[each] for each in sorted(found, key=repr)}


def _groupings(planner: Planner, check: Check, start: Scope) -> set[s.Grouping | s.Compare]:
    """Its groupings, their single columns, and each name that it is restricted to."""
    settings, found = planner.settings, set[s.Grouping | s.Compare]()
    known = planner.group_columns(start).keys() - {settings.time}
    for node in nodes_in(check.outline(settings), settings):
        by = node.by if isinstance(node, s.Disparity) else getattr(node, "grouping", ())
        found.update(each for each in (by, *zip(by, strict=True)) if each and known >= {*each})
    for scope, _ in planner.estimated.get(check.name, ()):
        match scope[len(start) :]:
            case [Restrict(s.Compare() as row), *_] if any(
                sign == "==" and name.kind is str for _, sign, name in comparisons(row)
            ):
                found.add(row)
    return found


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

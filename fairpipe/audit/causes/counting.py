"""What `features` ask of the read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from fairpipe.audit.causes.blocks import DAYS, Block, blocks
from fairpipe.audit.causes.levels import SAMPLE_ROWS, Levels
from fairpipe.base.notices import Notice, notice
from fairpipe.base.wording import some
from fairpipe.checks.baseline import in_baseline
from fairpipe.checks.parity import ParityCheck
from fairpipe.checks.planner import Planner
from fairpipe.config.model import Config
from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.features import Feature, features_in
from fairpipe.cubes.specs import TOTALS, AggregateSpec
from fairpipe.data.dataset import Dataset
from fairpipe.data.world import World
from fairpipe.metrics.catalog import metric_of
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import RatioMetric
from fairpipe.metrics.strata import strata_spec
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import Scope, scope_id


def groupings(config: Config) -> list[s.Grouping]:
    """Those that drift and proxies are worked out for."""
    checked = (term.by for _, term in _disparities(config))
    return [*dict.fromkeys([*config.groups, *checked])]


def counted_by(
    config: Config, cubes: Cubes, by: s.Grouping
) -> Iterator[tuple[Scope, Feature, Block]]:
    """Each feature but the groups' own, in the newest window whose rows have it."""
    for start in _windows(config):
        for block in blocks(cubes, start, AggregateSpec.by(by)):
            for feature in block.features:
                if feature.column not in by and _window_of(config, feature.column) == start:
                    yield start, feature, block


class FeatureCubes:
    """Like types, levels come from the first rows. If those mislead, all are read once more."""

    def __init__(
        self,
        config: Config,
        source: Dataset,
        pinned: Mapping[str, WorldCubes],
        sample_of: Callable[..., World],
    ) -> None:
        """`pinned` are the worlds of the run that is the baseline, whose levels are kept."""
        self._config, self._pinned, self._sample_of = config, pinned, sample_of
        self._start = _window_of(config, *config.features)
        self._rows = Dataset(source.inputs, self._start).prepared
        cubes = pinned[""].cubes.values() if "" in pinned else ()
        self._fixed = [feature for cube in cubes for feature in features_in(cube)]
        self._levels = Levels(sample_of(self._rows, SAMPLE_ROWS), config.features, self._fixed)
        self._is_final = False

    def plan(self, planner: Planner) -> None:
        config = self._config
        for start, specs in _specs(config).items():
            for spec in specs:
                if config.time:
                    planner.require(start, spec | AggregateSpec.of(DAYS))
                for block in self._levels.blocks(spec):
                    planner.require(start, block)
                    if config.baseline is not None:
                        planner.require(in_baseline(start), TOTALS if config.pinned_run else block)
        for by in groupings(config):
            planner.require((), AggregateSpec.by(by))

    def revised(self, cubes: Cubes) -> Cubes | None:
        """The cubes without those that must be counted again, if any must."""
        if self._is_final or not self._is_misled(cubes):
            return None
        self._is_final, before = True, self._levels.features
        step = max(1, int(cubes.view(self._start).total("n")[0]) // SAMPLE_ROWS)
        sample = self._sample_of(self._rows, SAMPLE_ROWS, one_in=step)
        self._levels = Levels(sample, self._config.features, self._fixed)
        if self._levels.features == before and not self._given_up(cubes):
            return None
        worlds = {
            name: replace(each, cubes={k: v for k, v in each.cubes.items() if not features_in(v)})
            for name, each in cubes.worlds.items()
        }
        return cubes.with_worlds(worlds)

    def with_pinned(self, cubes: Cubes) -> Cubes:
        worlds = {}
        for start in _specs(self._config):
            if then := self._pinned.get(scope_id(start)):
                name = scope_id(cubes.route(in_baseline(start)).world)
                kept = {
                    spec: cube
                    for spec, cube in then.cubes.items()
                    if features_in(cube) not in ([], [DAYS])
                }
                worlds[name] = replace(own := cubes.worlds[name], cubes={**own.cubes, **kept})
        return cubes.with_worlds(worlds) if worlds else cubes

    def notices(self, cubes: Cubes) -> Iterator[Notice]:
        if lacking := self._given_up(cubes):
            yield notice("features_given_up", features=some(lacking))
        for start, term in _disparities(self._config):
            further = blocks(cubes, start, strata_spec(term, self._config))[1:]
            if names := [each.column for block in further for each in block.features]:
                yield notice("features_apart", features=some(names))
        if self._config.baseline and cubes.has(in_baseline(), TOTALS) and cubes.size(in_baseline()):
            then = {each for block in blocks(cubes, in_baseline()) for each in block.features}
            if names := [each.column for each in self._levels.features if each not in then]:
                yield notice("features_without_baseline", features=some(names))

    def _given_up(self, cubes: Cubes) -> list[str]:
        lacking: set[str] = set()
        for start, specs in _specs(self._config).items():
            for spec in specs if cubes.size(start) else ():
                counted = (f.column for block in blocks(cubes, start, spec) for f in block.features)
                lacking |= {*self._config.features}.difference(counted)
        return sorted(lacking)

    def _is_misled(self, cubes: Cubes) -> bool:
        return bool(self._given_up(cubes)) or any(
            self._levels.misled(feature, block.margin(feature))
            for block in blocks(cubes, self._start)
            for feature in block.features
            if feature not in self._fixed
        )


def _window_of(config: Config, *columns: str) -> Scope:
    return config.label_start if config.lineage.is_late(columns) else ()


def _windows(config: Config) -> list[Scope]:
    return [*dict.fromkeys([(), _window_of(config, *config.features)])]


def _disparities(config: Config) -> Iterator[tuple[Scope, s.Disparity]]:
    """Those of the parity checks that are about a rate or a mean."""
    for check in config.checks:
        for node in s.walk(check.outline(config)) if isinstance(check, ParityCheck) else ():
            if not isinstance(node, s.Disparity) or config.is_fitted(node):
                continue
            if isinstance(metric_of(node.term), RatioMetric):
                yield check.start(config), node


def _specs(config: Config) -> dict[Scope, list[AggregateSpec]]:
    """What features are crossed with in each window. A cube by race and sex serves for both."""
    wanted: dict[Scope, list[AggregateSpec]] = {
        start: [TOTALS, *map(AggregateSpec.by, groupings(config))] for start in _windows(config)
    }
    for start, term in _disparities(config):
        wanted.setdefault(start, []).append(strata_spec(term, config))
    found: dict[Scope, list[AggregateSpec]] = {}
    for start, specs in wanted.items():
        kept = found[start] = []
        for spec in sorted(specs, key=lambda spec: -len(spec.dimensions)):
            finer = (place for place, each in enumerate(kept) if spec.dimensions <= each.dimensions)
            if (place := next(finer, None)) is None:
                kept.append(spec)
            else:
                kept[place] |= spec
    return found

"""From the datasets to the cubes of every world, and those that earlier runs add."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fairpipe.audit import clustering, inspection, misspellings
from fairpipe.audit.causes.counting import FeatureCubes
from fairpipe.audit.engines import sample_of
from fairpipe.audit.past import Past
from fairpipe.audit.plan import Plan
from fairpipe.audit.planning import Datasets, planned
from fairpipe.audit.refusals import refuse_idle_threshold, refuse_immature_baseline
from fairpipe.base.notices import Notice, Notices
from fairpipe.checks.guards import Arrivals
from fairpipe.checks.planner import Planner
from fairpipe.cubes.cube import WorldCubes
from fairpipe.cubes.fields import PREDICTED, ClassOf, Cubed, outputs
from fairpipe.cubes.specs import CLASSES, ROWS, AggregateSpec, ColumnsSpec, Spec
from fairpipe.data.dataset import Dataset
from fairpipe.data.inputs import Inputs
from fairpipe.engines.base import Answer, Engine, Request
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel.scope import scope_id, scope_text


class Aggregates:
    """All that was read, and what it was read for. No dataclass, which Prefect would search."""

    def __init__(
        self,
        plan: Plan,
        inputs: Inputs,
        planner: Planner,
        cubes: Cubes,
        notices: Sequence[Notice],
        past: Past,
    ) -> None:
        self.plan, self.inputs, self.planner, self.cubes = plan, inputs, planner, cubes
        self.notices, self.past = notices, past
        reader = inputs.readers[None]
        written = [part.modified for part in reader.source.parts if part.modified is not None]
        self.arrivals = Arrivals(
            reader.source.description, reader.clock, reader.timeline.calendar, written
        )


def aggregated(plan: Plan, engine: Engine, source: Dataset, built: Sequence[Dataset]) -> Aggregates:
    """One call to the engine, and one more wherever a transformation must see each group alone."""
    config, inputs, datasets = plan.config, source.inputs, Datasets(source, built)
    refuse_immature_baseline(plan, inputs)
    calendar = replace(plan.guards.calendar_spec, counts_later=plan.is_as_of_now)
    cubes = Cubes(config, {}, inputs.files, plan.custom, plan.device)
    notices: dict[Notice, str] = {}
    spelling, past = misspellings.StepNames(engine), Past(plan)
    key = clustering.cluster_key(plan, inputs)
    features = FeatureCubes(config, source, past.pinned, sample_of) if config.features else None
    while True:
        planner = planned(config, inputs.files, cubes)
        if features is not None:
            features.plan(planner)
        requests = requests_of(planner, datasets, cubes, key)
        searches = spelling.requests(datasets.transformed(planner))
        answers = engine.answer(inputs, [*requests, *searches], calendar)
        inspection.refuse_undated(inputs)
        for request, answer in zip(requests, answers, strict=False):
            name = scope_id(request.dataset.scope)
            world, found = _world(request, answer, cubes.worlds.get(name))
            cubes = cubes.with_worlds({name: world})
            # A transformation inherits its parent's rows, and so most of what is said of them.
            for each in found:
                notices.setdefault(each, scope_text(request.dataset.scope))
        spelling.learn(answers[len(requests) :])
        if features is not None and (revised := features.revised(cubes)) is not None:
            cubes = revised
        elif planner.is_complete:
            break

    refuse_idle_threshold(config, cubes.roles(()))
    found_all, is_default = Notices(), config.columns.cluster is None
    if clustered := clustering.marked(cubes.worlds, is_default=is_default):
        cubes = cubes.with_worlds(clustered)
        found_all.add(*clustering.notices(cubes.world(()), key, is_default=is_default))
    found_all.add(*(notice for each in inputs.sources for notice in each.notices))
    found_all.add(*(notice.at(world) for notice, world in notices.items()))
    found_all.add(*misspellings.in_formulas(engine, cubes, planner, datasets), *spelling.notices())
    cubes = cubes.with_worlds(past.added_to(cubes, planner))
    if features is not None:
        cubes = features.with_pinned(cubes)
        found_all.add(*features.notices(cubes))
    return Aggregates(plan, inputs, planner, cubes, [*found_all], past)


def requests_of(
    planner: Planner, datasets: Datasets, cubes: Cubes, key: tuple[str, ...]
) -> list[Request]:
    worlds = (datasets.at(scope, planner) for scope in planner.specs)
    return [asked for each in worlds if (asked := _request(each, planner, cubes, key)).specs]


def _request(dataset: Dataset, planner: Planner, cubes: Cubes, key: tuple[str, ...]) -> Request:
    """For the planned specs that earlier rounds have left."""
    known, roles = cubes.worlds.get(scope_id(dataset.scope)), dataset.outline.roles
    specs = [*planner.specs[dataset.scope]]
    if dataset.is_judged:
        specs.append(inspection.spec_for(roles))
    fresh: dict[str, Spec] = {}
    has_tails = planner.needs_limits
    for spec in specs:
        if known is not None and (spec.id in known.cubes or spec.id in known.private):
            continue
        if isinstance(spec, ColumnsSpec):
            if (asked := clustering.for_the_read(spec, key, roles)) is not None:
                fresh[spec.id] = asked
        elif not dataset.is_judged:
            fresh[spec.id] = replace(spec, dimensions=spec.dimensions - {*_unread(dataset)})
        else:
            whole = spec | AggregateSpec(quantities=outputs(roles))
            tails = map(Cubed, whole.quantities) if has_tails and not spec.carried else ()
            fresh[spec.id] = whole | AggregateSpec(quantities=frozenset(tails))
    return Request(dataset, tuple(fresh.values()))


def _world(
    request: Request, answer: Answer, known: WorldCubes | None
) -> tuple[WorldCubes, list[Notice]]:
    dataset, outline = request.dataset, request.dataset.outline
    public = {spec.id: answer.cubes[spec.id] for spec in request.specs if not spec.is_private}
    private = {spec.id: answer.cubes[spec.id] for spec in request.specs if spec.is_private}
    if not dataset.is_judged:
        public = {name: _with_classes(cube) for name, cube in public.items()}
    if known is not None:
        more = (
            {**known.cubes, **public},
            {**known.private, **private},
            {**known.rows, **answer.rows},
        )
        return replace(known, cubes=more[0], private=more[1], rows=more[2]), []
    window = dataset.period if dataset.reader.clock else None
    world = WorldCubes(outline.roles, public, outline.attacked, None, window, private, answer.rows)
    if not dataset.is_judged:
        return world, []
    roles, notices = inspection.inspect(dataset, outline.roles, public)
    return replace(world, roles=roles), [*outline.notices, *answer.notices, *notices]


def _unread(dataset: Dataset) -> Sequence[ClassOf]:
    """No verdict rests on its rows, so the model's outputs are decoded only if some may lack."""
    if not dataset.period.is_context:
        return CLASSES
    return [PREDICTED] * (dataset.inputs.job.settings.missing == "error")


def _with_classes(cube: pl.DataFrame) -> pl.DataFrame:
    """Every stored cube has both."""
    keys, classes = cube.columns[: cube.columns.index(ROWS)], [side.name for side in CLASSES]
    blank = pl.Series([None] * cube.height, dtype=pl.String)
    names = [*(key for key in keys if key not in classes), *classes, *cube.columns[len(keys) :]]
    return pl.DataFrame([cube[name] if name in cube else blank.alias(name) for name in names])

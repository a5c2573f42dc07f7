"""Names in formulas and steps that match nothing. They pick the wrong rows in silence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import polars as pl

from fairpipe.audit.planning import Datasets
from fairpipe.base.errors import InputError
from fairpipe.base.memo import Memo
from fairpipe.base.notices import Nearest, Notice, notice
from fairpipe.base.wording import nearest
from fairpipe.checks.planner import Planner
from fairpipe.cubes.cube import TRUE
from fairpipe.cubes.fields import Dimension, GroupKey
from fairpipe.cubes.specs import AggregateSpec, CalendarSpec
from fairpipe.data.dataset import Dataset
from fairpipe.data.keys import as_key
from fairpipe.data.outcomes import binary_class, names_positive
from fairpipe.data.rows import classes_named, comparisons
from fairpipe.data.steps import Step
from fairpipe.data.steps.recoding import Recode
from fairpipe.data.steps.selection import Filter
from fairpipe.data.steps.use import Use
from fairpipe.data.world import World
from fairpipe.engines.base import Answer, Engine, Request
from fairpipe.metrics.cubes import Cubes
from fairpipe.statel import syntax as s
from fairpipe.statel.scope import scope_text

ROWS_SEARCHED = 1_000_000
NAMES_COMPARED = 2_000


def unmatched(name: str, where: str, values: pl.Series) -> Notice:
    """A name that differs from a value only by case or padding was surely meant for it."""
    folded = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    if where.startswith("column") and name.strip().lower() in folded:
        raise InputError(
            f"{name!r} matches no value of {where}, though one differs from it only by case or "
            "spaces; write it as the rows do"
        )
    closest = nearest(name, _names(values), cutoff=0.0)
    return notice("unmatched_name", name=name, where=where, nearest=Nearest(closest))


def in_formulas(
    engine: Engine, cubes: Cubes, planner: Planner, datasets: Datasets
) -> Iterator[Notice]:
    for scope, column, name in planner.names:
        row = s.Compare(s.Column(column), "==", s.Literal(name))
        view = cubes.view(scope, AggregateSpec.deciding(row))
        if view.kept.any() and not (view.cube.truth(row) == TRUE).any():
            if cubes.has(scope, AggregateSpec.by((column,))):
                values = cubes.view(scope, by=(column,)).grid.keys.to_series()
            else:
                values = _first_values(engine, datasets.at(scope, planner), column)
            yield unmatched(name, f"column {column!r}", values).at(scope_text(scope))


@dataclass(frozen=True)
class _Holds(Dimension):
    column: str
    value: str

    @property
    def name(self) -> str:
        return f"holds:{self.column!r} {self.value!r}"

    def of(self, world: World) -> pl.Expr:
        return as_key(world.column(self.column), world.dtype(self.column)) == self.value

    @property
    def spec(self) -> AggregateSpec:
        return AggregateSpec(frozenset([self]))


class StepNames(Memo):
    """Names are sought in the same read as the cubes. Only a hint for one needs a look at rows."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._parents: dict[str, Dataset] = {}
        self._asked: list[tuple[str, list[_Holds]]] = []
        self._absent: set[tuple[str, _Holds]] = set()

    def requests(self, transformed: Iterable[Dataset]) -> list[Request]:
        self._asked = []
        for dataset in transformed:
            name = dataset.derivations[-1].transform.name
            if name not in self._parents and dataset.parent is not None:
                self._parents[name] = dataset.parent
                if sought := [*dict.fromkeys(each for each, _ in self._sought(name))]:
                    self._asked.append((name, sought))
        return [Request(self._parents[n], tuple(e.spec for e in each)) for n, each in self._asked]

    def learn(self, answers: Sequence[Answer]) -> None:
        for (name, sought), answer in zip(self._asked, answers, strict=True):
            cubes = ((each, answer.cubes[each.spec.id]) for each in sought)
            self._absent |= {
                (name, e) for e, cube in cubes if cube.height and not cube[e.name].any()
            }

    def notices(self) -> Iterator[Notice]:
        for name in sorted(self._parents):
            self._refuse_unknown_classes(name)
            yield from (each.at(name) for each in self._in_steps(name))

    def _in_steps(self, name: str) -> Iterator[Notice]:
        for each, recode in self._sought(name):
            if (name, each) not in self._absent:
                continue
            values, where = self._values(name, each.column), f"column {each.column!r}"
            if recode is None:
                yield unmatched(each.value, where, values)
                continue
            # Listing an absent value is common, so it takes a near one that is not listed.
            unlisted = _names(values.filter(~values.is_in(list(recode.values))))
            if nearest(each.value, unlisted, cutoff=0.8):
                yield unmatched(each.value, where, unlisted).at("recode")
        for unknown, values in self._classes(name):
            if self._parents[name].outline.roles.task != "binary" and unknown not in values:
                yield unmatched(unknown, "the classes", values)

    def _refuse_unknown_classes(self, name: str) -> None:
        """Steps run before the classes are known, and take any other name for the negative one."""
        roles = self._parents[name].outline.roles
        for named, values in self._classes(name) if roles.task == "binary" else ():
            negatives = {binary_class(v) for v in values if not names_positive(v, roles)}
            if negatives and not (names_positive(named, roles) or binary_class(named) in negatives):
                raise InputError(str(unmatched(named, "the classes", values).at(name)))

    def _sought(self, name: str) -> Iterator[tuple[_Holds, Recode | None]]:
        """Only what no earlier step has changed can be looked up in the world before them."""
        world, written = self._parents[name].outline, set[str]()
        for step in self._steps(name):
            for column, sign, literal in comparisons(step.row) if isinstance(step, Filter) else ():
                is_name = sign in ("==", "!=") and isinstance(literal.value, str)
                if is_name and column not in written and not world.dtype(column).is_temporal():
                    yield _Holds(column, str(literal.value)), None
            if isinstance(step, Recode) and step.column not in written:
                words = (key for key in step.values if any(map(str.isalpha, key)))
                yield from ((_Holds(step.column, key), step) for key in words)
            written |= step.writes

    def _classes(self, name: str) -> Iterator[tuple[str, pl.Series]]:
        """Each class that a filter names, and the values that classes have."""
        roles = self._parents[name].outline.roles
        columns = {column for column in (roles.label, roles.prediction) if column is not None}
        for step in self._steps(name) if columns else ():
            for named in classes_named(step.row) if isinstance(step, Filter) else ():
                yield named, pl.concat(self._values(name, c) for c in columns).drop_nulls().unique()
            if isinstance(step, Use) or not columns.isdisjoint(step.writes):
                return

    def _steps(self, name: str) -> Iterator[Step]:
        steps = self._parents[name].inputs.job.settings.step_lists[name]
        return takewhile(lambda step: not step.is_opaque, steps)

    def _values(self, name: str, column: str) -> pl.Series:
        parent = self._parents[name]
        return self.remember((name, column), lambda: _first_values(self._engine, parent, column))


def _first_values(engine: Engine, dataset: Dataset, column: str) -> pl.Series:
    if dataset.reader.source.remote is not None:
        spec = AggregateSpec(frozenset([GroupKey(column)]), is_private=True)
        (answer,) = engine.answer(dataset.inputs, [Request(dataset, (spec,))], CalendarSpec())
        return answer.cubes[spec.id].to_series()
    world = dataset.first(ROWS_SEARCHED)
    keys = as_key(world.column(column), world.dtype(column))
    return world.frame.select(keys.unique()).collect().to_series()


def _names(values: pl.Series) -> pl.Series:
    return values.drop_nulls().unique().sort().head(NAMES_COMPARED)

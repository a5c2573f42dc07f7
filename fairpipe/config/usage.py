"""Which formulas, transformations, relations and columns a config's checks use."""

from functools import cached_property

from fairpipe.config.model import Config
from fairpipe.data.rows import code_columns, date_columns, numeric_columns
from fairpipe.data.settings import PREPARE
from fairpipe.data.sources import Wanted
from fairpipe.data.steps import Step, columns_read, numbers_read
from fairpipe.statel import syntax as s


class Usage:
    def __init__(self, config: Config) -> None:
        self._config = config
        reached = config.named_formulas.reached_from
        self.formulas = [part for check in config.checks for part in reached(check.outline(config))]
        nodes = [node for formula in self.formulas for node in s.walk(formula)]
        self.relations = {
            node.relation: config.relations[node.relation]
            for node in nodes
            if isinstance(node, s.Knowledge)
        }
        names = {PREPARE} | {node.transform for node in nodes if isinstance(node, s.After)}
        names |= {node.world for node in nodes if isinstance(node, s.Change | s.FlipRate)}
        names |= {world for each in self.relations.values() for world in each.worlds or ()}
        self.step_lists = {name: each for name, each in config.step_lists.items() if name in names}

    @cached_property
    def wanted(self) -> Wanted:
        """The columns to ask the source for."""
        config, roles = self._config, self._config.roles
        numbers = {roles.score, roles.weight}
        if roles.task == "regression":
            numbers |= {roles.label, roles.prediction}
        numbers.update(*map(numeric_columns, self.formulas), self._distance_columns)
        numbers.update(config.columns_behind(config.probabilities.keys() & self._in_formulas))
        read = [numbers_read(steps, config.models) for steps in self.step_lists.values()]
        features = [model.columns for model in config.models.values()]
        classes = {roles.label, roles.prediction} if roles.task == "multiclass" else set()
        codes = classes.union(self._grouped, *map(code_columns, self.formulas))
        codes.update(*(step.codes for step in self._steps))
        codes.difference_update(numbers, *read, *features)
        dates = {name for step in self._steps for name in step.dates}
        dates.update(*map(date_columns, self.formulas))
        # A step may turn a column's text into numbers or dates.
        written = {name for step in self._steps for name in step.writes}
        numbers = (numbers - written).union(*read)
        return Wanted(
            names=frozenset(self._named).union(*(step.reads for step in self._steps)),
            numbers=frozenset(name for name in numbers if name is not None),
            times=frozenset(filter(None, [config.time])),
            everything=any(step.reads_everything for step in self._steps),
            codes=frozenset(filter(None, codes)),
            classes=frozenset(filter(None, classes)),
            dates=frozenset(dates - written - {config.time}),
            others_are_codes=not any(step.is_opaque for step in self._steps),
        )

    @cached_property
    def required(self) -> list[str]:
        """The columns that the source must have, since no step can supply them."""
        config = self._config
        needed = set(columns_read(config.prepare, config.models))
        if not any(step.is_opaque for step in self._steps):
            needed |= set(self._named).difference(*(step.creates for step in self._steps))
        return sorted((needed | self.wanted.times) - self._supplied_roles)

    @cached_property
    def _supplied_roles(self) -> set[str]:
        """Preparation that runs a model makes its own scores."""
        config = self._config
        is_scored = any(step.scores_with for step in config.prepare)
        outputs = config.columns.score, config.columns.prediction
        return {name for name in outputs if is_scored and name is not None}

    @cached_property
    def _in_formulas(self) -> list[str]:
        return [name for formula in self.formulas for name in s.columns_in(formula)]

    @cached_property
    def _steps(self) -> list[Step]:
        return [step for steps in self.step_lists.values() for step in steps]

    @cached_property
    def _distance_columns(self) -> list[str]:
        limits = [each.within for each in self.relations.values() if each.within]
        return [name for within in limits for name in within.columns]

    @cached_property
    def _grouped(self) -> list[str]:
        config = self._config
        names = [name for grouping in config.groups for name in grouping]
        names += config.expect_groups
        names += [config.columns.cluster] if config.columns.cluster else ()
        names += (*config.hiring.columns, *(config.hiring.by or ())) if config.hiring else ()
        return names + [name for join in config.join for name in join.key]

    @cached_property
    def _named(self) -> list[str]:
        config = self._config
        names = [name for name in dict(config.columns).values() if name]
        names += [*self._grouped, *self._distance_columns, *config.features]
        names += config.columns_behind(self._in_formulas)
        for steps in self.step_lists.values():
            names += columns_read(steps, config.models)
        return names

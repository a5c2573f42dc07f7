"""What is wrong between a config's parts, as far as it shows without data."""

from collections import Counter
from collections.abc import Iterator

from fairpipe.base.wording import did_you_mean, some
from fairpipe.checks.previous import nodes_in
from fairpipe.config.model import Config
from fairpipe.config.probabilities import probability_problems
from fairpipe.config.time_coherence import timing_problems
from fairpipe.data.settings import PREPARE
from fairpipe.data.steps import can_change_decisions, can_pair_rows, problems_in
from fairpipe.metrics.catalog import BUILT_IN, METRICS, OF_RISKS, named
from fairpipe.statel import syntax as s
from fairpipe.statel.lexer import NAME, RESERVED
from fairpipe.statel.printer import to_text


def incoherences(config: Config) -> list[str]:
    problems = [*_in_roles(config), *_in_names(config), *_in_withholding(config)]
    problems += config.named_formulas.problems
    for name, steps in config.step_lists.items():
        where = name if name == PREPARE else f"transforms.{name}"
        found = problems_in(steps, config.models, is_preparation=name == PREPARE)
        problems += [f"{where}: {problem}" for problem in found]
    for name, relation in config.relations.items():
        worlds = [world for world in relation.worlds or () if world != s.SELF]
        problems += [f"relations.{name}: {each}" for w in worlds for each in _in_world(w, config)]
    formulas = {f"definitions.{name}": f for name, f in config.named_formulas.formulas.items()}
    sound = []
    for check in config.checks:
        where = f"check {check.name!r}"
        own = check.problems(config)
        problems += [f"{where}: {problem}" for problem in own]
        if not own:
            formulas[where] = check.outline(config)
            sound.append(check)
        if not own and check.waiver is not None:
            found = check.waiver.problems(nodes_in(formulas[where], config))
            problems += [f"{where}: {problem}" for problem in found]
    for where, formula in formulas.items():
        found = config.named_formulas.problems_in(formula)
        found += [problem for node in s.walk(formula) for problem in _in_node(node, config)]
        problems += [f"{where}: {problem}" for problem in found]
    problems += probability_problems(config, formulas)
    return problems + timing_problems(config, sound)


def _in_roles(config: Config) -> Iterator[str]:
    columns, threshold = config.columns, config.threshold
    if config.task != "binary":
        if columns.prediction is None:
            yield f"a {config.task} audit needs columns.prediction"
        if threshold is not None or columns.score is not None:
            yield f"`score` and `threshold` belong to binary audits, and this is {config.task}"
    elif columns.prediction is not None:
        if threshold is not None:
            yield "`threshold` turns columns.score into decisions; drop it, or columns.prediction"
    elif any(step.decides for step in config.prepare):
        pass
    elif columns.score is None:
        yield "columns needs `prediction` (decisions), or `score` with a `threshold`"
    elif threshold is None:
        yield "columns.score needs a `threshold`: a number, or `soft` for probabilities"
    if config.task == "regression" and (config.positive is not None or config.statistics):
        yield "`positive` and `statistics` belong to audits with classes, and this is regression"
    if columns.label is not None and columns.label in (columns.prediction, columns.score):
        yield f"column {columns.label!r} is both the label and the model's output"
    if config.weights == "counts" and columns.weight is None:
        yield "`weights: counts` needs columns.weight"


def _in_names(config: Config) -> Iterator[str]:
    if not config.checks:
        yield "checks is empty, and an audit without a check would pass anything"
    for name, count in Counter(check.name for check in config.checks).items():
        if count > 1:
            yield f"{count} checks are named {name!r}; give each its own name"
    for name in config.transforms:
        if name in (s.SELF, s.PREVIOUS, PREPARE) or "/" in name or "#" in name:
            yield f"transforms.{name}: self, previous, prepare, / and # are taken; rename it"
    if config.baseline is not None and s.BASELINE in config.transforms:
        yield "transforms.baseline: the key `baseline` names that world too; rename this one"
    for section in ("definitions", "statistics"):
        for name in getattr(config, section):
            if name in RESERVED or name in BUILT_IN - OF_RISKS or not NAME.fullmatch(name):
                yield f"{section}.{name}: choose a name of letters, digits and _ that is not taken"


def _in_withholding(config: Config) -> Iterator[str]:
    if not (least := config.withhold_under):
        return
    if least == 1:
        yield "withhold_under: 1 withholds nobody; write 0 to turn it off"
    if config.min_group_size < least:
        yield (
            f"withhold_under is {least}, so set min_group_size to {least} or more: "
            "a verdict names the groups that it compares"
        )
    if config.monitors:
        yield (
            "a monitor must keep every group's counts by day, which a stated withhold_under "
            "forbids; leave the key out, or put the monitor in an audit of its own"
        )


def _in_world(name: str, config: Config) -> Iterator[str]:
    if name == s.BASELINE and name not in config.transforms:
        if config.baseline is None:
            yield "the world `baseline` needs the key `baseline`: a period, a run or a source"
    elif name not in config.transforms and name != s.PREVIOUS:
        known = list(config.transforms)
        hint = did_you_mean(name, known) or f"; the transforms are: {some(known) or 'none'}"
        yield f"unknown transformation {name!r}{hint}"


def _in_node(node: s.Node, config: Config) -> Iterator[str]:
    match node:
        case s.After(transform=name) | s.Change(world=name):
            yield from _in_world(name, config)
        case s.FlipRate(name):
            yield from _in_flip_rate(name, config)
        case s.Knowledge(relation=name) if name not in config.relations:
            yield f"unknown relation {name!r}{did_you_mean(name, config.relations)}"
        case s.Statistic():
            yield from _in_statistic(node, config)
        case s.Outcome(kind) if kind != "predicted" and not _may_have(config, "label"):
            yield f"`{kind}` needs the true class; name its column in columns.label"


def _in_flip_rate(name: str, config: Config) -> Iterator[str]:
    if name == s.PREVIOUS:
        yield "flip_rate compares each row with itself, and the previous run kept no rows"
    elif name == s.BASELINE and config.baseline is not None:
        yield "flip_rate compares each row with itself, and the baseline has other rows"
    elif name not in config.transforms:
        yield from _in_world(name, config)
    elif not can_pair_rows(name, config.step_lists, config.roles):
        yield f"flip_rate({name}) compares each row with itself, but {name} drops or reweighs rows"
    elif not can_change_decisions(config.transforms[name], config.roles):
        yield f"{name} cannot change a decision, so flip_rate proves nothing; end it with `predict`"


def _in_statistic(term: s.Statistic, config: Config) -> Iterator[str]:
    metric, known = named(term.name), [*BUILT_IN, *config.statistics]
    is_built_in = metric is METRICS.get(metric.name)
    name, has_class = metric.name, term.of_class is not None or config.positive is not None
    if name not in known:
        hint = did_you_mean(name, known) or f"; the statistics are: {', '.join(known)}"
        yield f"unknown statistic {name!r}{hint}"
    elif config.task == "regression":
        if config.task not in metric.tasks or term.of_class is not None:
            usable = (each.name for each in METRICS.values() if config.task in each.tasks)
            yield f"a regression has no {to_text(term)}; use {', '.join(usable)}"
    elif config.task not in metric.tasks:
        yield f"{name} belongs to `task: {metric.tasks[0]}`"
    elif metric.needs_score and not _may_have(config, "score"):
        yield f"{name} needs the scores of a binary audit; name their column in columns.score"
    elif is_built_in and name in OF_RISKS and term.of_class is not None:
        yield f"{name} takes no class, as a score is the risk of the positive one"
    elif config.task == "multiclass" and not (metric.is_overall or has_class):
        yield f'a multiclass audit needs a class, as in {term.name}("A"), or `positive`'
    if is_built_in and metric.needs_label and not _may_have(config, "label"):
        yield f"{term.name} needs the true outcome; name its column in columns.label"


def _may_have(config: Config, role: str) -> bool:
    """A step can bring a role in, and then only the world itself can tell."""
    steps = [step for steps in config.step_lists.values() for step in steps]
    return getattr(config.columns, role) is not None or any(
        step.keyword == "use" or (role == "score" and step.scores_with) for step in steps
    )

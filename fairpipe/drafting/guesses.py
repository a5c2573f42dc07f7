"""Which columns are likely to be the model's output, the label and the weight."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairpipe.base.wording import some
from fairpipe.data.world import Task, World
from fairpipe.drafting.profile import Profile, by_class
from fairpipe.drafting.questions import Interview

# In each list, an earlier pattern is the stronger sign.
_PREDICTIONS = ("^(y )?(pred|prediction|predicted|y ?hat)$", r"preds?|predict\w+|ypred|y ?hat")
_SCORES = (
    r"^(y )?(score|prob\w*|p)$",
    r"probability|probas?|probs?|(model|risk|decile|champion) score|^pd$",
    r"(?<!credit )scores?(?! type)|risk|logit",
)
_DECISIONS = (
    "decision|decided",
    r"approv\w+|admit\w*|accept\w*|select\w+|hired?|grant\w*|promot\w+|flagged",
    r"den(y|ied|ial)|reject\w*|declined|refused|action taken|offer|offered|passed|shortlisted",
)
_LABELS = (
    "^(label|target|y|y true|truth|ground truth|actual|outcome)$",
    "label|target|true|truth|actual|outcome",
    r"recid\w*|reoffend\w*|default\w*|churn\w*|fraud\w*|repaid|readmit\w*|survived|class|^income$",
)
_COUNTS = "^(n|count|freq|frequency|cases)$"
_SAMPLING_WEIGHTS = "^(sample|sampling|survey) weights?$|^pwgtp$"
_NOT_OUTPUTS = "ids?|uuid|(key|index|date|time|timestamp|version|name|type|reason)$"
_MOST_CLASSES = 30


@dataclass(frozen=True)
class Hints:
    """What the user has said, so that it need not be guessed."""

    label: str | None = None
    prediction: str | None = None
    score: str | None = None
    threshold: float | None = None
    positive: str | None = None
    is_good: bool | None = None
    missing: str | None = None
    groups: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    sheet: str | None = None
    table: str | None = None
    password_env: str | None = None

    @property
    def columns(self) -> list[str]:
        return [*filter(None, (self.label, self.prediction, self.score)), *self.groups]


@dataclass(frozen=True)
class Pick:
    column: Profile
    reason: str | None
    """Why it was guessed; None where the user named it."""


@dataclass(frozen=True)
class Cast:
    """The columns in their roles."""

    task: Task
    output: Pick | None
    """None while the question is open."""
    is_score: bool
    label: Pick | None
    weight: Pick | None
    applicants: Profile | None = None
    """Where each row counts a group's applicants, and the output counts those selected."""

    @property
    def columns(self) -> list[Profile]:
        picks = [pick.column for pick in (self.output, self.label, self.weight) if pick]
        return [*picks, *filter(None, [self.applicants])]

    @property
    def is_counted(self) -> bool:
        return self.weight is not None and self.weight.column.has(_COUNTS)


def guess_cast(
    world: World, columns: Sequence[Profile], hints: Hints, interview: Interview
) -> Cast:
    told = {column.name: Pick(column, None) for column in columns if column.name in hints.columns}
    free = [column for column in columns if column.name not in told]
    output, label = told.get(hints.prediction or hints.score or ""), told.get(hints.label or "")
    applicants = _best(free, ["^applicants$"], _is_count)
    if applicants and not output and (part := _best(free, ["^selected|^above median$"], _is_count)):
        return Cast("binary", part, False, None, None, applicants.column)
    output = output or _output(world, free, hints, interview)
    weight = _best(free, [_COUNTS], _is_count) or _best(
        free, [_SAMPLING_WEIGHTS], lambda column: column.is_numeric
    )
    if output is None:
        return Cast("binary", None, hints.threshold is not None, label, weight)
    label = label or _label([each for each in free if each is not output.column], output.column)
    task, is_score = _task(output.column, label.column if label else None, hints)
    return Cast(task, output, is_score, label, weight)


def _output(
    world: World, columns: list[Profile], hints: Hints, interview: Interview
) -> Pick | None:
    found = _likely_outputs(world, [c for c in columns if not c.has(_NOT_OUTPUTS)], hints)
    if len(found) == 1:
        return Pick(found[0], "by its name and values")
    others = [c for c in columns if c.is_binary] + [c for c in columns if _is_graded(c)]
    choices = {column.name: column for column in (*found, *others)}
    question = "Which column holds the model's decisions or scores?"
    answer = interview.choice("--prediction or --score", question, list(choices))
    return None if answer is None else Pick(choices[answer], None)


def _likely_outputs(world: World, columns: list[Profile], hints: Hints) -> list[Profile]:
    """Those with the strongest claim, which is no answer unless there is just one."""

    def first(patterns: Sequence[str], suits: Callable[[Profile], bool]) -> list[Profile]:
        ranks = ([c for c in columns if suits(c) and c.has(pattern)] for pattern in patterns)
        return next(filter(None, ranks), [])

    def is_predicted(column: Profile) -> bool:
        """A different whole number or text in each row is an id, unless a label is like it."""
        if column.has_fractions or column.variety < 0.9:
            return column.is_numeric or bool(column.counts)
        label = _best(columns, _LABELS[:2], lambda other: other.is_numeric == column.is_numeric)
        return label is not None and not label.column.is_binary

    if hints.threshold is not None:
        return first((*_PREDICTIONS, *_SCORES), _is_graded)
    # Aequitas calls its decisions `score`.
    if decided := first((*_PREDICTIONS, _DECISIONS[0], "^(model )?score$"), _is_binary):
        return decided
    modelled = first(_PREDICTIONS, is_predicted)
    modelled = modelled or first([r"proba\w*|probs?|model score|^pd?$"], _is_graded)
    decided = first(_DECISIONS, _is_binary)
    if not modelled or not decided:
        return modelled or decided or first(_SCORES, _is_graded)
    # Beside a model's scores, `hired` is its decision or else what it was trained to predict.
    has_label = hints.label is not None or bool(first(_LABELS, _is_binary))
    if has_label or (modelled[0].is_numeric and _is_cut(world, modelled[0], decided[0])):
        return decided
    return modelled + decided


def _is_cut(world: World, score: Profile, decisions: Profile) -> bool:
    found = by_class(world, score, decisions)
    return len(found) == 2 and found[0].high <= found[1].low


def _label(columns: list[Profile], output: Profile) -> Pick | None:
    def is_alike(column: Profile) -> bool:
        if output.is_binary:
            is_few = len(column.counts) <= _MOST_CLASSES and column.has(_LABELS[0])
            return column.is_binary or (is_few and output.classes <= column.classes)
        if output.has("|".join(_SCORES)):
            return column.is_binary
        if _is_share(output) and column.is_binary:
            return True
        return column.is_numeric if output.is_numeric else bool(column.classes & output.classes)

    # As `predicted_grade` goes with `final_grade`.
    shared = [re.escape(word) for word in output.words] if output.has(_PREDICTIONS[1]) else []
    patterns = [*_LABELS[:2], *shared, *_LABELS[2:]]
    patterns += _DECISIONS[1:] if output.has(f"{_PREDICTIONS[1]}|{_SCORES[1]}") else []
    candidates = [c for c in columns if not c.has(f"{_PREDICTIONS[1]}|{_NOT_OUTPUTS}")]
    # Of equals the last is taken, since the outcome usually ends a table.
    return _best(candidates[::-1], patterns, is_alike)


def _task(output: Profile, label: Profile | None, hints: Hints) -> tuple[Task, bool]:
    """The task, and whether the output is a score."""
    if hints.score is not None or hints.threshold is not None:
        return "binary", True
    if output.is_binary:
        return "binary" if label is None or label.is_binary else "multiclass", False
    is_scored = output.has("|".join(_SCORES)) or _is_share(output)
    if output.is_numeric and (label.is_binary if label else is_scored):
        return "binary", True
    is_few = all(0 < len(each.counts) <= _MOST_CLASSES for each in (output, label) if each)
    is_whole = not any(each.has_fractions for each in (output, label) if each)
    return "multiclass" if not output.is_numeric or (is_few and is_whole) else "regression", False


def _is_binary(column: Profile) -> bool:
    """Two numbers such as 45 and 60 are more likely amounts than classes."""
    return column.is_binary and (column.high or 0) <= 2


def _is_graded(column: Profile) -> bool:
    return column.is_numeric and not column.is_binary


def _is_share(column: Profile) -> bool:
    return column.has_fractions and 0 <= (column.low or 0) <= (column.high or 0) <= 1


def _is_count(column: Profile) -> bool:
    return column.low is not None and column.low >= 0 and not column.has_fractions


def _best(
    columns: Sequence[Profile], patterns: Sequence[str], suits: Callable[[Profile], bool]
) -> Pick | None:
    suitable = list(filter(suits, columns))
    ranked = list({c.name: c for pattern in patterns for c in suitable if c.has(pattern)}.values())
    if not ranked:
        return None
    others = [repr(column.name) for column in ranked[1:]]
    return Pick(ranked[0], "by its name" + (f"; or {some(others, most=3)}" if others else ""))

"""Which columns are likely to be the model's output, the label and the weight."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairpipe.base.errors import InputError
from fairpipe.base.wording import some
from fairpipe.data.outcomes import POSITIVE, binary_class
from fairpipe.data.world import Task
from fairpipe.drafting.profile import Profile

# In each list, an earlier pattern is the stronger sign.
_PREDICTIONS = ("^(y )?(pred|prediction|predicted|y ?hat)$", r"preds?|predict\w+|ypred|y ?hat")
_SCORES = (
    r"^(y )?(score|prob\w*|p)$",
    r"probability|probas?|probs?|(model|risk|decile|champion) score|^pd$",
    r"(?<!credit )scores?(?! type)|risk|logit",
)
_DECISIONS = (
    "decision|decided",
    r"approv\w+|admit\w*|accept\w*|select\w+|hired?|grant\w*|promot\w+|denied|reject\w+|flagged",
    "action taken|offer|offered|passed",
)
_LABELS = (
    "^(label|target|y|y true|truth|ground truth|actual|outcome)$",
    "label|target|true|truth|actual|outcome",
    r"recid\w*|reoffend\w*|default\w*|churn\w*|fraud\w*|repaid|readmit\w*|survived|class|^income$",
)
_COUNTS = "^(n|count|freq|frequency|cases)$"
_SAMPLING_WEIGHTS = "^(sample|sampling|survey) weights?$"
_FAVOURABLE = re.compile(r"approv|admit|accept|select|hire|grant|promot|pass|pos|good|high|>|[yt]$")
_MOST_CLASSES = 30

STAND_IN = "no column looks like a model's output, so this outcome is audited as the decision"


@dataclass(frozen=True)
class Hints:
    """What the user has said, so that it need not be guessed."""

    label: str | None = None
    prediction: str | None = None
    score: str | None = None
    threshold: float | None = None
    positive: str | None = None
    groups: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None
    sheet: str | None = None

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
    output: Pick
    is_score: bool
    label: Pick | None
    weight: Pick | None

    @property
    def columns(self) -> list[Profile]:
        return [pick.column for pick in (self.output, self.label, self.weight) if pick]

    @property
    def is_counted(self) -> bool:
        return self.weight is not None and self.weight.column.has(_COUNTS)


def guess_cast(columns: Sequence[Profile], hints: Hints) -> Cast | None:
    """None where nothing looks like a model's output or a decision."""
    told = {column.name: Pick(column, None) for column in columns if column.name in hints.columns}
    free = [column for column in columns if column.name not in told]
    output = told.get(hints.prediction or hints.score or "") or _output(free, hints)
    if output is not None:
        free = [column for column in free if column is not output.column]
        label = told.get(hints.label or "") or _label(free, output.column)
    elif (hints.label, hints.threshold) == (None, None) and (
        outcome := _best(free[::-1], _LABELS, _is_binary)
    ):
        output, label = Pick(outcome.column, STAND_IN), None
    else:
        return None
    task, is_score = _task(output.column, label.column if label else None, hints)
    weight = _best(free, [_COUNTS], _is_count) or _best(
        free, [_SAMPLING_WEIGHTS], lambda column: column.is_numeric
    )
    return Cast(task, output, is_score, label, weight)


def _output(columns: list[Profile], hints: Hints) -> Pick | None:
    if hints.threshold is not None:
        return _best(columns, (*_PREDICTIONS, *_SCORES), _is_graded)
    score = _best(columns, _SCORES, _is_graded)
    return (
        _best(columns, _PREDICTIONS, _is_binary)
        or _best(columns, _PREDICTIONS, lambda column: column.is_numeric or bool(column.counts))
        or _best(columns, _DECISIONS[:1], _is_binary)
        or (_best(columns, _SCORES[:2], _is_graded) and score)
        or _best(columns, _DECISIONS, _is_binary)
        or score
    )


def _label(columns: list[Profile], output: Profile) -> Pick | None:
    def is_alike(column: Profile) -> bool:
        if output.is_binary:
            is_few = len(column.counts) <= _MOST_CLASSES and column.has(_LABELS[0])
            return column.is_binary or (is_few and output.classes <= column.classes)
        if output.has("|".join(_SCORES)):
            return column.is_binary
        return column.is_numeric if output.is_numeric else bool(column.classes & output.classes)

    # As `predicted_grade` goes with `final_grade`.
    shared = [re.escape(word) for word in output.words] if output.has(_PREDICTIONS[1]) else []
    patterns = [*_LABELS[:2], *shared, *_LABELS[2:]]
    candidates = [column for column in columns if not column.has(_PREDICTIONS[1])]
    # Of equals the last is taken, since the outcome usually ends a table.
    return _best(candidates[::-1], patterns, is_alike)


def _task(output: Profile, label: Profile | None, hints: Hints) -> tuple[Task, bool]:
    """The task, and whether the output is a score."""
    if hints.score is not None or hints.threshold is not None:
        return "binary", True
    if output.is_binary:
        return "binary" if label is None or label.is_binary else "multiclass", False
    if output.is_numeric and (label.is_binary if label else output.has("|".join(_SCORES))):
        return "binary", True
    is_few = all(0 < len(each.counts) <= _MOST_CLASSES for each in (output, label) if each)
    is_whole = not any(each.has_fractions for each in (output, label) if each)
    return "multiclass" if not output.is_numeric or (is_few and is_whole) else "regression", False


def _is_binary(column: Profile) -> bool:
    """Two numbers such as 45 and 60 are more likely amounts than classes."""
    return column.is_binary and (column.high or 0) <= 2


def _is_graded(column: Profile) -> bool:
    return column.is_numeric and not column.is_binary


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


def guess_positive(columns: Sequence[Profile], told: str | None) -> list[tuple[str, str | None]]:
    """For each column of classes its positive one, and why if that is a guess."""
    if told is not None and columns and not any(binary_class(told) in c.classes for c in columns):
        seen = some([repr(key) for column in columns for key in column.counts])
        raise InputError(f"--positive {told!r} occurs nowhere; the classes are {seen}")
    found: list[tuple[str, str | None]] = []
    for column in columns:
        keys = {binary_class(key): key for key in column.counts}
        favourable = [key for name, key in keys.items() if _FAVOURABLE.match(name)]
        if told is not None and binary_class(told) in keys:
            found.append((keys[binary_class(told)], None))
        elif found and len(column.classes | columns[0].classes) <= 2:
            found.append(found[0])
        elif keys.keys() <= {"0", POSITIVE} or keys.keys() <= {"-1", POSITIVE}:
            key = keys.get(POSITIVE, POSITIVE)
            found.append((key, None if key in (POSITIVE, "true") else "by its meaning"))
        elif len(favourable) == 1:
            found.append((favourable[0], "by its meaning"))
        else:
            found.append((list(column.counts)[-1], "the rarer class"))
    return found

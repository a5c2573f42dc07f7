"""Whether the classes in the data fit the task and the config's `positive`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import polars as pl

from fairpipe.base.notices import Notice, Values, notice
from fairpipe.base.wording import some
from fairpipe.data.outcomes import POSITIVE, binary_class
from fairpipe.data.sections import Limits
from fairpipe.data.world import Roles

Side = Literal["predicted", "actual"]
ACTUAL: Side = "actual"
PREDICTED: Side = "predicted"
Seen = Mapping[Side, list[str]]

_USUAL_PAIRS = ({"0", "1"}, {"-1", "1"})


def seen_in(cube: pl.DataFrame, roles: Roles) -> Seen:
    """The values of the columns that hold classes."""
    return {
        side: cube.get_column(side).drop_nulls().unique().sort().to_list()
        for side in (ACTUAL, PREDICTED)
        if _column(side, roles) is not None and roles.task != "regression"
    }


def problems(seen: Seen, roles: Roles, limits: Limits, *, is_source: bool) -> list[str]:
    if roles.task == "multiclass":
        return list(_multiclass_problems(seen, roles, limits, is_source))
    found = []
    for side, values in seen.items():
        positive, classes = _positive(side, roles), set(map(binary_class, values))
        if len(classes) > 2 or (side == PREDICTED and _are_scores(values)):
            found.append(too_many(side, values, roles, limits))
        elif positive is None and not _is_usual(classes):
            found.append(
                f"{_holds(side, values, roles)}; say which is positive, as in "
                f"`positive: {values[-1]!r}`"
            )
        elif len(classes) == 2 and binary_class(positive) not in classes:
            found.append(_nowhere(positive, {side: values}, roles))
    return found or list(_problems_across(seen, roles, is_source))


def too_many(side: Side, values: Sequence[str], roles: Roles, limits: Limits) -> str:
    holds = _holds(side, values, roles)
    if side == PREDICTED and _are_scores(values):
        return (
            f"{holds}, which look like scores, not decisions; name it in columns.score and "
            "set a `threshold`, or set `task: regression`"
        )
    if roles.task == "multiclass":
        return (
            f"{holds}: more than {limits.max_classes:,} classes; set `task: regression`, "
            "or raise `limits.max_classes`"
        )
    as_score = ", name it in columns.score with a `threshold`" if side == PREDICTED else ""
    return (
        f"{holds}, but a binary audit has two classes; set `task: multiclass`{as_score}, "
        "or filter or recode the others"
    )


def notices(seen: Seen, roles: Roles) -> list[Notice]:
    if roles.task != "binary":
        return []
    return [
        notice("took_yes", column=_column(side, roles), value=Values((value,), are_quoted=True))
        for side, values in seen.items()
        for value in values
        if _positive(side, roles) is None and value.strip().lower() == "yes"
    ]


def negatives(seen: Seen, roles: Roles) -> tuple[str, ...] | None:
    """The names of the negative class, or None if the rows do not show it."""
    if roles.task != "binary":
        return None
    names = {
        name
        for side, values in seen.items()
        for name in map(binary_class, values)
        if name != binary_class(_positive(side, roles))
    }
    return tuple(sorted(names)) or None


def _multiclass_problems(
    seen: Seen, roles: Roles, limits: Limits, is_source: bool
) -> Iterator[str]:
    labels, decisions = seen.get(ACTUAL, []), seen[PREDICTED]
    for side, values in seen.items():
        is_scores = side == PREDICTED and _are_scores(sorted({*values} - {*labels})) and labels
        if len(values) > limits.max_classes or is_scores:
            yield too_many(side, values, roles, limits)
            return
    if is_source and len(labels) > 1 and len(decisions) > 1 and {*labels}.isdisjoint(decisions):
        yield f"{_all_hold(seen, roles)}; they share no class, so `recode` one of them"
    positive = roles.positive_label or roles.positive_prediction
    if is_source and positive is not None and positive not in (*labels, *decisions):
        yield _nowhere(positive, seen, roles)


def _problems_across(seen: Seen, roles: Roles, is_source: bool) -> Iterator[str]:
    """Labels and predictions that share one `positive` share their other class too."""
    is_shared = roles.positive_label == roles.positive_prediction
    for together in [seen] if is_shared else [{side: values} for side, values in seen.items()]:
        classes = {binary_class(value) for values in together.values() for value in values}
        positive = _positive(next(iter(together), ACTUAL), roles)
        if is_source and classes and positive is not None and binary_class(positive) not in classes:
            if is_shared or binary_class(positive) != POSITIVE or not _is_usual(classes):
                yield _nowhere(positive, together, roles)
        elif len(classes) > 2 and not classes <= {"-1", "0", "1"}:
            yield (
                f"{_all_hold(together, roles)}, but a binary audit has two classes; set "
                "`task: multiclass`, or `positive: {label: …, prediction: …}` if each has its own"
            )


def _nowhere(positive: str | None, seen: Seen, roles: Roles) -> str:
    return (
        f"the positive class {positive!r} occurs nowhere: {_all_hold(seen, roles)}; correct "
        "`positive`, which may also be {label: …, prediction: …}"
    )


def _is_usual(classes: set[str]) -> bool:
    return any(classes <= pair for pair in _USUAL_PAIRS)


def _are_scores(values: Sequence[str]) -> bool:
    numbers = pl.Series(values, dtype=pl.String).cast(pl.Float64, strict=False)
    return not numbers.has_nulls() and bool((numbers != numbers.floor()).any())


def _column(side: Side, roles: Roles) -> str | None:
    return roles.label if side == ACTUAL else roles.prediction


def _positive(side: Side, roles: Roles) -> str | None:
    return roles.positive_label if side == ACTUAL else roles.positive_prediction


def _holds(side: Side, values: Sequence[str], roles: Roles) -> str:
    return f"column {_column(side, roles)!r} holds {some([*map(repr, values)], most=6)}"


def _all_hold(seen: Seen, roles: Roles) -> str:
    return ", and ".join(_holds(side, values, roles) for side, values in seen.items())

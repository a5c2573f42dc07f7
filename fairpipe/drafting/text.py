"""The config as commented YAML."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from fairpipe.data.keys import key_of
from fairpipe.data.outcomes import binary_class
from fairpipe.drafting.groups import Group
from fairpipe.drafting.guesses import Cast

_ENOUGH_ROWS = 30
_PLAIN = re.compile(r"[^\W\d][\w./-]*( [\w./-]+)*|(\.\.?)?/[\w./-]+")
_YAML_WORDS = {"true", "false", "null", "yes", "no", "on", "off"}


@dataclass(frozen=True)
class Draft:
    name: str
    source: dict[str, Any]
    cast: Cast
    positives: list[tuple[str, str | None]]
    """The positive class of the label and of the decisions, each with the reason for a guess."""
    threshold: tuple[float, str | None] | None
    groups: list[Group]


def render(draft: Draft) -> str:
    source = draft.source if len(draft.source) > 1 else draft.source["path"]
    why_missing = "? means missing" if "missing" in draft.source else None
    lines = [
        "# A first audit, drafted by `fairpipe init`. Review every line marked as a guess.",
        f"name: {_flow(draft.name)}",
        _guessed(f"source: {_flow(source)}", why_missing),
        *_roles(draft),
        "",
        *_groups(draft),
        "",
        "checks:  # guess: customary limits; set those that apply to you",
        *_checks(draft),
    ]
    return "\n".join(lines) + "\n"


def _roles(draft: Draft) -> Iterator[str]:
    cast = draft.cast
    if cast.task != "binary":
        yield _guessed(f"task: {cast.task}", "by the values of the predictions")
    yield "columns:"
    output = "score" if cast.is_score else "prediction"
    for role, pick in (("label", cast.label), (output, cast.output), ("weight", cast.weight)):
        if pick is not None:
            yield _guessed(f"  {role}: {_flow(pick.column.name)}", pick.reason)
        elif role == "label":
            yield "  # label: the column of true outcomes, if there is one, to compare error rates"
    if draft.threshold is not None:
        yield _guessed(f"threshold: {key_of(draft.threshold[0])}", draft.threshold[1])
    classes = [key for key, _ in draft.positives]
    reason = next((reason for _, reason in draft.positives if reason), None)
    if len(set(map(binary_class, classes))) > 1:
        positive = {"label": classes[0], "prediction": classes[1]}
        yield _guessed(f"positive: {_flow(positive)}", reason)
    elif classes and (
        classes[0] not in ("1", "true") or cast.task != "binary" or reason or _is_unusual(cast)
    ):
        yield _guessed(f"positive: {_flow(classes[0])}", reason)
    if cast.is_counted:
        yield _guessed("weights: counts", "each row stands for that many cases")
    if gaps := [repr(column.name) for column in cast.columns if column.missing]:
        yield _guessed("missing: skip", f"some rows lack {' or '.join(gaps)}")


def _is_unusual(cast: Cast) -> bool:
    """Classes such as 1 and 2 need `positive` even where it is 1."""
    picks = (cast.label, None if cast.is_score else cast.output)
    return any(not pick.column.classes <= {"-1", "0", "1"} for pick in picks if pick)


def _groups(draft: Draft) -> Iterator[str]:
    if banded := [group for group in draft.groups if group.edges]:
        yield "prepare:"
        for group in banded:
            step = {"column": group.column.name, "edges": group.edges, "into": group.name}
            yield _guessed(f"  - bin: {_flow(step)}", "age bands")
    names: list[Any] = [group.name for group in draft.groups]
    crossed = [names[:2]] if len(names) > 1 else []
    yield _guessed(f"groups: {_flow(names + crossed)}", "the sensitive columns")
    # With counts, a row is many cases; and a small table would be left with nothing to compare.
    is_large = all(
        min(group.sizes[:2], default=_ENOUGH_ROWS) >= _ENOUGH_ROWS for group in draft.groups
    )
    least = _ENOUGH_ROWS if is_large and not draft.cast.is_counted else 1
    if least > 1:
        yield _guessed(f"min_group_size: {least}", "smaller groups are shown but not compared")
    expected = {
        group.name: sorted(key for key, rows in group.column.counts.items() if rows >= least)
        for group in draft.groups
        if group.column.counts and not group.edges
    }
    if expected:
        yield _guessed("expect_groups:", "if one of these vanishes, its checks cannot pass")
        yield from (f"  {_flow(name)}: {_flow(keys)}" for name, keys in expected.items())


def _checks(draft: Draft) -> Iterator[str]:
    has_label = draft.cast.label is not None
    kinds: dict[str, tuple[str, str, float]]
    if draft.cast.task == "binary":
        kinds = {"selection": ("demographic_parity", "min_ratio", 0.8)}
        kinds |= {"errors": ("equalized_odds", "max_gap", 0.1)} if has_label else {}
    elif draft.cast.task == "multiclass":
        kinds = {"selection": ("demographic_parity", "max_gap", 0.1)}
        kinds |= {"accuracy": ("accuracy", "max_gap", 0.1)} if has_label else {}
    elif has_label:
        kinds = {"errors": ("mean_absolute_error", "min_ratio", 0.8)}
    else:
        kinds = {"predictions": ("mean_prediction", "min_ratio", 0.8)}
    for kind, (parity, limit, value) in kinds.items():
        for group in draft.groups:
            check = {"name": f"{kind}-by-{group.name}", "parity": parity, "by": group.name}
            yield f"  - {_flow(check | {limit: value})}"
    if draft.cast.label is not None and draft.cast.task != "regression" and not draft.cast.weight:
        counts = draft.cast.label.column.counts.values()
        if len(counts) > 1:
            formula = f"accuracy > {math.ceil(1000 * max(counts) / sum(counts)) / 1000}"
            check = {"name": "better-than-a-constant", "formula": formula}
            yield _guessed(f"  - {_flow(check)}", "the share of the commonest label")


def _guessed(line: str, reason: str | None) -> str:
    return line if reason is None else f"{line}  # guess: {reason}"


def _flow(value: Any) -> str:
    """A value on one line, with quotes wherever YAML could take text for something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return str(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _YAML_WORDS:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=1 << 30).rstrip("\n")

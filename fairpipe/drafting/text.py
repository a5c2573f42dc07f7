"""The config as commented YAML."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from fairpipe.config.validation import BLANK
from fairpipe.data.keys import key_of
from fairpipe.data.outcomes import binary_class
from fairpipe.drafting.classes import Classes
from fairpipe.drafting.groups import Group
from fairpipe.drafting.guesses import Cast
from fairpipe.statel.printer import column_text

_ENOUGH_ROWS = 30
_PLAIN = re.compile(r"[^\W\d][\w./-]*( [\w./-]+)*|(\.\.?)?/[\w./-]+")
_YAML_WORDS = {"true", "false", "null", "yes", "no", "on", "off"}


@dataclass(frozen=True)
class Draft:
    name: str
    source: dict[str, Any]
    cast: Cast
    classes: Classes
    threshold: float | None
    missing: str | None
    groups: list[Group]
    questions: dict[str, str]
    """Those still open, by the option of `init` that answers them."""

    def blank(self, line: str, option: str) -> str:
        return f"{line}  # {self.questions[option]}"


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
    if cast.applicants is None:
        yield from _columns(draft)
    if draft.threshold is not None:
        yield f"threshold: {key_of(draft.threshold)}"
    elif cast.is_score:
        yield draft.blank(f"threshold: {BLANK}", "--threshold")
    yield from _positive(draft)
    if draft.classes.is_good is not None:
        kind = "favourable" if draft.classes.is_good else "adverse"
        yield _guessed(f"positive_is: {kind}", draft.classes.reason)
    if cast.is_counted:
        yield _guessed("weights: counts", "each row stands for that many cases")
    if draft.missing is not None:
        yield f"missing: {draft.missing}"
    elif "--missing" in draft.questions:
        yield draft.blank(f"missing: {BLANK}", "--missing")


def _columns(draft: Draft) -> Iterator[str]:
    cast = draft.cast
    yield "columns:"
    output = "score" if cast.is_score else "prediction"
    for role, pick in (("label", cast.label), (output, cast.output), ("weight", cast.weight)):
        if pick is not None:
            yield _guessed(f"  {role}: {_flow(pick.column.name)}", pick.reason)
        elif role == "label":
            yield "  # label: the column of true outcomes, if there is one, to compare error rates"
        elif role == output:
            yield draft.blank(f"  {role}: {BLANK}", "--prediction or --score")
            if not cast.is_score:
                yield "  # For scores, write `score` for `prediction`, and add a `threshold`."


def _positive(draft: Draft) -> Iterator[str]:
    keys = [each.key or BLANK for each in draft.classes.positives]
    reason = next((each.reason for each in draft.classes.positives if each.reason), None)
    if not keys:
        return
    differ = len(set(map(binary_class, keys))) > 1
    line = f"positive: {_flow({'label': keys[0], 'prediction': keys[1]} if differ else keys[0])}"
    if "--positive" in draft.questions:
        yield draft.blank(line, "--positive")
    elif differ or reason or keys[0] not in ("1", "true") or _is_unusual(draft.cast):
        yield _guessed(line, reason)


def _is_unusual(cast: Cast) -> bool:
    """Classes such as 1 and 2 need `positive` even where it is 1."""
    picks = (cast.label, None if cast.is_score else cast.output)
    is_plain = all(pick.column.classes <= {"-1", "0", "1"} for pick in picks if pick)
    return cast.task != "binary" or not is_plain


def _groups(draft: Draft) -> Iterator[str]:
    cast, banded = draft.cast, [group for group in draft.groups if group.edges]
    if banded or cast.applicants:
        yield "prepare:"
    if cast.applicants and cast.output:
        counts = {"applicants": cast.applicants.name, "selected": cast.output.column.name}
        yield _guessed(f"  - count_table: {_flow(counts)}", "each row counts a group of people")
    for group in banded:
        step = {"column": group.column.name, "edges": group.edges, "into": group.name}
        yield _guessed(f"  - bin: {_flow(step)}", "age bands")
    if not draft.groups:
        yield draft.blank(f"groups: [{BLANK}]", "--group")
        return
    names: list[Any] = [group.name for group in draft.groups]
    crossed = [names[:2]] if len(names) > 1 else []
    yield _guessed(f"groups: {_flow(names + crossed)}", "the sensitive columns")
    expected = {
        group.name: _lasting(group.column.counts)
        for group in draft.groups
        if group.column.counts and not group.edges
    }
    if expected:
        yield _guessed("expect_groups:", "if one of these vanishes, its checks cannot pass")
        yield from (f"  {_flow(name)}: {_flow(keys)}" for name, keys in expected.items())


def _lasting(counts: dict[str, int]) -> list[str]:
    """A rare group may be absent from the next batch by chance. In a small table all are rare."""
    large = [key for key, rows in counts.items() if rows >= _ENOUGH_ROWS]
    return sorted(large if len(large) > 1 else counts)


def _checks(draft: Draft) -> Iterator[str]:
    has_label = draft.cast.label is not None
    names = [group.name for group in draft.groups] or [BLANK]
    kinds: dict[str, tuple[str, str, float]]
    if draft.cast.task == "binary":
        yield from _four_fifths(names, draft.classes.is_good)
        kinds = {"errors": ("equalized_odds", "max_gap", 0.1)} if has_label else {}
    elif draft.cast.task == "multiclass":
        kinds = {"selection": ("demographic_parity", "max_gap", 0.1)}
        kinds |= {"accuracy": ("accuracy", "max_gap", 0.1)} if has_label else {}
    elif has_label:
        kinds = {"errors": ("mean_absolute_error", "min_ratio", 0.8)}
    else:
        kinds = {"predictions": ("mean_prediction", "min_ratio", 0.8)}
    for kind, (parity, limit, value) in kinds.items():
        for name in names:
            check = {"name": f"{kind}-by-{name}", "parity": parity, "by": name}
            yield f"  - {_flow(check | {limit: value})}"
    if draft.cast.label is not None and draft.cast.task != "regression" and not draft.cast.weight:
        counts = draft.cast.label.column.counts.values()
        if len(counts) > 1:
            formula = f"accuracy > {math.ceil(1000 * max(counts) / sum(counts)) / 1000}"
            check = {"name": "better-than-a-constant", "formula": formula}
            yield _guessed(f"  - {_flow(check)}", "the share of the commonest label")


def _four_fifths(names: list[str], is_good: bool | None) -> Iterator[str]:
    """The rule compares the rates of the good outcome: 95% and 80% of denials would pass it."""
    if is_good is None:
        yield "  # Keep `selection` if a positive decision is the good one, or else `negatives`."
    for name in names if is_good is not False else ():
        check = {"name": f"selection-by-{name}", "parity": "demographic_parity", "by": name}
        yield f"  - {_flow(check | {'min_ratio': 0.8})}"
    for name in names if is_good is not True else ():
        formula = f"ratio(P(not predicted) by {column_text(name)}) >= 0.8"
        yield f"  - {_flow({'name': f'negatives-by-{name}', 'formula': formula})}"


def _guessed(line: str, reason: str | None) -> str:
    return line if reason is None else f"{line}  # guess: {reason}"


def _flow(value: Any) -> str:
    """A value on one line, with quotes wherever YAML could take text for something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return str(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _YAML_WORDS:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=1 << 30).rstrip("\n")

"""Which class is the positive one, and whether a person would want it."""

import re
from dataclasses import dataclass

from fairpipe.base.errors import InputError
from fairpipe.base.wording import some
from fairpipe.data.outcomes import POSITIVE, binary_class
from fairpipe.data.world import World
from fairpipe.drafting.guesses import Cast, Hints
from fairpipe.drafting.profile import Profile, by_class, words_of
from fairpipe.drafting.questions import Interview

_GOOD = re.compile(
    r"approv\w+|admit(ted)?|accept\w*|select\w*|hired?|grant(ed)?|promot\w+|pass(ed)?|offer(ed)?"
    r"|shortlisted|repaid|originated|good|favou?rable"
)
_BAD = re.compile(
    r"den(y|ied|ial)|reject\w*|declined?|refus\w+|fail(ed)?|flagged|default\w*|fraud\w*|recid\w*"
    r"|reoffend\w*|bad|adverse|unfavou?rable"
)
_NEGATIONS = {"not", "no", "non", "never", "without"}
_AFFIRMATIVE = {POSITIVE: {"0", "-1"}, "y": {"n"}, "t": {"f"}, "positive": {"negative"}}


@dataclass(frozen=True)
class Positive:
    key: str | None
    """None while the question is open."""
    reason: str | None = None


@dataclass(frozen=True)
class Classes:
    positives: list[Positive]
    """Of the label and of the decisions, as far as there are such columns."""
    is_good: bool | None = None
    """Whether a positive decision is the favourable one, if that is known."""
    reason: str | None = None


def guess_classes(world: World, cast: Cast, hints: Hints, interview: Interview) -> Classes:
    label, output = (pick.column if pick else None for pick in (cast.label, cast.output))
    decisions = None if cast.is_score else output
    _refuse_impossible(cast, [each for each in (label, decisions) if each], hints.positive)
    if cast.task != "binary":
        is_told = cast.task == "multiclass" and hints.positive is not None
        return Classes([Positive(hints.positive)] if is_told else [])
    if output is None:
        return Classes([Positive(hints.positive)] if hints.positive else [], hints.is_good)

    said = (_evident(decisions, hints) or _asked(decisions, interview)) if decisions else None
    is_good = _is_good(output, said.key) if said else _meaning(output.name)
    reason = f"by the words in {output.name!r}"
    true = None
    if label is not None:
        likelier = _likelier(world, output, said, label)
        true = _of_label(label, decisions, said, is_good, likelier, hints) or _asked(
            label, interview
        )
        if is_good is None and likelier is not None and likelier == true.key:
            is_good, reason = _is_good(label, true.key), f"it predicts {label.name!r}"
    positives = [each for each in (true, said) if each]
    if hints.is_good is not None or is_good is None:
        return Classes(positives, _told_good(output, said, hints, interview))
    return Classes(positives, is_good, reason)


def _refuse_impossible(cast: Cast, columns: list[Profile], told: str | None) -> None:
    if cast.task == "binary" and (wide := [each.name for each in columns if not each.is_binary]):
        raise InputError(
            f"column {wide[0]!r} has more than two classes, so a score cannot predict it"
        )
    known = set().union(*(column.classes for column in columns))
    if told is not None and known and cast.output and binary_class(told) not in known:
        seen = some([repr(key) for column in columns for key in column.counts])
        raise InputError(f"--positive {told!r} occurs nowhere; the classes are {seen}")


def _of_label(
    label: Profile,
    decisions: Profile | None,
    said: Positive | None,
    is_good: bool | None,
    likelier: str | None,
    hints: Hints,
) -> Positive | None:
    evident = _evident(label, hints)
    if hints.positive is not None and binary_class(hints.positive) in label.classes:
        return evident
    # An approval goes with `default` being 0.
    alike = [key for key in label.counts if is_good is not None and _is_good(label, key) == is_good]
    if len(alike) == 1:
        is_usual = evident is not None and evident.key == alike[0]
        return evident if is_usual else Positive(alike[0], "it goes with a positive decision")
    if decisions is not None and len(label.classes | decisions.classes) <= 2:
        is_alike = said and evident and binary_class(said.key or "") == binary_class(evident.key)
        return evident if is_alike else said
    if _affirmative(label) is None and likelier is not None:
        return Positive(likelier, "the model's output is higher in this class")
    return evident


def _evident(column: Profile, hints: Hints) -> Positive | None:
    for key in column.counts:
        if hints.positive is not None and binary_class(key) == binary_class(hints.positive):
            return Positive(key)
    if (yes := _affirmative(column)) is not None:
        return Positive(yes, None if yes in (POSITIVE, "true") else "by its meaning")
    good = [key for key in column.counts if _is_good(column, key)]
    return Positive(good[0], "by its meaning") if len(good) == 1 else None


def _asked(column: Profile, interview: Interview) -> Positive:
    question = f"Which value of {column.name!r} is the positive class?"
    return Positive(interview.choice("--positive", question, sorted(column.counts)))


def _told_good(
    output: Profile, said: Positive | None, hints: Hints, interview: Interview
) -> bool | None:
    if hints.is_good is not None:
        return hints.is_good
    value = "a high value" if said is None else repr(said.key) if said.key else "the positive class"
    question = f"What is {value} in {output.name!r} for the person?"
    answer = interview.choice("--positive-is", question, ["favourable", "adverse"])
    return None if answer is None else answer == "favourable"


def _likelier(world: World, output: Profile, said: Positive | None, label: Profile) -> str | None:
    """The class of the label in which scores are higher, or more decisions are positive."""
    if said is not None and said.key is None:
        return None
    found = by_class(world, output, label, said.key if said else None)
    return found[1].key if len(found) == 2 and found[0].mean < found[1].mean else None


def _affirmative(column: Profile) -> str | None:
    """The yes of a column that holds yes and no."""
    keys = {binary_class(key): key for key in column.counts}
    for yes, noes in _AFFIRMATIVE.items():
        if keys.keys() - {yes} <= noes and len(keys.keys() - {yes}) <= 1:
            return keys.get(yes, yes)
    return None


def _is_good(column: Profile, key: str | None) -> bool | None:
    """By the words of the classes, or of the column's name where those are yes and no."""
    if key is None:
        return None
    if (yes := _affirmative(column)) is not None:
        of_name = _meaning(column.name)
        return None if of_name is None else of_name == (binary_class(key) == binary_class(yes))
    signs = {
        meaning == (binary_class(each) == binary_class(key))
        for each in column.counts
        if (meaning := _meaning(each)) is not None
    }
    return signs.pop() if len(signs) == 1 else None


def _meaning(text: str) -> bool | None:
    words = words_of(text)
    is_good, is_bad = (any(map(each.fullmatch, words)) for each in (_GOOD, _BAD))
    return is_good if is_good != is_bad and _NEGATIONS.isdisjoint(words) else None

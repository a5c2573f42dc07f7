"""An explanation in two sentences at most."""

from fairpipe.audit.causes.change import Change, Part
from fairpipe.audit.causes.gap import Gap
from fairpipe.base.wording import Unit, amount, some
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import key_text

_LEAST_MATCHED = 0.75
_WORTH_NAMING = 0.1


def sentences(gap: Gap) -> str:
    """What changed, if that is known; then where the gap sits, or what goes with it."""
    words, change = _Words(gap), gap.change
    has_grown = change is not None and change.has_grown
    is_mix = gap.split.rest < gap.value / 2 and gap.split.matched >= _LEAST_MATCHED
    if change is not None and has_grown:
        is_mix = _leading(change).cause == "people"
    is_there = not gap.segments.is_empty() and gap.segments["contribution"][0] > gap.value / 2
    static = [words.drivers, *[words.segment] * (not gap.segments.is_empty())]
    if is_there and not is_mix:
        static.reverse()
    told = [*[words.history] * (change is not None or gap.onset is not None), *static][:2]
    return " ".join(
        tell(subject) for tell, subject in zip(told, (words.subject, "it"), strict=False)
    )


def _leading(change: Change) -> Part:
    """The largest part of the largest cause."""
    parts = change.parts[1:]
    return max(parts, key=lambda p: sum(q.contribution for q in parts if q.cause == p.cause))


class _Words:
    def __init__(self, gap: Gap) -> None:
        self._gap, term = gap, gap.disparity.term
        is_share = gap.cubes.metric(term).is_proportion
        self._unit: Unit = "percent" if is_share else "plain"
        self._gap_unit: Unit = "points" if is_share else "plain"
        self._lower, self._higher = map(key_text, gap.keys)
        self.subject = (
            f"the gap in {to_text(term).replace('_', ' ')} between {self._lower} and "
            f"{self._higher} ({self._size(gap.value)})"
        )

    def history(self, subject: str) -> str:
        onset, change, subject = self._gap.onset, self._gap.change, f"T{subject[1:]}"
        if change is None or not change.has_grown:
            if onset is not None:
                sizes = f"from {self._size(onset.before)} to {self._size(onset.after)}"
                return f"{subject} widened on {onset.day}, {sizes}."
            assert change is not None
            was = self._size(change.parts[0].contribution)
            return f"{subject} has not clearly grown since the baseline, when it was {was}."
        when = "has grown" if onset is None else f"began to grow on {onset.day},"
        was = self._size(change.parts[0].contribution)
        return f"{subject} {when} from {was} in the baseline, chiefly {_cause(change)}."

    def segment(self, subject: str) -> str:
        row = self._gap.segments.row(0, named=True)
        text = (
            f"Without the {amount(row['share'], 'percent')} of cases where {row['formula']}, "
            f"{subject} would be {self._size(self._gap.value - row['contribution'])}"
        )
        if row["lower"] is None or row["higher"] is None:
            return f"{text}."
        lower, higher = (amount(row[side], self._unit) for side in ("lower", "higher"))
        return f"{text}; there {self._lower} has {lower} and {self._higher} has {higher}."

    def drivers(self, subject: str) -> str:
        gap = self._gap
        if gap.split.matched < _LEAST_MATCHED:
            return (
                f"Too few cases have a like one in the other group "
                f"({amount(gap.split.matched, 'percent')}) for the features to explain {subject}; "
                "list fewer, and none that gives the group away."
            )
        least, rest = _WORTH_NAMING * gap.value, self._size(gap.split.rest)
        large = [name for name, part in gap.drivers.rows() if name is not None and part >= least]
        if not large or gap.value - gap.split.rest < least:
            return f"The features explain little of {subject}: among like cases it is {rest}."
        return (
            f"The groups’ different mix of features, chiefly {' and '.join(large[:2])}, explains "
            f"{self._size(gap.value - gap.split.rest)} of {subject} but does not justify it; "
            f"among like cases it is {rest}."
        )

    def _size(self, value: float) -> str:
        # The digits that tell a tiny amount from none are noise here.
        return amount(round(value, 3) if self._gap.value >= 0.005 else value, self._gap_unit)


def _cause(change: Change) -> str:
    part = _leading(change)
    name = part.feature or ""
    if part.cause == "people":
        return f"because the people changed, most in {name}"
    if part.cause == "missing_values":
        then, now = change.missing[name]
        was = "" if then is None else f", up from {amount(then, 'percent')}"
        return f"because {name} is now missing in {amount(now, 'percent')} of cases{was}"
    if part.cause == "new_values":
        values = some([*map(repr, change.new_values[name])], most=3)
        return f"in cases with a new value of {name}{values and f' ({values})'}"
    return "among like cases: the model changed, or something that the features leave out"

"""A scope names a world by the moves that lead to it from the source."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any, TypeAlias

from fairpipe.statel.printer import grouping_text, to_text
from fairpipe.statel.syntax import PREVIOUS, Grouping, Row

Key: TypeAlias = tuple[str | None, ...]

BASELINE_FILE = "#baseline"
"""The relation that a baseline's own source is read as."""
_PINNED = "the baseline run"


@dataclass(frozen=True)
class Period:
    """A stretch of time, told from the as-of time, so that it has one name in every run."""

    length: str | None = None
    """None reaches back to `since`, or to the first row."""
    lag: str | None = None
    """How long before the as-of time it ends."""
    since: date | None = None
    is_context: bool = False
    """It takes in the stretch before it too, and is read for comparison, not judged."""
    until: date | None = None
    """The day after a baseline's last."""

    def __str__(self) -> str:
        if self.until is not None:
            mature = f", mature after {self.lag}" if self.lag else ""
            return f"the baseline from {self.since} up to {self.until}{mature}"
        whole = "all days" if self.since is None else f"the days since {self.since}"
        text = whole if self.length is None else f"window {self.length}"
        text += f" ending {self.lag} earlier" if self.lag else ""
        return f"the run-up to {text}" if self.is_context else text


@dataclass(frozen=True)
class Start:
    """Other rows than the audit's own, in place of the source. Only ever the first move."""

    relation: str | None = None
    file: str | None = None
    """One of that relation's sources."""
    period: Period | None = None
    """In place of the audit's window."""
    is_previous: bool = False
    """The rows that the previous run saw. Only routes have it: a scope says `after previous`."""
    is_as_loaded: bool = False
    """Before `prepare` can hide which rows have a label. It is read for that, not judged."""
    is_pinned: bool = False
    """With `is_previous`: the earlier run is the one that `baseline` names."""

    def __str__(self) -> str:
        run = _PINNED if self.is_pinned else "the previous run"
        names = [self.is_previous and run, self.file and f"source {self.file}"]
        names.append(self.is_as_loaded and "the rows as loaded")
        rows = "the baseline's source" if self.relation == BASELINE_FILE else self.period
        return ", ".join(str(name) for name in (*names, rows) if name)


@dataclass(frozen=True)
class Restrict:
    row: Row

    def __str__(self) -> str:
        return f"given {to_text(self.row)}"


@dataclass(frozen=True)
class Member:
    """One group. While planning the key is None, which stands for every group."""

    grouping: Grouping
    key: Key | None

    def __str__(self) -> str:
        shown = "any" if self.key is None else key_text(self.key)
        return f"{grouping_text(self.grouping)} = {shown}"


@dataclass(frozen=True)
class Transform:
    name: str
    repeat: int = 1
    """Which draw of a random transformation, counting from 1."""

    @property
    def label(self) -> str:
        return self.name if self.repeat == 1 else f"{self.name}#{self.repeat}"

    def __str__(self) -> str:
        return f"after {self.label}"


Move: TypeAlias = Start | Restrict | Member | Transform
Scope: TypeAlias = tuple[Move, ...]


def start_of(scope: Scope) -> Start:
    return scope[0] if scope and isinstance(scope[0], Start) else Start()


def origin(scope: Scope) -> Scope:
    """The untransformed world that the scope sets out from."""
    return scope[:1] if scope and isinstance(scope[0], Start) else ()


def starting_with(scope: Scope, **changes: Any) -> Scope:
    """The same moves, made on other rows."""
    return (replace(start_of(scope), **changes), *scope[len(origin(scope)) :])


def is_previous(scope: Scope) -> bool:
    """Whether the world is one of the previous run's."""
    return any(
        (isinstance(move, Transform) and move.name == PREVIOUS)
        or (isinstance(move, Start) and move.is_previous)
        for move in scope
    )


def at_present(scope: Scope) -> Scope:
    """This run's world in the place of one of the previous run's."""
    now: dict[str, Any] = {"is_previous": False, "is_pinned": False}
    moves = (replace(move, **now) if isinstance(move, Start) else move for move in scope)
    return tuple(move for move in moves if move not in (Start(), Transform(PREVIOUS)))


def key_text(key: Key) -> str:
    """A group's name for people."""
    names = ["(missing)" if value is None else value for value in key]
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def scope_text(scope: Scope) -> str:
    """A world's name for people; empty for the source world."""
    return ", ".join(map(str, scope))


def scope_id(scope: Scope) -> str:
    """A world's name in stored runs. Unlike `scope_text`, no two worlds share one."""
    return "/".join(
        f"member {move.grouping!r} {move.key!r}" if isinstance(move, Member) else repr(str(move))
        for move in scope
    )


def is_pinned(world_id: str) -> bool:
    """Whether a stored world was copied from the run that `baseline` names."""
    return world_id[1:].startswith(_PINNED)


def world_name(scope: Scope) -> str | None:
    """`a/b` for a world that transformations alone lead to; None for any other."""
    labels = [move.label for move in scope if isinstance(move, Transform)]
    return "/".join(labels) if len(labels) == len(scope) else None

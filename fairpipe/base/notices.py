"""The one way to warn: a code and fields, which become words only where a person reads them."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from fairpipe.base.notice_texts import TEXTS
from fairpipe.base.wording import counted, figure, some

WITHHELD = "(withheld)"


@dataclass(frozen=True)
class People:
    """A number of rows, or of the cases that they count."""

    number: float
    noun: str = "row"
    is_limit: bool = False

    def __str__(self) -> str:
        return "fewer than " * self.is_limit + counted(self.number, self.noun)


@dataclass(frozen=True)
class Values:
    """What some cells of the data hold."""

    values: tuple[str, ...]
    are_quoted: bool = False
    most: int = 12
    joint: str = ", "

    def __str__(self) -> str:
        shown = (repr(v) if self.are_quoted and v != WITHHELD else v for v in self.values)
        return some([*shown], most=self.most, joint=self.joint)


@dataclass(frozen=True)
class Nearest:
    """The value in the data that is most like a name which matches none."""

    value: str | None

    def __format__(self, phrase: str) -> str:
        return "" if self.value is None else "; " + phrase.replace("%", repr(self.value))


@dataclass(frozen=True)
class Quoted:
    """Text that may quote any cell, such as a reader's error."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Notice:
    code: str
    """Its key in `TEXTS`."""
    fields: tuple[tuple[str, Any], ...] = ()
    places: tuple[str, ...] = ()
    """Where it arose, the widest first: a world, a file, a check."""

    def at(self, place: str) -> "Notice":
        return replace(self, places=(place, *self.places)) if place else self

    def withheld(self, least: int, may_be_named: Callable[[str], bool]) -> "Notice":
        """Without what it says of fewer than `least` people, and without what it quotes."""

        def screened(field: object) -> object:
            match field:
                case People(number, noun) if number < least:
                    return People(least, noun, is_limit=True)
                case Values(values):
                    shown = tuple(value if may_be_named(value) else WITHHELD for value in values)
                    return replace(field, values=shown)
                case Nearest():
                    return Nearest(None)
                case Quoted():
                    return WITHHELD
            return field

        return replace(self, fields=tuple((name, screened(field)) for name, field in self.fields))

    def log(self) -> None:
        """For what concerns the machinery, and no audit's result."""
        logging.getLogger("fairpipe").warning("%s", self)

    def __str__(self) -> str:
        shown = {
            name: figure(field) if isinstance(field, int | float | Fraction) else field
            for name, field in self.fields
        }
        return ": ".join([*self.places, TEXTS[self.code].format(**shown)])


def notice(code: str, /, **fields: object) -> Notice:
    return Notice(code, tuple(fields.items()))


class Notices:
    """Each once, in the order in which they first arose."""

    def __init__(self) -> None:
        self._seen: dict[Notice, None] = {}

    def add(self, *notices: Notice) -> None:
        self._seen |= dict.fromkeys(notices)

    def __iter__(self) -> Iterator[Notice]:
        return iter(self._seen)

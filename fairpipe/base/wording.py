"""Small pieces of English that messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from fractions import Fraction


def nearest(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """The known word most like `word`, whatever the letter case."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A suffix for a message, or nothing where no known word is near."""
    match = nearest(word, known)
    return "" if match is None else f"; did you mean {match!r}?"


def choices(word: str, known: Sequence[str], *, most: int | None = None) -> str:
    """A suffix for a message about an unknown word: the nearest known one, or else a list."""
    return did_you_mean(word, known) or f"; choose from: {some(known, most=most or len(known))}"


def some(items: Sequence[str], *, most: int = 12, joint: str = ", ") -> str:
    """A list that stays readable however long it is."""
    shown = joint.join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: float, noun: str) -> str:
    return f"{figure(count)} {noun}{'' if count == 1 else 's'}"


def figure(value: float | Fraction) -> str:
    """A number for people: whole ones in full, others to four significant digits."""
    number = float(value)
    if number.is_integer() and abs(number) < 1e15:
        return f"{int(number):,}"
    return f"{number:,.0f}" if 1e4 <= abs(number) < 1e15 else f"{number:.4g}"

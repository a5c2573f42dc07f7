"""Small pieces of English, and the numbers in it, that messages and reports share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext
from difflib import get_close_matches
from fractions import Fraction
from typing import Literal

Number = Fraction | float
Side = Callable[[Number], bool]
"""Which side of a bound a number lies on."""
Unit = Literal["percent", "points", "plain"]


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


def figure(value: Number, side: Side | None = None) -> str:
    """Whole numbers in full, others to four significant digits, or enough to stay on their side."""
    number = float(value)
    is_long = (number.is_integer() or abs(number) >= 1e4) and abs(number) < 1e15
    text = f"{number:z,.0f}" if is_long else f"{number:.4g}"
    for digits in range(5, 18):
        if side is None or side(float(text.replace(",", ""))) == side(value):
            break
        text = f"{number:.{digits}g}"
    return text


def amount(value: Number | None, unit: Unit, side: Side | None = None) -> str:
    """For reports: with enough digits to stay on its side, and not to pass for 0 or for all."""
    if value is None or value != value:
        return "–"
    scale = 1 if unit == "plain" else 100
    scaled = float(value) * scale
    if not abs(scaled) < 1e15 or (unit == "plain" and scaled.is_integer()):
        return figure(scaled)
    for decimals in range(3 if unit == "plain" and abs(scaled) < 100 else 1, 18):
        # Halves round up, as they do in printed tables.
        with localcontext(rounding=ROUND_HALF_UP):
            text = f"{Decimal(repr(float(value))) * scale:z,.{decimals}f}"
        shown = Fraction(text.replace(",", "")) / scale
        is_faithful = side is None or side(shown) == side(value)
        if is_faithful and (shown not in (0, 1) or abs(float(value) - float(shown)) < 1e-12):
            break
    return _with_unit(text, unit)


def round_amount(value: Number, unit: Unit) -> str:
    """A bound or a tick, without trailing zeros."""
    return _with_unit(f"{float(value) * (1 if unit == 'plain' else 100):,.10g}", unit)


def p_text(p: float) -> str:
    return "p < 1e-300" if p < 1e-300 else f"p = {p:.2g}"


def _with_unit(text: str, unit: Unit) -> str:
    points = " point" if text.lstrip("-") == "1" else " points"
    return text.replace("-", "−") + {"percent": "%", "points": points, "plain": ""}[unit]


def identity(hashes: Mapping[str, str], tags: Mapping[str, str]) -> str:
    """Which models a run was of, in a line."""
    models = (f"{name} {sha256[:12]}" for name, sha256 in hashes.items())
    return ", ".join([*models, *(f"{key}={value}" for key, value in tags.items())])

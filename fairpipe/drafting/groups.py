"""Which columns are likely to be sensitive."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fairpipe.drafting.profile import Profile

_AGE = "age|alter|edad|agep"
_KINDS = (
    r"race|racial|rac[123]p",
    r"sex|gender|female|male|geschlecht|sexe|sexo",
    r"ethnic\w*|hispanic|^hisp$",
    _AGE,
    r"marital|marriage|married|^mar$",
    r"religio\w+",
    r"disab\w+|^dis$",
    r"nationality|national origin|native country|citizen\w*|foreign|nativity|^cit$",
    r"veteran|^mil$",
    r"pregnan\w+",
    r"sexual orientation",
    r"caste",
    r"^(group|sensitive|protected)( (group|attr\w*|feature|class))?$",
)
_TELLING_VALUES = {
    _KINDS[0]: r"white|black|asian|caucasian|african.american",
    _KINDS[1]: r"(fe)?male|(wo)?m[ae]n|[fm]",
}
"""Two such values show the kind under any name."""
_MOST_GROUPS = 60
_MOST_BANDS = 10
_AGE_EDGES = (25, 40, 60)


@dataclass(frozen=True)
class Group:
    column: Profile
    name: str
    edges: tuple[int, ...] = ()
    """Where ages are cut into bands, if they are."""


def guess_groups(columns: Sequence[Profile], told: Sequence[str], taken: set[str]) -> list[Group]:
    """The columns that were named, or else the fittest for each kind of protected attribute."""
    if told:
        chosen = [
            column for name in dict.fromkeys(told) for column in columns if column.name == name
        ]
    else:
        usable = [column for column in columns if can_group(column) or _is_years(column)]
        kinds = ([column for column in usable if _is_of(kind, column)] for kind in _KINDS)
        chosen = list({each.name: each for kind in kinds for each in _fittest(kind)}.values())
    return [_banded(c, taken) if _is_years(c) else Group(c, c.name) for c in chosen]


def _is_of(kind: str, column: Profile) -> bool:
    if column.has(kind) or kind not in _TELLING_VALUES:
        return column.has(kind)
    telling = [key for key in column.classes if re.fullmatch(_TELLING_VALUES[kind], key)]
    # Grades and colours also come as F and M, or as black and white, but among many others.
    return len(telling) >= 2 and len(column.classes) <= 2 * len(telling)


def can_group(column: Profile) -> bool:
    return 2 <= len(column.counts) <= _MOST_GROUPS and not column.has_fractions


def _is_years(column: Profile) -> bool:
    is_banded = 0 < len(column.counts) <= _MOST_BANDS
    return column.is_numeric and column.has(_AGE) and not is_banded


def _fittest(columns: Sequence[Profile]) -> list[Profile]:
    """Several where the names cannot tell, as of `officer_gender` and `applicant_gender`."""
    least = min(map(_unfitness, columns), default=None)
    return [column for column in columns if _unfitness(column) == least]


def _unfitness(column: Profile) -> tuple[bool, bool, int]:
    """Names are better than codes, and `sex` is better than `applicant_sex_observed`."""
    return not any(map(column.has, _KINDS)), column.is_numeric, len(column.words)


def _banded(column: Profile, taken: set[str]) -> Group:
    low, high = column.low or 0, column.high or 0
    edges = tuple(edge for edge in _AGE_EDGES if low < edge <= high)
    name = f"{column.name}_band"
    while name.casefold() in map(str.casefold, taken):
        name += "s"
    return Group(column, name, edges or (round((low + high) / 2),))

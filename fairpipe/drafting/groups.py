"""Which columns are likely to be sensitive."""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fairpipe.drafting.profile import Profile

_AGE = "age|alter|edad"
_KINDS = (
    r"race|racial",
    r"sex|gender|female|male|geschlecht|sexe|sexo",
    r"ethnic\w*|hispanic",
    _AGE,
    r"marital|marriage|married",
    r"religio\w+",
    r"disab\w+",
    r"nationality|national origin|native country|citizen\w*|foreign",
    r"veteran",
    r"pregnan\w+",
    r"sexual orientation",
    r"caste",
    r"^(group|sensitive|protected)( (group|attr\w*|feature|class))?$",
)
_MOST_GROUPS = 60
_MOST_BANDS = 10
_AGE_EDGES = (25, 40, 60)


@dataclass(frozen=True)
class Group:
    column: Profile
    name: str
    edges: tuple[int, ...] = ()
    """Where ages are cut into bands, if they are."""

    @property
    def sizes(self) -> list[int]:
        """The rows of each group, the largest first; empty where they were not counted."""
        sizes: Counter[object] = Counter()
        for key, rows in self.column.counts.items():
            sizes[bisect(self.edges, float(key)) if self.edges else key] += rows
        return sorted(sizes.values(), reverse=True)


def guess_groups(columns: Sequence[Profile], told: Sequence[str], taken: set[str]) -> list[Group]:
    """The columns that were named, or else one for each kind of protected attribute."""
    if told:
        chosen = [
            column for name in dict.fromkeys(told) for column in columns if column.name == name
        ]
    else:
        usable = [column for column in columns if can_group(column) or _is_years(column)]
        kinds = ([column for column in usable if column.has(kind)] for kind in _KINDS)
        chosen = list({c.name: c for c in (min(k, key=_unfitness) for k in kinds if k)}.values())
    return [_banded(c, taken) if _is_years(c) else Group(c, c.name) for c in chosen]


def can_group(column: Profile) -> bool:
    return 2 <= len(column.counts) <= _MOST_GROUPS and not column.has_fractions


def _is_years(column: Profile) -> bool:
    is_banded = 0 < len(column.counts) <= _MOST_BANDS
    return column.is_numeric and column.has(_AGE) and not is_banded


def _unfitness(column: Profile) -> tuple[bool, int, int]:
    """Names are better than codes, and `sex` is better than `applicant_sex_observed`."""
    return column.is_numeric, len(column.words), column.missing


def _banded(column: Profile, taken: set[str]) -> Group:
    low, high = column.low or 0, column.high or 0
    edges = tuple(edge for edge in _AGE_EDGES if low < edge <= high)
    name = f"{column.name}_band"
    while name.casefold() in map(str.casefold, taken):
        name += "s"
    return Group(column, name, edges or (round((low + high) / 2),))

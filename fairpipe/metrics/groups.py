"""Which groups are compared, which are left out, and which are expected but lacking."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairpipe.base.notices import WITHHELD, Notice, Values, notice
from fairpipe.base.wording import counted, figure
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.data.keys import key_of
from fairpipe.metrics.settings import MetricSettings
from fairpipe.statel.evidence import Groups
from fairpipe.statel.printer import grouping_text
from fairpipe.statel.scope import Key, key_text
from fairpipe.statel.syntax import Disparity, Grouping

ANY = "*"
MISSING = "its value is missing"
REMOVED = "none of its rows is left"
SET_ASIDE = "set aside, as in the hiring tables"
MOST_NAMED = 100


@dataclass(frozen=True)
class Candidates:
    """The groups of a grouping that a world may have."""

    keys: Sequence[Key]
    sizes: Floats
    decided: Floats
    """Of the sizes, those with a decision."""
    rows: Floats
    has_missing: np.ndarray


def choose(
    grouping: Grouping,
    found: Candidates,
    earlier: Sequence[Key],
    fixed: Mapping[str, str | None],
    settings: MetricSettings,
) -> tuple[Groups, Indices]:
    """The groups, and the places of the compared ones among those found.

    `earlier` are the groups before any restriction; `fixed` the columns that `for each` has set.
    """
    keys, least = found.keys, settings.min_group_size
    is_present = found.rows > 0
    is_named, aside = (
        is_present & ~found.has_missing,
        settings.set_aside(grouping, keys, found.decided),
    )
    left_out = {keys[place]: reason for place, reason in aside.items() if is_named[place]}
    is_named[[*aside]] = False
    places = np.flatnonzero(is_named & (found.sizes >= least))
    compared = keys if len(places) == len(keys) else [keys[place] for place in places.tolist()]

    for place in np.flatnonzero(is_named & (found.sizes < least)).tolist():
        left_out[keys[place]] = f"too small ({figure(found.sizes[place])} of the {least:,} needed)"
    for place in np.flatnonzero(is_present & found.has_missing).tolist():
        noun = "row" if found.sizes[place] == found.rows[place] else "case"
        left_out[keys[place]] = f"{MISSING} ({counted(found.sizes[place], noun)})"
    if earlier:
        present = {keys[place] for place in np.flatnonzero(is_present).tolist()}
        for key in earlier:
            fits = all(
                fixed.get(name, value) == value for name, value in zip(grouping, key, strict=True)
            )
            if key not in present and None not in key and fits:
                left_out[key] = REMOVED

    if fewest := settings.withhold_under:
        named = {keys[place] for place in np.flatnonzero(found.sizes >= fewest).tolist()}
        if unnamed := left_out.keys() - named:
            left_out = {key: reason for key, reason in left_out.items() if key in named}
            how_many = counted(len(unnamed), "group")
            left_out[(WITHHELD,) * len(grouping)] = f"too small ({how_many} under {fewest:,})"

    lacking = {}
    for key in _unmet(grouping, compared, fixed, settings):
        reason = left_out.pop(key, REMOVED)
        absent = "is absent" if len(key) == 1 else "is in no group that is compared"
        absent += f", or has fewer than {fewest:,} people" if fewest else ""
        lacking[key] = absent if reason == REMOVED else f"is {reason}"
    return Groups(grouping, compared, lacking, left_out), places


def _unmet(
    grouping: Grouping,
    compared: Sequence[Key],
    fixed: Mapping[str, str | None],
    settings: MetricSettings,
) -> Iterator[Key]:
    """In an intersection an expected value needs some group, not every one."""
    for position, column in enumerate(grouping):
        if column in settings.expect_groups and column not in fixed:
            met = {key[position] for key in compared}
            for value in settings.expect_groups[column]:
                if value not in met:
                    yield tuple(value if other == column else ANY for other in grouping)


def reference_key(term: Disparity) -> Key | None:
    return None if term.against is None else tuple(key_of(each.value) for each in term.against)


def notices(groups: Groups, least: int) -> Iterator[Notice]:
    """Each names groups that are not compared."""
    by, reasons = grouping_text(groups.grouping), groups.left_out.items()
    small = tuple(key_text(key) for key, reason in reasons if reason.startswith("too small"))
    removed = tuple(key_text(key) for key, reason in reasons if reason == REMOVED)
    if small:
        yield notice("small_groups", by=by, least=least, groups=Values(small, most=MOST_NAMED))
    if aside := tuple(key_text(key) for key, reason in reasons if reason.startswith(SET_ASIDE)):
        yield notice("groups_set_aside", by=by, groups=Values(aside, most=MOST_NAMED))
    if removed:
        yield notice("removed_groups", by=by, groups=Values(removed, most=MOST_NAMED))
    for key, reason in groups.lacking.items():
        yield notice("lacking_group", by=by, group=key_text(key), reason=reason)

"""Truth values, and Kleene's connectives over them."""

from collections.abc import Iterable
from typing import Literal

Status = Literal["pass", "fail", "no_data", "inconclusive"]

WORST_FIRST: tuple[Status, ...] = ("fail", "no_data", "inconclusive", "pass")


def negation(status: Status) -> Status:
    if status == "pass":
        return "fail"
    return "pass" if status == "fail" else status


def conjunction(statuses: Iterable[Status]) -> Status:
    """The worst status. Nothing to judge is `no_data`, never a pass."""
    return min(statuses, key=WORST_FIRST.index, default="no_data")


def disjunction(statuses: Iterable[Status]) -> Status:
    return negation(conjunction(map(negation, statuses)))

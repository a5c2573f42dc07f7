"""Groups in the order that a reader expects: `<25`, `25 to <45`, `>=45`."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from fairpipe.config.model import Config
from fairpipe.data.steps.recoding import Bin

_BAND = re.compile(
    r"(?:(?P<under><|≤|under|less than|below|up to)"
    r"|(?P<over>>|≥|over|greater than|more than|above))?"
    r"[= ]*(?P<name>\D*?)(?P<number>(?:(?<![^\s<>=(\[])-)?\d[\d,]*(?:\.\d+)?)",
    re.IGNORECASE,
)


class Order:
    def __init__(self, config: Config) -> None:
        steps = (step for steps in config.step_lists.values() for step in steps)
        labelled = (step.labels for step in steps if isinstance(step, Bin) and step.labels)
        self._places = {name: place for names in labelled for place, name in enumerate(names)}

    def rank(self, key: Sequence[str | None]) -> list[tuple[Any, ...]]:
        return [*map(self._rank, key)]

    def are_bands(self, keys: Sequence[Sequence[str | None]]) -> bool:
        """Whether they have an order of their own."""
        return all(len(key) == 1 and self._rank(key[0])[:2] == (False, "") for key in keys)

    def sorted(self, frame: pl.DataFrame, column: str) -> pl.DataFrame:
        """By a column of keys."""
        keys = frame[column].to_list()
        return frame[sorted(range(len(keys)), key=lambda row: self.rank(keys[row]))]

    def _rank(self, name: str | None) -> tuple[bool, str, float, int]:
        if name in self._places:
            return False, "", self._places[name], 0
        if name is None or (band := _BAND.match(name)) is None:
            return name is None, (name or "").casefold(), 0, 0
        side = -1 if band["under"] else 1 if band["over"] else 0
        return (
            False,
            band["name"].strip("$€£([ ").casefold(),
            float(band["number"].replace(",", "")),
            side,
        )

"""What an audit asks of an engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from fairpipe.base.notices import Notice
from fairpipe.cubes.specs import CalendarSpec, Spec
from fairpipe.data.dataset import Dataset
from fairpipe.data.inputs import Inputs


@dataclass(frozen=True, eq=False)
class Request:
    dataset: Dataset
    specs: tuple[Spec, ...]


@dataclass(eq=False)
class Answer:
    cubes: dict[str, pl.DataFrame] = field(default_factory=dict)
    """By the id of their spec."""
    rows: dict[str, list[pl.LazyFrame]] = field(default_factory=dict)
    """For each `ColumnsSpec`."""
    notices: list[Notice] = field(default_factory=list)


class Engine(Protocol):
    def answer(
        self, inputs: Inputs, requests: Sequence[Request], calendar: CalendarSpec
    ) -> list[Answer]:
        """One for each request. The calendars are in the readers' timelines afterwards."""

"""What `fairpipe.repair` gives."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl
import yaml

from fairpipe.audit.result import Result
from fairpipe.base.wording import counted, figure
from fairpipe.config.model import Config
from fairpipe.repairing import page
from fairpipe.repairing.frontier import Lead


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    step: dict[str, Any] | None
    """To append to `prepare`."""
    result: Result | None
    """The audit with that step."""
    frontier: pl.DataFrame
    """The rules that no other beats in both cost and disparity."""
    alternatives: pl.DataFrame
    """The audit's decisions as they are, and then the repair with each score column."""
    changes: pl.DataFrame | None
    """Whose decisions it changes."""
    remarks: list[str]
    warnings: list[str]
    maximize: str
    config: Config = field(kw_only=True)
    """Not public, and nor is the next."""
    lead: Lead | None = field(kw_only=True)

    @property
    def found(self) -> bool:
        return self.step is not None

    @property
    def step_text(self) -> str:
        """The step as one line of YAML."""
        text = yaml.safe_dump(self.step, default_flow_style=True, sort_keys=False, width=10**9)
        return text.strip()[1:-1]

    @property
    def summary(self) -> str:
        if self.changes is None:
            return " ".join(["No repair was found.", *self.remarks])
        now, then = (
            self.alternatives.row(0, named=True),
            self.frontier.filter("chosen").row(0, named=True),
        )
        moves = {self.maximize: self.maximize} | (
            {self.lead.term: "disparity"} if self.lead else {}
        )
        told = (
            f"{text} goes from {_shown(now[c])} to {_shown(then[c])}" for text, c in moves.items()
        )
        said = [f"With this step the audit passes: {', and '.join(told)}."]
        for all_ in self.changes.filter(pl.col("by").list.len() == 0).iter_rows(named=True):
            said.append(
                f"Of {counted(all_['rows'], 'decision')}, {all_['gained']:,} become positive "
                f"and {all_['lost']:,} negative."
            )
        return " ".join([*said, *self.remarks])

    def to_html(self) -> str:
        """A page with the frontier as a chart. It needs no script and no network."""
        # Why none was found may quote a verdict, which has not been screened for small groups.
        lead = self.summary if self.found else "No repair was found."
        step = f"Append to prepare: {self.step_text}" if self.found else ""
        tables = self.frontier, self.alternatives, self.changes
        return page.drawn(
            self.config, lead, [step, *self.warnings], self.lead, self.maximize, *tables
        )

    def __repr__(self) -> str:
        return "\n".join([self.summary, *[f"  - {self.step_text}"] * self.found, *self.warnings])


def _shown(value: float | None) -> str:
    return "undefined" if value is None else figure(value)

"""The few statistics that a page shows, out of all that an audit has."""

import polars as pl

from fairpipe.audit.result import Result
from fairpipe.checks.messages import leading_path
from fairpipe.metrics.catalog import named
from fairpipe.metrics.table import cases
from fairpipe.publishing.report import words
from fairpipe.publishing.report.order import Order
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding

MOST_STATISTICS = 6
MAIN = (
    *("positive_rate", "true_positive_rate", "false_positive_rate", "positive_predictive_value"),
    *("accuracy", "mean_prediction", "mean_error", "mean_absolute_error"),
)


class Statistics:
    def __init__(self, result: Result) -> None:
        self.config, frame = result.plan.config, result.statistics_frame
        if result.cubes.roles(()).weights == "counts":
            frame = frame.with_columns(rows=cases().fill_null(0))
        self._frame, self.order = frame, Order(self.config)
        self._named: dict[str, pl.DataFrame] = {}
        overall = frame.filter(pl.col("by").list.len() == 0).filter(world="")
        known = [
            s.Statistic(name, None if of_class is None else s.Literal(of_class))
            for name, of_class in overall["statistic", "class"].iter_rows()
        ]
        wanted = dict.fromkeys([*_tested(result), *(term for term in known if term.name in MAIN)])
        self.leading = [term for term in wanted if term in known][:MOST_STATISTICS]
        """Those that the checks are about, failing comparisons first; then the main ones."""

    def of(self, term: s.Statistic, by: s.Grouping, world: str = "") -> pl.DataFrame:
        """A row a group. Where weights count cases, so does `rows`."""
        if term.name not in self._named:
            self._named[term.name] = self._frame.filter(statistic=term.name)
        return self._named[term.name].filter(
            pl.col("class").eq_missing(term.of_class and str(term.of_class.value)),
            # Far quicker than comparing the lists.
            pl.col("by").list.len() == len(by),
            *(pl.col("by").list.get(i, null_on_oob=True) == name for i, name in enumerate(by)),
            world=world,
        )

    def title(self, term: s.Statistic) -> str:
        return words.title(term, self.config.positive_is)


def _tested(result: Result) -> list[s.Statistic]:
    def rank(leaf: Finding) -> tuple[bool, bool]:
        return not (leaf.measure and leaf.measure.breakdown), leaf.status != "fail"

    leaves = [leading_path(each.finding)[-1] for each in result.verdicts if each.finding]
    return [
        s.Statistic(named(node.name).name, node.of_class)
        for leaf in sorted(leaves, key=rank)
        for node in s.walk(leaf.formula)
        if isinstance(node, s.Statistic)
    ]

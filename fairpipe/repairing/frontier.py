"""What each step towards parity costs, and whose decisions a rule changes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fairpipe.cubes.grid import Floats, Indices
from fairpipe.cubes.specs import AggregateSpec
from fairpipe.repairing.forecast import Forecast, Foreseen
from fairpipe.repairing.histograms import Histograms
from fairpipe.repairing.search import Search
from fairpipe.statel import syntax as s
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import key_text

MOST_POINTS = 100


@dataclass(frozen=True)
class Lead:
    """The bound that the cost is set against: in a check of several tests, their worst value."""

    check: str
    term: str
    bound: s.Bound

    @staticmethod
    def of(forecast: Forecast, unmet: set[str]) -> "Lead | None":
        """That of a check which does not pass, and of a disparity, if there is one."""
        bounded = [each for each in forecast.tests if _is_bounded(each)]
        if not bounded:
            return None
        first = min(bounded, key=lambda e: (e.check not in unmet, not _is_disparity(e.test.term)))
        assert isinstance(first.test.allowed, s.Bound)
        lead = Lead(first.check, "", first.test.allowed)
        terms = dict.fromkeys(to_text(each.test.term) for each in lead._tests(forecast))
        return Lead(lead.check, ("the worst of " * (len(terms) > 1)) + ", ".join(terms), lead.bound)

    @property
    def sign(self) -> int:
        """1 where less is better."""
        return 1 if "<" in self.bound.operator else -1

    def values(self, forecast: Forecast, rules: Indices) -> Floats:
        each = [self.sign * test.spans(rules, 0)[1] for test in self._tests(forecast)]
        return self.sign * np.max(each, axis=0, initial=-np.inf)  # type: ignore[no-any-return]

    def _tests(self, forecast: Forecast) -> list[Foreseen]:
        return [e for e in forecast.tests if (e.check, e.test.allowed) == (self.check, self.bound)]


def described(search: Search, rules: Indices, lead: Lead | None, name: str) -> pl.DataFrame:
    """A row for each rule. `name` is the objective's."""
    histograms, objective = search.histograms, search.objective
    names = [f"threshold {key_text(key)}" if key else "threshold" for key in histograms.keys]
    names += ["threshold otherwise" if names else "threshold"] * (histograms.groups - len(names))
    cuts = np.append(histograms.cuts, np.nan)[rules]
    positive, changed = objective.decisions(rules)
    values = np.where(np.isinf(objective(rules)), np.nan, objective(rules))
    columns = {
        "score": [histograms.score or histograms.survey.own_score] * len(rules),
        **dict(zip(names, cuts.T, strict=True)),
        name: values,
        "disparity": lead.values(search.forecast, rules) if lead else np.nan * values,
        "positive_rate": positive,
        "changed": changed,
    }
    return pl.DataFrame(columns, schema_overrides={"score": pl.String}).fill_nan(None)


def efficient(search: Search, lead: Lead | None, chosen: Indices | None) -> Indices:
    """The chosen rule, and the useful ones that no other beats in both cost and disparity."""
    rules = np.concatenate(search.tried)
    rules = rules[search.is_useful(rules)]
    values, far = search.objective(rules), np.zeros(len(rules))
    if lead is not None and len(rules):
        far = np.nan_to_num(lead.sign * lead.values(search.forecast, rules), nan=np.inf)
    order = np.lexsort((-values, far))
    best_so_far = np.maximum.accumulate(np.append(-np.inf, values[order]))[:-1]
    order = order[values[order] > best_so_far]
    if len(order) > MOST_POINTS:
        marks = np.linspace(far[order[0]], far[order][far[order] < 1e300].max(), MOST_POINTS)
        order = order[np.unique(far[order].searchsorted(marks))]
    return rules[order] if chosen is None else np.unique([*rules[order], chosen], axis=0)


def changes(histograms: Histograms, rule: Indices) -> pl.DataFrame:
    """As the table `decision_changes`: `gained` become positive, and `lost` negative."""
    tables = []
    for by in histograms.survey.groupings:
        grid = histograms.histogram((), AggregateSpec.by(by)).cube.grouped(by)
        sums = histograms.confusion((), s.Outcome("predicted"), "size", by)
        counts = sums.at(np.stack([0 * rule, rule]))[:, :-1].round().astype(np.int64)
        (positive, kept), (negative, gained) = counts.transpose(0, 2, 1)
        columns = {"by": pl.Series([[*by]] * grid.size, dtype=pl.List(pl.String))}
        columns |= {"key": grid.key_column, "rows": positive + negative}
        columns |= {"changed": gained + positive - kept, "gained": gained, "lost": positive - kept}
        tables.append(pl.DataFrame(columns))
    least = histograms.survey.config.withhold_under or 0
    return pl.concat(tables).filter(pl.col("rows") >= least)


def _is_bounded(each: Foreseen) -> bool:
    allowed = each.test.allowed
    return isinstance(allowed, s.Bound) and allowed.operator[0] in "<>"


def _is_disparity(term: s.Term) -> bool:
    return any(isinstance(node, s.Disparity) for node in s.walk(term))

"""What stands beside a parity verdict: significance, strata, and rows without a group."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import torch

from fairpipe.base.notices import Notice, People, notice
from fairpipe.base.wording import counted, figure
from fairpipe.checks import confounding
from fairpipe.checks.messages import leading_pair, leading_path
from fairpipe.checks.significance import Comparison
from fairpipe.checks.structure import CubeStructure
from fairpipe.checks.tables import LazyTables, Recipe
from fairpipe.checks.verdict import Verdict
from fairpipe.metrics.headings import ABOUT, about
from fairpipe.metrics.ratios import RatioMetric
from fairpipe.metrics.samples import compared_sample, defined_groups, shown_alpha
from fairpipe.metrics.strata import strata_of
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.printer import grouping_text, to_text
from fairpipe.statel.ranges import allows
from fairpipe.statel.scope import Key
from fairpipe.statel.terms import measure_term
from fairpipe.statistics.clustered import Clustered
from fairpipe.statistics.estimates import Means, Rates
from fairpipe.statistics.unknown import ratio_range

UNKNOWN = pl.Schema(
    {
        **ABOUT,
        "rows": pl.Int64(),
        "worst_ratio": pl.Float64(),
        "best_ratio": pl.Float64(),
        "best_is_attained": pl.Boolean(),
    }
)


def annotated(verdict: Verdict, structure: CubeStructure) -> Verdict:
    assert verdict.finding is not None
    decisive = leading_path(verdict.finding)[-1]
    recipes: dict[str, dict[s.Term, Recipe]] = defaultdict(dict)
    sentences = [verdict.message]
    for finding in verdict.finding.walk():
        measure = finding.measure
        if measure is not None and isinstance(measure.term, s.Disparity) and measure.parts:
            notes = _Notes(structure, verdict, finding, measure, measure.term)
            found = notes.sentences(is_decisive=finding is decisive)
            sentences += filter(None, found)
            for name, recipe in notes.recipes.items():
                recipes[name][measure.term.term] = recipe
    tables = LazyTables({name: list(parts.values()) for name, parts in recipes.items()})
    return replace(verdict, message=". ".join(sentences), tables=tables)


class _Notes:
    """On one test of the check."""

    def __init__(
        self,
        structure: CubeStructure,
        verdict: Verdict,
        test: Finding,
        measure: Measure,
        term: s.Disparity,
    ) -> None:
        assert isinstance(test.formula, s.Test)
        assert measure.breakdown is not None
        self._structure, self._cubes = structure, structure.cubes
        self._verdict, self._finding, self._test = verdict, test, test.formula
        self._measure, self._term, self._breakdown = measure, term, measure.breakdown
        self._defined, self._reference = defined_groups(measure)
        self.recipes: dict[str, Recipe] = {}

    def sentences(self, *, is_decisive: bool) -> list[str]:
        """Those for the message. It also fills in `recipes` and gives the warnings."""
        if not isinstance(self._cubes.metric(self._term.term), RatioMetric):
            return []
        if (pooled := self._comparison(is_pooled=True)) is None:
            return []
        self.recipes["significance"] = (self._comparison() or pooled).table
        if self._term.control:
            found = [self._on_strata(pooled)]
        else:
            found = [self._on_unknown_groups(pooled)]
            # Its "standard deviations" are those of the test, and would be taken for the smd's.
            if is_decisive and self._term.kind != "smd":
                lower, higher = (pooled.keys.index(key) for key in self._witnesses())
                found.insert(0, pooled.sentence(higher, lower))
        return found if is_decisive else []

    def _comparison(self, *, is_pooled: bool = False) -> Comparison | None:
        sample = compared_sample(self._cubes, self._measure, is_pooled=is_pooled)
        keys = self._breakdown.groups.keys
        if sample is not None and len(self._defined) < len(keys):
            keys, sample = [keys[i] for i in self._defined.tolist()], sample.take(self._defined)
        clustered = sample if isinstance(sample, Clustered) else None
        if not isinstance(rows := clustered.rows if clustered else sample, Rates | Means):
            return None
        alpha = shown_alpha(self._verdict.confidence)
        return Comparison(self._term.term, keys, rows, self._reference, alpha, clustered)

    def _witnesses(self) -> list[Key]:
        return [part.key for part in leading_pair(self._finding)]

    def _warn(self, found: Notice) -> None:
        self._cubes.warn(found.at(f"check {self._verdict.check!r}, {to_text(self._term.term)}"))

    def _on_strata(self, pooled: Comparison) -> str:
        cubes, scope, term = self._cubes, self._measure.scope, self._term
        strata, control = strata_of(cubes, scope, term), grouping_text(term.control)
        cells = strata.ratio.sample
        rows = confounding.adjusted_rows(
            pooled, self._breakdown.values, self._defined.tolist(), cells, len(strata.keys)
        )
        by_stratum = confounding.strata_table(strata, self._breakdown.groups.keys)
        self.recipes["adjusted"] = partial(pl.DataFrame, rows, confounding.ADJUSTED)
        self.recipes["strata"] = by_stratum.clone
        for warning in confounding.notices(rows, pooled, control):
            self._warn(warning)
        crude = measure_term(self._structure, scope, replace(term, control=())).value
        sentences = [confounding.odds_sentence(rows, pooled, {*self._witnesses()})]
        if crude is not None:
            sentences.insert(0, f"Pooled over {control}, the {term.kind} is {figure(crude)}")
            own, allowed = self._measure.value, self._test.allowed
            if own is not None and allows(allowed, crude) != allows(allowed, own):
                fields = {"control": control, "kind": term.kind, "own": own, "crude": crude}
                self._warn(notice("rests_on_control", **fields))
        return ". ".join(filter(None, sentences))

    def _on_unknown_groups(self, pooled: Comparison) -> str:
        cubes, scope, term, known = self._cubes, self._measure.scope, self._term, pooled.rows
        has_unknown = any(None in key for key in self._breakdown.groups.left_out)
        estimate = cubes.estimate(scope, term.term, term.by) if has_unknown else None
        if estimate is None or not isinstance(known, Rates) or not known.is_proportion:
            return ""
        keys, span = estimate.view.grid.key_list, cubes.span(scope, estimate.view)
        unknown = np.array([place for place in span if None in keys[place]], np.intp)
        spare = estimate.sample and estimate.sample.take(torch.from_numpy(unknown))
        assert isinstance(spare, Rates)
        if not spare.total.sum():
            return ""
        found = ratio_range(
            known.hits,
            known.total,
            float(spare.hits.sum()),
            float(spare.misses.sum()),
            reference=self._reference,
            direction=term.direction,
            whole_rows=spare.is_counted and len(term.by) == 1,
        )
        rows = int(estimate.view.total("size")[unknown].sum())
        row = (*about(term.term).values(), rows, found.worst, found.best, found.best_is_attained)
        self.recipes["unknown_groups"] = partial(pl.DataFrame, [row], UNKNOWN, orient="row")
        text = (
            f"{counted(rows, 'row')} without a group could make the ratio "
            f"{figure(found.worst)} at worst and {figure(found.best)} at best"
        )
        allowed = self._test.allowed
        if term.kind == "ratio" and allows(allowed, found.worst) != allows(allowed, found.best):
            self._warn(
                notice("unknown_groups", rows=People(rows), worst=found.worst, best=found.best)
            )
        return text

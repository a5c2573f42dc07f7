"""What stands beside a parity verdict: significance, strata, and rows without a group."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import torch

from fairpipe.audit.explaining.messages import decisive_path
from fairpipe.audit.inference import confounding
from fairpipe.audit.inference.samples import compared_sample, defined_groups, sample_of, shown_alpha
from fairpipe.audit.inference.significance import Comparison
from fairpipe.audit.inference.standardising import strata_of
from fairpipe.audit.inference.tables import ABOUT, LazyTables, Recipe, about
from fairpipe.audit.results.verdict import Verdict
from fairpipe.statel import syntax as s
from fairpipe.statel.evidence import Finding, Measure
from fairpipe.statel.printer import grouping_text, to_text
from fairpipe.statel.ranges import allows
from fairpipe.statel.scope import Member
from fairpipe.statel.terms import measure_term
from fairpipe.statistics.estimates import Means, Rates
from fairpipe.statistics.unknown import ratio_range
from fairpipe.wording import counted, figure

if TYPE_CHECKING:
    from fairpipe.audit.model import Model

UNKNOWN = pl.Schema(
    {
        **ABOUT,
        "rows": pl.Int64(),
        "worst_ratio": pl.Float64(),
        "best_ratio": pl.Float64(),
        "best_is_attained": pl.Boolean(),
    }
)


def annotated(verdict: Verdict, model: "Model") -> Verdict:
    assert verdict.finding is not None
    decisive = decisive_path(verdict.finding)[-1]
    recipes: dict[str, dict[s.Term, Recipe]] = defaultdict(dict)
    sentences = [verdict.message]
    for finding in verdict.finding.walk():
        measure = finding.measure
        if measure is not None and isinstance(measure.term, s.Disparity) and measure.parts:
            notes = _Notes(model, verdict, finding, measure, measure.term)
            found = notes.sentences(is_decisive=finding is decisive)
            sentences += filter(None, found)
            for name, recipe in notes.recipes.items():
                recipes[name][measure.term.term] = recipe
    tables = LazyTables({name: list(parts.values()) for name, parts in recipes.items()})
    return replace(verdict, message=". ".join(sentences), tables=tables)


class _Notes:
    """On one test of the check."""

    def __init__(
        self, model: "Model", verdict: Verdict, test: Finding, measure: Measure, term: s.Disparity
    ) -> None:
        assert isinstance(test.formula, s.Test)
        assert measure.breakdown is not None
        self._model, self._verdict, self._test = model, verdict, test.formula
        self._measure, self._term, self._breakdown = measure, term, measure.breakdown
        self._defined, self._reference = defined_groups(model, measure)
        self.recipes: dict[str, Recipe] = {}

    def sentences(self, *, is_decisive: bool) -> list[str]:
        """Those for the message. It also fills in `recipes` and gives the warnings."""
        sample = compared_sample(self._model, self._measure)
        if not isinstance(sample, Rates | Means):
            return []
        keys = self._breakdown.groups.keys
        if len(self._defined) < len(keys):
            keys, sample = [keys[i] for i in self._defined.tolist()], sample.take(self._defined)
        alpha = shown_alpha(self._verdict.confidence)
        pooled = Comparison(self._term.term, keys, sample, self._reference, alpha)
        self.recipes["significance"] = pooled.table
        if self._term.control:
            found = [self._on_strata(pooled)]
        else:
            found = [self._on_unknown_groups(pooled)]
            if is_decisive:
                lower, higher = (keys.index(key) for key in self._witnesses())
                found.insert(0, pooled.sentence(higher, lower))
        return found if is_decisive else []

    def _witnesses(self) -> Iterator[object]:
        for part in self._measure.parts:
            member = part.scope[-1]
            assert isinstance(member, Member)
            yield member.key

    def _warn(self, text: str) -> None:
        self._model.warn(f"check {self._verdict.check!r}, {to_text(self._term.term)}: {text}")

    def _on_strata(self, pooled: Comparison) -> str:
        model, scope, term = self._model, self._measure.scope, self._term
        strata, control = strata_of(model, scope, term), grouping_text(term.control)
        cells = sample_of(model, strata.tally)
        rows = confounding.adjusted_rows(
            pooled, self._breakdown.values, self._defined.tolist(), cells, len(strata.keys)
        )
        by_stratum = confounding.strata_table(strata, self._breakdown.groups.keys)
        self.recipes["adjusted"] = partial(pl.DataFrame, rows, confounding.ADJUSTED)
        self.recipes["strata"] = by_stratum.clone
        for warning in confounding.warnings(rows, pooled, control):
            self._warn(warning)
        crude = measure_term(model, scope, replace(term, control=())).value
        sentences = [confounding.odds_sentence(rows, pooled)]
        if crude is not None:
            sentences.insert(0, f"Pooled over {control}, the {term.kind} is {figure(crude)}")
            own, allowed = self._measure.value, self._test.allowed
            if own is not None and allows(allowed, crude) != allows(allowed, own):
                self._warn(
                    f"the outcome rests on controlling for {control}: "
                    f"the {term.kind} is {figure(own)} with it and {figure(crude)} without"
                )
        return ". ".join(filter(None, sentences))

    def _on_unknown_groups(self, pooled: Comparison) -> str:
        model, scope, term, known = self._model, self._measure.scope, self._term, pooled.sample
        has_unknown = any(None in key for key in self._breakdown.groups.left_out)
        tally = model.tally(scope, term.term, term.by) if has_unknown else None
        if tally is None or not isinstance(known, Rates) or not known.is_proportion:
            return ""
        keys, span = tally.view.grid.key_list, model.span(scope, tally.view)
        unknown = np.array([place for place in span if None in keys[place]], np.intp)
        spare = sample_of(model, tally).take(torch.from_numpy(unknown))
        assert isinstance(spare, Rates)
        if not spare.total.sum():
            return ""
        found = ratio_range(
            known.hits,
            known.total,
            float(spare.hits.sum()),
            float(spare.misses.sum()),
            reference=self._reference,
            whole_rows=spare.is_counted and len(term.by) == 1,
        )
        rows = int(tally.view.total("size")[unknown].sum())
        row = (*about(term.term).values(), rows, found.worst, found.best, found.best_is_attained)
        self.recipes["unknown_groups"] = partial(pl.DataFrame, [row], UNKNOWN, orient="row")
        text = (
            f"{counted(rows, 'row')} without a group could make the ratio "
            f"{figure(found.worst)} at worst and {figure(found.best)} at best"
        )
        allowed = self._test.allowed
        if term.kind == "ratio" and allows(allowed, found.worst) != allows(allowed, found.best):
            self._warn(f"{text}, so they could change the outcome")
        return text

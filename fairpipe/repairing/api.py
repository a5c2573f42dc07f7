"""A repair in process."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fairpipe.audit.plan import ConfigLike, PathLike, make_plan
from fairpipe.base.errors import ConfigError
from fairpipe.base.wording import some
from fairpipe.data.spelling import listed
from fairpipe.repairing.answer import Repair
from fairpipe.repairing.forecast import Forecast
from fairpipe.repairing.frontier import Lead, changes, described, efficient
from fairpipe.repairing.histograms import Histograms
from fairpipe.repairing.objective import Objective, term_of
from fairpipe.repairing.proof import MARGINS, proved
from fairpipe.repairing.search import Search
from fairpipe.repairing.survey import Survey

CAUTION = (
    "cuts by group treat people differently by {by}, which is unlawful in some uses, such as "
    "employment tests in the United States; take legal advice before you decide by them"
)


def repair(
    config: ConfigLike,
    data: object = None,
    *,
    by: str | Sequence[str] | None = None,
    maximize: str = "accuracy",
    scores: Sequence[str] = (),
    source: PathLike | None = None,
    as_of: datetime | str | None = None,
    output: PathLike | None = None,
    models: Mapping[str, Any] | None = None,
) -> Repair:
    """The threshold that passes the config's checks with the most of `maximize`, if there is one.

    With `by`, each group gets its own cut. `scores` are further columns of scores, to compare with
    the audit's own. The rest is as for `check`, and nothing is written.
    """
    # The rows are read twice, and a stream gives them once.
    data = data.read_all() if isinstance(data, pa.RecordBatchReader) else data
    plan = make_plan(config, source=source, data=data, as_of=as_of, output=output, models=models)
    grouping, settings = _columns("by", by), plan.config
    others = [name for name in _columns("scores", scores) if name != settings.columns.score]
    if settings.task != "binary":
        raise ConfigError(f"a repair moves a threshold, and a {settings.task} audit has none")
    if grouping and others:
        raise ConfigError("`scores` are compared under one cut for everyone; leave `by` out")
    for name in others:
        if settings.lineage.origins([name]) & settings.lineage.late:
            raise ConfigError(
                f"`scores`: column {name!r} is the label, is made from it or arrives late, so no "
                "decision could rest on it; name a model's scores"
            )
    term = term_of(maximize, settings)
    survey = Survey(plan, grouping, [None, *others], term)
    unmet = {each.check for each in survey.verdicts if each.status != "pass"}

    # A rule may leave a rate undefined, which fails its test.
    with np.errstate(all="ignore"):
        histograms = [Histograms(survey, score) for score in (None, *others)]
        searches = [Search(each, Forecast(each), Objective(each, term)) for each in histograms]
        proofs = [proved(plan, search, maximize) for search in searches]
        lead = Lead.of(searches[0].forecast, unmet)
        now = described(searches[0], histograms[0].now, lead, maximize)
        frontiers, rows = [], [now.with_columns(passes=not unmet)]
        for search, proof in zip(searches, proofs, strict=True):
            rules = efficient(search, lead, proof.rule)
            passes = search.excess(rules, search.forecast.excesses, MARGINS[-1]) == 0
            is_best = (rules == proof.rule).all(axis=1)
            frontier = described(search, rules, lead, maximize).with_columns(passes=passes)
            frontiers.append(frontier.with_columns(chosen=is_best))
            none = {"score": [search.histograms.score or survey.own_score], "passes": [False]}
            found = frontier.filter(is_best).with_columns(passes=True)
            rows.append(found if found.height else pl.DataFrame(none))
        alternatives = pl.concat(rows, how="diagonal")
        best = alternatives[maximize][1:].arg_max() or 0
        (rule, result, remarks), chosen = proofs[best], histograms[best]
        changed = None if rule is None else changes(chosen, rule)

    cost = (pl.lit(now[maximize][0], pl.Float64) - pl.col(maximize)).alias("cost")
    frontier = pl.concat(
        each.with_columns(pl.col("chosen") & (place == best), cost).sort(maximize, descending=True)
        for place, each in enumerate(frontiers)
    )
    return Repair(
        None if rule is None else chosen.step(rule),
        result,
        frontier,
        alternatives.with_columns(cost),
        changed,
        remarks + ["All checks pass as things are, too."] * (not unmet),
        [CAUTION.format(by=some(grouping, joint=" and "))] if grouping else [],
        maximize,
        config=settings,
        lead=lead,
    )


def _columns(option: str, given: object) -> tuple[str, ...]:
    names = list(listed(given) or ())
    if not all(isinstance(name, str) and name for name in names):
        raise ConfigError(f"`{option}` must be the name of a column, or a list of them")
    return tuple(dict.fromkeys(names))

"""What a reader should know about the groups and labels that the rows hold."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from fairpipe.audit.misspellings import unmatched
from fairpipe.base.errors import InputError
from fairpipe.base.notices import Notice, People, Values, notice
from fairpipe.checks.base import ANY_CLASS
from fairpipe.checks.planner import Planner
from fairpipe.checks.properties import FormulaCheck
from fairpipe.config.model import Config
from fairpipe.cubes.fields import PREDICTED, GroupKey
from fairpipe.cubes.specs import ROWS, size_measure
from fairpipe.data.outcomes import POSITIVE
from fairpipe.data.rows import classes_named
from fairpipe.data.sources.readings import MARKERS
from fairpipe.metrics.cubes import Cubes
from fairpipe.metrics.ratios import without_labels


def advice(config: Config, cubes: Cubes, planner: Planner) -> Iterator[Notice]:
    for column, spec in sorted(planner.group_columns().items()):
        yield from _about_groups(cubes, column, cubes.world(()).cubes[spec.id])
    yield from _about_labels(cubes)
    yield from _about_classes(config, cubes)


def _about_groups(cubes: Cubes, column: str, cube: pl.DataFrame) -> Iterator[Notice]:
    keys = cube[GroupKey(column).name]
    if keys.has_nulls():
        measure = size_measure(cubes.roles(()))
        size = float(cube.filter(keys.is_null())[measure].sum())
        yield notice(
            "missing_group", column=column, rows=People(size, "row" if measure == ROWS else "case")
        )
    distinct = keys.drop_nulls().unique()
    for spellings in _alike(distinct)[:20]:
        values = Values(tuple(spellings), are_quoted=True, joint=" and ")
        yield notice("alike_groups", column=column, spellings=values)
    if markers := distinct.filter(distinct.is_in(MARKERS)).sort().to_list():
        yield notice("marker_group", column=column, names=Values(tuple(markers), are_quoted=True))
    for value in cubes.settings.expect_groups.get(column, ()):
        if value not in distinct:
            yield replace(
                unmatched(value, f"column {column!r}", distinct), code="unmatched_expected"
            )


def _alike(names: pl.Series) -> list[list[str]]:
    fold = pl.first().str.normalize("NFKC").str.to_lowercase().str.strip_chars(" \t.,;'\"")
    folded = names.to_frame().select(fold).to_series()
    repeated = folded.is_duplicated()
    if not repeated.any():
        return []
    pairs = pl.DataFrame({"name": names, "folded": folded}).filter(repeated).sort("name")
    alike: list[list[str]] = (
        pairs.group_by("folded", maintain_order=True).agg("name")["name"].to_list()
    )
    return alike


def _about_labels(cubes: Cubes) -> Iterator[Notice]:
    view = cubes.view(cubes.settings.label_start)
    decisions = view.cube.frame[PREDICTED.name].filter(without_labels(view)).unique().sort()
    if len(decisions):
        yield notice("unlabelled_decision", decisions=Values(tuple(decisions), are_quoted=True))


def _about_classes(config: Config, cubes: Cubes) -> Iterator[Notice]:
    """In a preset the class plays the part of `positive`, so there a wrong one is refused."""
    for check in config.checks if config.task != "regression" else ():
        formulas = config.named_formulas.reached_from(check.outline(config))
        for name in (name for formula in formulas for name in classes_named(formula)):
            if name == ANY_CLASS or cubes.may_have_class(name):
                continue
            roles = cubes.roles(())
            known = [str(each.value) for each in cubes.classes() if each is not None]
            known = known or [roles.positive_label or POSITIVE, *(roles.negatives or ())]
            problem = unmatched(name, "the classes", pl.Series(known, dtype=pl.String))
            if not isinstance(check, FormulaCheck):
                raise InputError(f"check {check.name!r}: {problem}")
            yield problem

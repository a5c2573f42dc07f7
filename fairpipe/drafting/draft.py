"""Looking at the data, and settling what the config will say."""

import math
import os
import re
from contextlib import closing
from pathlib import Path, PurePath
from typing import Any

import polars as pl
from pydantic import ValidationError

from fairpipe.base.errors import InputError, list_problems
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.sources import Databases, Source, SourceSpec, Wanted, open_source
from fairpipe.data.world import Roles, World
from fairpipe.drafting.classes import Classes, guess_classes
from fairpipe.drafting.groups import Group, can_group, guess_groups
from fairpipe.drafting.guesses import Cast, Hints, guess_cast
from fairpipe.drafting.profile import UNKNOWN, Profile, profile
from fairpipe.drafting.questions import Ask, Interview
from fairpipe.drafting.text import Draft, render

MOST_ROWS = 200_000
"""That are fetched from a database."""


def name_for(data: str, table: str | None = None) -> str:
    """A name for the audit that also suits a file and a folder."""
    names = [name for name in PurePath(data).parts if not re.search(r"[*?\[]", name)]
    stem = table.rpartition(".")[2] if table else names[-1].partition(".")[0] if names else ""
    return re.sub(r"[^\w-]+", "-", stem)[:24].strip("-") or "audit"


def draft(
    data: str, folder: Path, hints: Hints, ask: Ask | None = None
) -> tuple[str, list[str], list[str]]:
    """A config to be kept in `folder`, warnings, and the questions that its blanks stand for."""
    if hints.threshold is not None and (hints.prediction or not math.isfinite(hints.threshold)):
        raise InputError("--threshold must be a finite number, and goes with --score")
    options: dict[str, Any] = {"names": hints.names, "sheet": hints.sheet, "table": hints.table}
    options["password_env"] = hints.password_env
    options = {key: value for key, value in options.items() if value is not None}
    source, world, columns = _look(data, options, hints)
    if unknown := {column.name: [UNKNOWN] for column in columns if column.has_unknowns}:
        source, world, columns = _look(data, options | {"missing": unknown}, hints)
    if not hints.columns and sum(c.name in c.counts for c in columns) > len(columns) / 3:
        raise InputError(
            f"{source.description} seems to have no header; say what its {len(source.schema)} "
            "columns are called, with --names A,B,C"
        )

    interview = Interview(ask)
    cast = guess_cast(world, columns, hints, interview)
    threshold = _threshold(cast, hints, interview) if cast.is_score else None
    if cast.applicants is None:
        classes = guess_classes(world, cast, hints, interview)
    else:
        classes = Classes([], hints.is_good is not False, "by the names of the counts")
    groups = _groups([c for c in columns if c not in cast.columns], source, hints, interview)
    # Among names, ? stays a group: a missing value would never be compared.
    typed = [*cast.columns, *(group.column for group in groups if group.column.is_numeric)]
    if marked := {each.name: unknown[each.name] for each in typed if each.name in unknown}:
        options["missing"] = marked
    place = {"database" if hints.table else "path": _seen_from(folder, data), **options}
    missing = _missing(cast, hints, interview)
    questions = interview.unanswered
    found = Draft(
        name_for(data, hints.table), place, cast, classes, threshold, missing, groups, questions
    )
    warnings = list(map(str, source.notices))
    if source.remote is not None and world.frame.select(pl.len()).collect().item() == MOST_ROWS:
        warnings.append(f"the guesses rest on the table's first {MOST_ROWS:,} rows")
    if questions.pop("--positive-is", None):
        warnings.append(
            "either outcome may be the good one, so both are checked; see --positive-is"
        )
    return render(found), warnings, [f"{text} {option}" for option, text in questions.items()]


def _look(data: str, options: dict[str, Any], hints: Hints) -> tuple[Source, World, list[Profile]]:
    try:
        spec = SourceSpec.model_validate({"database" if hints.table else "path": data} | options)
    except ValidationError as error:
        raise InputError(f"DATA is not usable: {error.errors()[0]['msg']}") from None
    numbers = frozenset([hints.score] if hints.score else [])
    wanted = Wanted(frozenset(hints.columns), numbers, everything=True)
    with closing(Databases(most_rows=MOST_ROWS)) as databases:
        source = open_source(spec, wanted, Path(), databases).examined()
        world = World(source.scan(), Roles())
    # The others are unnamed or repeated, and a config could not name them.
    names = [n for n in source.schema if n in source.columns or n in hints.columns]
    rows, columns = profile(world, names)
    if rows == 0:
        raise InputError(f"{source.description} has no rows")
    present = [column.name for column in columns]
    problems = [
        f"column {name!r} is absent or empty"
        + (did_you_mean(name, set(present)) or f"; the columns are: {some(present, most=40)}")
        for name in hints.columns
        if name not in present
    ]
    if len(set(hints.columns)) < len(hints.columns):
        problems.append("a column is named twice in the options")
    if problems:
        raise InputError(list_problems(source.description, problems))
    return source, world, columns


def _threshold(cast: Cast, hints: Hints, interview: Interview) -> float | None:
    if hints.threshold is not None or cast.output is None:
        return hints.threshold
    score = cast.output.column
    extent = f"{score.low:g} to {score.high:g}"
    question = f"From which {score.name!r} on is a decision positive? (it runs from {extent})"
    return interview.number("--threshold", question)


def _groups(
    columns: list[Profile], source: Source, hints: Hints, interview: Interview
) -> list[Group]:
    if groups := guess_groups(columns, hints.groups, set(source.columns)):
        return groups
    choices = [column.name for column in columns if can_group(column)]
    answer = interview.choice("--group", "By which column are people compared?", choices)
    return [] if answer is None else guess_groups(columns, [answer], set(source.columns))


def _missing(cast: Cast, hints: Hints, interview: Interview) -> str | None:
    gaps = [f"{column.missing:,} lack {column.name!r}" for column in cast.columns if column.missing]
    if hints.missing is not None or not gaps:
        return hints.missing
    question = f"Of the rows, {' and '.join(gaps)}. Are they skipped, or an error?"
    return interview.choice("--missing", question, ["skip", "error"])


def _seen_from(folder: Path, data: str) -> str:
    """The data's path for a config in this folder."""
    if "://" in data or data.startswith("~") or Path(data).is_absolute():
        return data
    return Path(os.path.relpath(data, folder.resolve())).as_posix()

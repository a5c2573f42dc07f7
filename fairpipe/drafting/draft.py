"""Looking at the data, and settling what the config will say."""

import math
import os
import re
from pathlib import Path, PurePath
from typing import Any

import polars as pl
from pydantic import ValidationError

from fairpipe.base.errors import InputError, list_problems
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.keys import as_key
from fairpipe.data.sources import Source, SourceSpec, Wanted, open_source
from fairpipe.data.world import Roles, World
from fairpipe.drafting.groups import can_group, guess_groups
from fairpipe.drafting.guesses import STAND_IN, Cast, Hints, guess_cast, guess_positive
from fairpipe.drafting.profile import UNKNOWN, Profile, profile
from fairpipe.drafting.text import Draft, render


def name_for(data: str) -> str:
    """A name for the audit that also suits a file and a folder."""
    names = [name for name in PurePath(data).parts if not re.search(r"[*?\[]", name)]
    stem = names[-1].partition(".")[0] if names else ""
    return re.sub(r"[^\w-]+", "-", stem)[:24].strip("-") or "audit"


def draft(data: str, folder: Path, hints: Hints) -> tuple[str, tuple[str, ...]]:
    """The text of a config to be kept in `folder`, and what was guessed in reading the data."""
    if hints.threshold is not None and (hints.prediction or not math.isfinite(hints.threshold)):
        raise InputError("--threshold must be a finite number, and goes with --score")
    options: dict[str, Any] = {"names": hints.names, "sheet": hints.sheet}
    options = {key: value for key, value in options.items() if value is not None}
    source, world, columns = _look(data, options, hints)
    if any(column.has_unknowns for column in columns):
        options["missing"] = [UNKNOWN]
        source, world, columns = _look(data, options, hints)

    cast = guess_cast(columns, hints)
    free = [column for column in columns if cast is None or column not in cast.columns]
    groups = guess_groups(free, hints.groups, set(source.columns))
    if cast is None or not groups:
        raise _needs(source, free, has_output=cast is not None, has_groups=bool(groups))
    classes = [cast.label.column] if cast.label else []
    classes += [] if cast.is_score else [cast.output.column]
    if cast.task == "binary" and (wide := [c.name for c in classes if not c.is_binary]):
        raise InputError(
            f"column {wide[0]!r} has more than two classes, so a score cannot predict it"
        )
    is_asked = cast.task == "binary" or (cast.task == "multiclass" and hints.positive is not None)
    positives = guess_positive(classes, hints.positive) if is_asked else []
    threshold = _threshold(world, cast, positives, hints) if cast.is_score else None
    place = {"path": _seen_from(folder, data), **options}
    found = Draft(name_for(data), place, cast, positives, threshold, groups)
    doubts = [f"{cast.output.column.name!r}: {STAND_IN}"] if cast.output.reason == STAND_IN else []
    return render(found), (*map(str, source.notices), *doubts)


def _look(data: str, options: dict[str, Any], hints: Hints) -> tuple[Source, World, list[Profile]]:
    try:
        spec = SourceSpec(path=data, **options)
    except ValidationError as error:
        raise InputError(f"DATA is not usable: {error.errors()[0]['msg']}") from None
    numbers = frozenset([hints.score] if hints.score else [])
    wanted = Wanted(frozenset(hints.columns), numbers, everything=True)
    source = open_source(spec, wanted, Path()).examined()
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


def _needs(
    source: Source, columns: list[Profile], *, has_output: bool, has_groups: bool
) -> InputError:
    def listing(found: list[Profile]) -> str:
        return some([repr(column.name) for column in found], most=20) or "none"

    heading = f"to draft an audit of {source.description}, say"
    if any(column.name in column.counts for column in columns):
        return InputError(
            f"{heading}: what its {len(source.schema)} columns are called, with --names A,B,C; "
            "it seems to have no header"
        )
    questions = []
    if not has_output:
        questions.append(
            "which column holds the decisions, with --prediction (columns with two values: "
            f"{listing([c for c in columns if c.is_binary])}), or the scores, with --score and "
            f"--threshold (numbers: {listing([c for c in columns if c.is_numeric])})"
        )
    if not has_groups:
        questions.append(
            "which columns to compare by, with --group (columns with few values: "
            f"{listing(list(filter(can_group, columns)))})"
        )
    return InputError(list_problems(heading, questions))


def _threshold(
    world: World, cast: Cast, positives: list[tuple[str, str | None]], hints: Hints
) -> tuple[float, str | None]:
    score = cast.output.column
    if hints.threshold is not None:
        return hints.threshold, None
    if score.low is not None and score.high is not None and 0 <= score.low <= score.high <= 1:
        return 0.5, "the scores look like probabilities"
    share, reason = 0.5, "the middle score"
    if cast.label is not None:
        name = cast.label.column.name
        is_positive = as_key(world.column(name), world.dtype(name)) == positives[0][0]
        share = world.frame.select(is_positive.mean()).collect().item()
        reason = "it makes about as many decisions positive as there are positive labels"
    scores = world.number(score.name)
    tally = world.frame.group_by(score=scores).len().filter(pl.col("score").is_finite())
    reached = pl.col("len").cast(pl.Int64).cum_sum() / pl.col("len").cast(pl.Int64).sum()
    nearest = pl.col("score").get((reached - share).abs().arg_min())
    threshold = tally.sort("score", descending=True).select(nearest).collect().item()
    if threshold is None:
        raise InputError(f"column {score.name!r} has no finite score; name another with --score")
    return threshold, reason


def _seen_from(folder: Path, data: str) -> str:
    """The data's path for a config in this folder."""
    if "://" in data or data.startswith("~") or Path(data).is_absolute():
        return data
    return Path(os.path.relpath(data, folder.resolve())).as_posix()

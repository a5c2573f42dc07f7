"""What the model decided and what was true, as expressions."""

import polars as pl

from fairpipe.base.errors import InputError
from fairpipe.data.keys import as_key
from fairpipe.data.world import Roles, World

POSITIVE = "1"
_SPELLINGS = {"true": "1", "yes": "1", "1.0": "1", "false": "0", "no": "0", "0.0": "0"}


def binary_class(key: str | None) -> str:
    """One name for the spellings of a class: `Yes`, `true` and `1.0` are all `1`."""
    folded = POSITIVE if key is None else key.strip().lower()
    return _SPELLINGS.get(folded, folded)


def decision(world: World) -> pl.Expr:
    """The decision in its stored type, or whether the score reaches the threshold."""
    roles = world.roles
    if not roles.has_decisions:
        kind = "`threshold: soft`" if roles.is_soft else "regression"
        raise InputError(f"under {kind} a row has no decision; use a statistic instead")
    if roles.prediction is not None:
        return world.column(roles.prediction)
    assert roles.score is not None
    assert isinstance(roles.threshold, int | float)
    world.number(roles.score)
    return world.column(roles.score) >= world.literal_for(roles.score, roles.threshold)


def predicted(world: World, of_class: str | None = None) -> pl.Expr:
    roles = world.roles
    if roles.prediction is None:
        return _as_class(decision(world), of_class, roles)
    return _is_class(world, decision(world), roles.prediction, roles.positive_prediction, of_class)


def actual(world: World, of_class: str | None = None) -> pl.Expr:
    label = _label(world)
    return _is_class(world, world.column(label), label, world.roles.positive_label, of_class)


def correct(world: World) -> pl.Expr:
    roles = world.roles
    if roles.task == "multiclass" and roles.prediction is not None:
        label = _label(world)
        said = as_key(decision(world), world.dtype(roles.prediction))
        return said == as_key(world.column(label), world.dtype(label))
    return predicted(world) == actual(world)


def weight(world: World) -> pl.Expr:
    """Each row's weight; a row without one weighs nothing."""
    if world.roles.weight is None:
        return pl.repeat(1.0, pl.len(), dtype=pl.Float64)
    return world.number(world.roles.weight).fill_null(0.0)


def _label(world: World) -> str:
    if world.roles.task == "regression":
        raise InputError("under regression a row has no class; use a statistic instead")
    if world.roles.label is None:
        raise InputError("the true class is needed; name its column in `columns.label`")
    return world.roles.label


def _is_class(
    world: World, values: pl.Expr, column: str, positive: str | None, of_class: str | None
) -> pl.Expr:
    dtype = world.dtype(column)
    if world.roles.task == "multiclass":
        wanted = positive if of_class is None else of_class
        if wanted is None:
            raise InputError('a multiclass audit needs a class, as in predicted("A")')
        return as_key(values, dtype) == wanted
    wanted = binary_class(positive)
    if dtype.is_numeric() and wanted in ("0", "1"):
        is_positive = values == int(wanted)
    else:
        folded = as_key(values, dtype).str.strip_chars().str.to_lowercase()
        aliases = [spelling for spelling, name in _SPELLINGS.items() if name == wanted]
        is_positive = folded.is_in([wanted, *aliases])
    return _as_class(is_positive, of_class, world.roles)


def _as_class(is_positive: pl.Expr, of_class: str | None, roles: Roles) -> pl.Expr:
    if names_positive(of_class, roles):
        return is_positive
    if roles.negatives is None or binary_class(of_class) in roles.negatives:
        return ~is_positive
    return is_positive != is_positive  # no such class: false wherever it is decided


def names_positive(of_class: str | None, roles: Roles) -> bool:
    """Whether this is the positive class of a binary audit, as labels or decisions spell it."""
    if of_class is None:
        return True
    named = [name for name in (roles.positive_label, roles.positive_prediction) if name is not None]
    return binary_class(of_class) in (list(map(binary_class, named)) or [POSITIVE])

"""Steps that replace the values of one column."""

from itertools import pairwise
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import Field, model_validator

from fairpipe.base.errors import InputError
from fairpipe.base.notices import Nearest
from fairpipe.base.wording import nearest, some
from fairpipe.data.keys import key_of
from fairpipe.data.spelling import Key, Keys, Value
from fairpipe.data.steps.base import Step, StepContext, noted
from fairpipe.data.steps.grouping import distinct_keys, keys
from fairpipe.data.world import World


class _ColumnStep(Step):
    """Its short form is `{COLUMN: value of the main option}`."""

    main_option: ClassVar[str]

    column: str

    @classmethod
    def spelt_out(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) == 1 and not cls.names_options(value):
            [(column, main)] = value.items()
            return {"column": column, cls.main_option: main}
        return value if isinstance(value, dict) else {"column": value}

    @property
    def reads(self) -> frozenset[str]:
        return frozenset([self.column])

    @property
    def writes(self) -> frozenset[str]:
        return self.creates or self.reads


class _Relabelling(_ColumnStep):
    into: str | None = None
    """A new column for the result; by default it replaces `column`."""

    @property
    def creates(self) -> frozenset[str]:
        return frozenset([] if self.into is None else [self.into])

    def _written(self, world: World, values: pl.Expr) -> World:
        return world.with_frame(world.frame.with_columns(values.alias(self.into or self.column)))


def _one_column(main: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "maxProperties": 1, "additionalProperties": main}


class Recode(_Relabelling):
    """Replace values by others."""

    keyword = "recode"
    main_option = "values"
    short_forms = (_one_column({"type": "object"}),)

    values: dict[Key, Value | None] = Field(min_length=1)
    """For each old value the new one; null makes it missing."""
    otherwise: Value | None = None
    """For the values that are not listed; by default they stay. Missing values stay missing."""

    @model_validator(mode="after")
    def _otherwise_is_a_value(self) -> Self:
        if self.otherwise is None and "otherwise" in self.model_fields_set:
            raise ValueError("otherwise cannot be null; list the values that become missing")
        return self

    @property
    def codes(self) -> frozenset[str]:
        makes_names = any(isinstance(new, str) for new in (*self.values.values(), self.otherwise))
        return self.reads if makes_names else frozenset()

    def apply(self, world: World, context: StepContext) -> World:
        old, dtype = keys(world, self.column), world.dtype(self.column)
        kind = _type_of([*self.values.values(), self.otherwise], dtype)

        def converted(value: Value | None) -> Value | None:
            return key_of(value) if kind == pl.String and value is not None else value

        rest: pl.Expr
        if self.otherwise is not None:
            rest = pl.when(old.is_not_null()).then(pl.lit(converted(self.otherwise), kind))
        elif kind == pl.String:
            rest = old
        elif dtype == kind or (dtype.is_numeric() and kind.is_numeric()):
            rest = world.column(self.column)
        else:
            rest = pl.when(old.is_null()).then(pl.lit(None, kind))
            self._refuse_unlisted(world)
        new = pl.Series(map(converted, self.values.values()), dtype=kind, strict=False)
        replaced = old.replace_strict(list(self.values), new, default=None, return_dtype=kind)
        is_listed = old.is_in(list(self.values))
        return self._written(world, pl.when(is_listed).then(replaced).otherwise(rest))

    def _refuse_unlisted(self, world: World) -> None:
        if unlisted := [key for key in distinct_keys(world, self.column) if key not in self.values]:
            raise InputError(
                f"the new values of {self.column!r} are of another type than "
                f"{some([*map(repr, unlisted)])}; list these too, or give 'otherwise'"
            )


def _type_of(values: list[Value | None], former: pl.DataType) -> pl.DataType:
    kinds = {type(value) for value in values if value is not None}
    if not kinds:
        return former if former.is_numeric() or former == pl.Boolean else pl.String()
    if kinds == {bool}:
        return pl.Boolean()
    if kinds <= {int, float}:
        return former if former.is_float() else pl.Float64() if float in kinds else pl.Int64()
    return pl.String()


class Bin(_Relabelling):
    """Turn numbers into bands. Each band includes its lower edge."""

    keyword = "bin"
    main_option = "edges"
    short_forms = (_one_column({"type": "array", "items": {"type": "number"}}),)

    edges: tuple[float, ...] = Field(min_length=1)
    """Where one band ends and the next begins, in rising order."""
    labels: Keys | None = None
    """One more than there are edges; by default like `<25`, `25 to <45` and `>=45`."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if any(low >= high for low, high in pairwise(self.edges)):
            raise ValueError("edges must rise")
        if self.labels is not None and len(self.labels) != len(self.edges) + 1:
            raise ValueError(
                f"give {len(self.edges) + 1} labels: the first and last bands are open-ended"
            )
        return self

    @property
    def numbers(self) -> frozenset[str]:
        return self.reads

    def apply(self, world: World, context: StepContext) -> World:
        world.number(self.column)
        edges = [key_of(edge) for edge in self.edges]
        inner = (f"{low} to <{high}" for low, high in pairwise(edges))
        labels = self.labels or (f"<{edges[0]}", *inner, f">={edges[-1]}")
        values = world.column(self.column)
        band = pl.sum_horizontal(
            (values >= world.literal_for(self.column, edge) for edge in self.edges),
            ignore_nulls=False,
        )
        return self._written(world, pl.lit(pl.Series(labels)).gather(band))


class Swap(_ColumnStep):
    """The counterfactual: exchange two values of a column."""

    keyword = "swap"
    main_option = "values"
    short_forms = ({"type": "string"}, _one_column({"type": "array"}))

    values: Keys | None = Field(default=None, min_length=2, max_length=2)
    """The two values; needed unless the column has just two."""

    @property
    def row_wise(self) -> bool:
        return False  # it looks at which values occur

    @property
    def perturbs(self) -> bool:
        return True

    def apply(self, world: World, context: StepContext) -> World:
        found = distinct_keys(world, self.column)
        if not found:
            return world
        pair = self.values or found
        listing = f"column {self.column!r} has {some([*map(repr, found)])}"
        if len(pair) != 2:
            raise InputError(f"{listing}; name two values, as in 'swap: {{{self.column}: [a, b]}}'")
        absent = [key for key in pair if key not in found]
        if len(absent) == 2:
            raise InputError(f"neither {pair[0]!r} nor {pair[1]!r} occurs; {listing}")
        if absent and (others := set(found).difference(pair)):
            near = Nearest(nearest(absent[0], others))
            world = noted(world, "swap_absent", value=absent[0], column=self.column, nearest=near)
        old = keys(world, self.column)
        first, second = (self._typed(key, world.dtype(self.column)) for key in pair)
        rest = old if first.dtype == pl.String else world.column(self.column)
        swapped = (
            pl.when(old == pair[0])
            .then(pl.lit(second[0]))
            .when(old == pair[1])
            .then(pl.lit(first[0]))
        )
        swapped_values = swapped.otherwise(rest).cast(first.dtype).alias(self.column)
        return world.with_frame(world.frame.with_columns(swapped_values))

    def _typed(self, key: str, dtype: pl.DataType) -> pl.Series:
        """The value in the column's type, which is what a model was fitted on."""
        if dtype == pl.Boolean:
            value = pl.Series([{"true": True, "false": False}.get(key)], dtype=dtype)
        else:
            value = pl.Series([key]).cast(dtype if dtype.is_numeric() else pl.String, strict=False)
        if value.has_nulls():
            raise InputError(f"column {self.column!r} holds {dtype} values; {key!r} is not one")
        return value

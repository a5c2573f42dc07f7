"""What a joint cube holds of each row as it was before the last transformation."""

from dataclasses import dataclass

import polars as pl

from fairpipe.cubes.fields import Dimension, Field, Quantity
from fairpipe.data.world import HIDDEN, World

BEFORE, PRODUCT = "before:", "product:"


@dataclass(frozen=True)
class Carried(Field):
    """It goes through the transformation in a hidden column."""

    inner: Field

    @property
    def name(self) -> str:
        return BEFORE + self.inner.name

    def attach(self, world: World) -> pl.Expr:
        return self.inner.of(world).alias(HIDDEN + self.name)

    def of(self, world: World) -> pl.Expr:
        return world.column(HIDDEN + self.name)


class Before(Carried, Dimension):
    inner: Dimension

    @property
    def is_key(self) -> bool:  # type: ignore[override]
        return self.inner.is_key


class QuantityBefore(Carried, Quantity):
    inner: Quantity


@dataclass(frozen=True)
class Product(Quantity):
    """A quantity times its earlier self, which gives their covariance."""

    inner: Quantity

    @property
    def name(self) -> str:
        return PRODUCT + self.inner.name

    def of(self, world: World) -> pl.Expr:
        return self.inner.of(world) * QuantityBefore(self.inner).of(world)

"""Linear models, scored by a lazy expression."""

import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.base.wording import did_you_mean, some
from fairpipe.data.keys import as_key
from fairpipe.data.models.config import AnyModel, LinearForm
from fairpipe.data.models.scorer import Differentiable, Scorer
from fairpipe.data.world import HIDDEN, World
from fairpipe.statistics.attack import Affine
from fairpipe.statistics.device import Device


class LinearScorer(Scorer):
    def __init__(self, model: AnyModel, world: World) -> None:
        self._forms = model.forms
        self._numbers = [name for name in model.columns if name in model.numbers]
        self.columns = model.columns
        self.classes = tuple(model.per_class) if model.per_class else None
        link = model.link or ("logistic" if world.roles.task == "binary" else "identity")
        self.output = "logits" if link == "logistic" else "scores"
        self._categories = model.categories
        self._refuse_unknown_values(world)

    def scored(self, world: World, into: str, device: Device) -> pl.LazyFrame:
        sums = {
            f"{HIDDEN}output_{index}": self._sum(form, world)
            for index, form in enumerate(self._forms)
        }
        outcome = self.outcome([pl.col(name) for name in sums], world.roles)
        return world.frame.with_columns(**sums).with_columns(outcome.alias(into)).drop(*sums)

    def features(self, world: World) -> list[pl.Expr]:
        """The numeric inputs, then for each output the part of its sum that they do not give."""
        rests = (
            self._rest(form, world).alias(f"{HIDDEN}rest_{index}")
            for index, form in enumerate(self._forms)
        )
        return [*map(world.number, self._numbers), *rests]

    def differentiable(self) -> Differentiable:
        slopes = [
            [form.coefficients.get(name, 0) for name in self._numbers] for form in self._forms
        ]
        weight = torch.cat([torch.tensor(slopes, dtype=torch.float64), torch.eye(len(slopes))], 1)
        model = Affine(weight, weight.new_zeros(len(weight)))
        return Differentiable(lambda _: model, torch.float64, weight.numel())

    def _sum(self, form: LinearForm, world: World) -> pl.Expr:
        terms = [
            world.number(name) * factor
            for name, factor in form.coefficients.items()
            if not isinstance(factor, dict)
        ]
        return _total([self._rest(form, world), *terms])

    def _rest(self, form: LinearForm, world: World) -> pl.Expr:
        terms = [pl.lit(form.intercept, pl.Float64)]
        for name, factor in form.coefficients.items():
            if isinstance(factor, dict):
                factors = dict.fromkeys(self._categories[name], 0.0) | factor
                terms.append(
                    _keys(world, name).replace_strict(
                        factors, default=None, return_dtype=pl.Float64
                    )
                )
        return _total(terms)

    def _refuse_unknown_values(self, world: World) -> None:
        # Taking 0 for a value that is not listed would hide a misspelt one.
        searches = [
            world.frame.select(_keys(world, name).drop_nulls().unique().sort())
            for name in self._categories
        ]
        for (name, known), found in zip(
            self._categories.items(), pl.collect_all(searches), strict=True
        ):
            if unknown := [key for key in found.to_series() if key not in known]:
                raise InputError(
                    f"the model has no coefficient for {some([*map(repr, unknown)])} in column "
                    f"{name!r}; list every value, the reference with 0"
                    + did_you_mean(unknown[0], known.difference(found.to_series()))
                )


def _keys(world: World, name: str) -> pl.Expr:
    return as_key(world.column(name), world.dtype(name))


def _total(terms: list[pl.Expr]) -> pl.Expr:
    """A sum in a fixed order, which stays shallow however many inputs there are."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]

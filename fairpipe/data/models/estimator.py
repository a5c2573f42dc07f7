"""Estimators in the style of scikit-learn, scored in batches."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.base.wording import some
from fairpipe.data.batches import once_in_batches
from fairpipe.data.imports import users_code
from fairpipe.data.keys import as_key, key_of
from fairpipe.data.models.config import AnyModel
from fairpipe.data.models.graph import Graph
from fairpipe.data.models.libraries import (
    as_fitted,
    fitted_columns,
    has_own_threshold,
    is_booster,
    library_of,
    own_spellings,
    with_own_blanks,
)
from fairpipe.data.models.pipelines import categories_of_linear
from fairpipe.data.models.scorer import Differentiable, Scorer, logistic, refuse_non_probabilities
from fairpipe.data.outcomes import names_positive
from fairpipe.data.world import HIDDEN, Roles, World, named
from fairpipe.statistics.attack import Affine
from fairpipe.statistics.device import Device

_METHODS = {
    "probabilities": "predict_proba",
    "logits": "decision_function",
    "scores": "decision_function",
    "decisions": "predict",
}
_GLANCE = 100_000
_STRIDE = 2.0**40


class EstimatorScorer(Scorer):
    def __init__(self, estimator: Any, model: AnyModel, world: World) -> None:
        self._estimator, self._world, self._stated_classes = estimator, world, model.classes
        self.accepts_missing = model.accepts_missing
        name = model.load or "the model"
        is_binary = world.roles.task == "binary"
        usual = "probabilities" if is_binary and hasattr(estimator, "predict_proba") else None
        usual = None if has_own_threshold(estimator) else usual
        is_graph = isinstance(estimator, Graph)
        gives_odds = is_booster(estimator) or (is_graph and estimator.is_classifier)
        if gives_odds and world.roles.task != "regression":
            usual = "probabilities"
        elif is_graph and model.output is None and world.roles.task != "regression":
            raise ConfigError(
                "set the graph's output to logits, probabilities, scores or decisions"
            )
        self.output = model.output or usual or "decisions"  # type: ignore[assignment]
        self._method = _METHODS[self.output]
        is_classifier = hasattr(estimator, "classes_")
        if not is_classifier and not hasattr(estimator, self._method):
            self._method = "predict"
        if is_classifier and world.roles.task == "regression":
            raise ConfigError(f"the audit is of a regression, but {name} is a classifier")
        if not hasattr(estimator, self._method):
            raise ConfigError(
                f"{model.load or 'loading'} must return a torch module or an estimator with "
                f"{self._method}(), but returned a {type(estimator).__name__}"
            )
        own_classes = tuple(map(key_of, np.asarray(getattr(estimator, "classes_", ())).tolist()))
        self.classes = model.classes or own_classes or None
        if gives_odds and is_binary and self.classes is None and names_positive("0", world.roles):
            self.classes = ("0", "1")
        if own_classes and len(self.classes or ()) != len(own_classes):
            raise ConfigError(f"'classes' must name each of the model's own: {some(own_classes)}")
        self._class_names = dict(zip(own_classes, self.classes or (), strict=False))
        fitted_on = fitted_columns(estimator)
        if library_of(estimator) == "lightgbm":  # it writes a space as _
            spelt = {column.replace(" ", "_"): column for column in model.columns}
            fitted_on = tuple(spelt.get(column, column) for column in fitted_on)
        if fitted_on and set(fitted_on) != set(model.columns):
            raise ConfigError(
                f"the model's inputs must be those it was fitted on: {some(fitted_on)}"
            )
        self.columns = fitted_on or model.columns
        types = map(world.dtype, self.columns)
        self._takes_table = bool(fitted_on) or not all(
            dtype.is_numeric() or dtype == pl.Boolean for dtype in types
        )
        self._inputs = [*map(world.column if self._takes_table else world.number, self.columns)]
        is_known = (value.is_not_null() for value in self._inputs)
        self._is_whole = pl.all_horizontal(is_known) | self.accepts_missing

    def scored(self, world: World, into: str, device: Device) -> pl.LazyFrame:
        dtype = self._outcome_type(world.roles)
        self._refuse_other_coding(world)

        def score(batch: pl.DataFrame) -> pl.DataFrame:
            rows = batch.select(self._is_whole).to_series().arg_true()
            outcomes = pl.repeat(None, batch.height, dtype=dtype, eager=True).alias(into)
            if len(rows):
                outcomes.scatter(
                    rows, self._outcomes(batch.select(self._inputs)[rows], world.roles)
                )
            return batch.with_columns(outcomes)

        return once_in_batches(world.frame, score)

    def differentiable(self) -> Differentiable:
        weight = torch.from_numpy(self._slopes)
        weight = torch.cat([weight, torch.eye(len(weight))], 1)
        model = Affine(weight, weight.new_zeros(len(weight)))
        return Differentiable(lambda _: model, torch.float64, weight.numel())

    def features(self, world: World) -> list[pl.Expr]:
        """The numeric inputs, then for each output the part of its margin that they do not give."""

        def rest(rows: pl.Series, index: int) -> pl.Series:
            batch = rows.struct.unnest()
            whole = batch.select(self._is_whole).to_series().arg_true()
            rests = np.full(batch.height, np.nan)
            if len(whole):
                numbers = batch[whole].select(map(world.number, self._numbers)).to_numpy()
                margins = self._margins(batch[whole].select(self._inputs))[:, index]
                rests[whole.to_numpy()] = margins - numbers @ self._slopes[index]
            return pl.Series(rests)

        rows = pl.struct(*map(named, self.columns))
        rests = (
            rows.map_batches(partial(rest, index=index), pl.Float64).alias(f"{HIDDEN}rest_{index}")
            for index in range(len(self._slopes))
        )
        return [*map(world.number, self._numbers), *rests]

    @cached_property
    def _numbers(self) -> list[str]:
        """The inputs of a linear model that are no categories."""
        with users_code("the model"):
            categories = categories_of_linear(self._estimator, self.columns)
        return [name for name in self.columns if name not in categories]

    @cached_property
    def _slopes(self) -> NDArray[np.float64]:
        """(outputs, numbers). A linear model shows them exactly on any row, whatever it scales."""
        numbers, estimator = self._numbers, self._estimator
        if hasattr(estimator, "coef_"):
            return np.array(estimator.coef_, np.float64).reshape(-1, len(numbers))
        row = self._world.frame.filter(self._is_whole).select(self._inputs).head(1).collect()
        if row.is_empty():
            with users_code("the model"):
                return np.zeros((len(np.atleast_2d(estimator[-1].coef_)), len(numbers)))
        # From the origin, by a stride so long that the intercept's rounding is lost in it.
        points = np.vstack([np.zeros(len(numbers)), _STRIDE * np.eye(len(numbers))])
        moved = pl.DataFrame(points, schema=numbers, orient="row")
        margins = self._margins(row[[0] * len(points)].with_columns(moved.get_columns()))
        return np.array((margins[1:] - margins[0]).T / _STRIDE)

    def _margins(self, inputs: pl.DataFrame) -> NDArray[np.float64]:
        method = "decision_function" if hasattr(self._estimator, "classes_") else "predict"
        return np.asarray(self._called(method, inputs), np.float64).reshape(inputs.height, -1)

    def _called(self, method: str, inputs: pl.DataFrame) -> Any:
        estimator = self._estimator
        with users_code(f"the model's {method}()"):
            if self._takes_table:
                spelt = pl.col(pl.String).replace(own_spellings(estimator))
                table = with_own_blanks(inputs.with_columns(spelt).to_pandas(), estimator)
                table = as_fitted(table, estimator)
            else:
                table = inputs.to_numpy(writable=True)
            if isinstance(estimator, Graph):
                return estimator.predict(table, self._stated_classes)
            if is_booster(estimator) and library_of(estimator) == "xgboost":
                return estimator.inplace_predict(table)
            return getattr(estimator, method)(table)

    def decision(self, outputs: list[pl.Expr], roles: Roles) -> pl.Expr:
        # The linear form gives margins, whichever of its methods the estimator scores with.
        margin = outputs[0] * self.towards_positive(1, roles)[0]
        if self.output == "decisions":
            return margin > 0
        if self._method == "predict_proba":
            return logistic(margin) >= self._cut_off(roles)
        return super().decision(outputs, roles)

    def _refuse_other_coding(self, world: World) -> None:
        """Fitted on 0 and 1 for labels of 1 and 2, its class 1 is the label 2."""
        roles = world.roles
        if self._stated_classes or self.classes != ("0", "1") or roles.task != "binary":
            return
        label = roles.label or ""
        if label not in world.schema or not world.dtype(label).is_numeric():
            return
        if roles.positive_label not in (None, "0", "1"):
            return
        labels = world.frame.select(world.number(label)).drop_nulls().head(_GLANCE).unique()
        found = sorted(labels.collect().to_series())
        if found not in ([0, 1], [-1, 1]) and len(found) == 2 and {0, 1} & {*found}:
            raise ConfigError(
                "the model's classes are 0 and 1, and the labels are others; give their names in "
                "the data, in the model's order, in its 'classes'"
            )

    def _outcome_type(self, roles: Roles) -> pl.DataType:
        if roles.task == "multiclass":
            return pl.String()
        return (
            pl.Boolean() if (roles.task, self.output) == ("binary", "decisions") else pl.Float64()
        )

    def _outcomes(self, inputs: pl.DataFrame, roles: Roles) -> pl.Series:
        with users_code(f"the model's {self._method}()"):
            values = np.asarray(self._called(self._method, inputs))
            if self.output != "decisions" or roles.task == "regression":
                values = values.astype(np.float64)
        if values.ndim not in (1, 2) or len(values) != inputs.height:
            raise InputError(f"the model returned shape {values.shape} for {inputs.height:,} rows")
        values = values.reshape(inputs.height, -1)
        if self.output == "probabilities":
            refuse_non_probabilities(torch.tensor(values))
        if values.dtype == object or values.dtype.kind == "U":
            columns = pl.DataFrame(values.tolist(), orient="row")
        else:
            columns = pl.DataFrame(values, orient="row")
        if self.output != "decisions" or roles.task == "regression":
            outcome = self.outcome([pl.col(name) for name in columns.columns], roles)
            return columns.select(outcome).to_series()
        if columns.width != 1:
            raise InputError(f"the model's predict() returned {columns.width} values a row")
        keys = columns.select(as_key(pl.first(), columns.dtypes[0])).to_series()
        keys = keys.replace(self._class_names)
        return keys if roles.task == "multiclass" else self._is_positive(keys, roles)

    def _is_positive(self, keys: pl.Series, roles: Roles) -> pl.Series:
        classes = self.classes or ("0", "1")
        if self.classes is None:
            keys = keys.replace({"false": "0", "true": "1"})
        if strange := [key for key in keys.drop_nulls().unique().sort() if key not in classes]:
            raise InputError(
                f"the model decided {strange[0]!r}, which is not one of its classes "
                f"({some(classes)}); list them in 'classes'"
            )
        if self.classes is None and names_positive("0", roles) and not names_positive("1", roles):
            return keys == "0"  # a decision names its class, whereas an output only has a place
        return keys == classes[self.positive_index(roles)]

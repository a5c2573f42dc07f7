"""Estimators in the style of scikit-learn, scored in batches."""

from typing import Any

import numpy as np
import polars as pl
import torch

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.base.wording import some
from fairpipe.data.batches import once_in_batches
from fairpipe.data.imports import users_code
from fairpipe.data.keys import as_key, key_of
from fairpipe.data.models.config import AnyModel
from fairpipe.data.models.scorer import Differentiable, Scorer, logistic, refuse_non_probabilities
from fairpipe.data.outcomes import names_positive
from fairpipe.data.world import Roles, World
from fairpipe.statistics.attack import Affine
from fairpipe.statistics.device import Device

_METHODS = {
    "probabilities": "predict_proba",
    "logits": "decision_function",
    "scores": "decision_function",
    "decisions": "predict",
}
# Other estimators have `coef_` too, but a link, or a vote between pairs of classes, after it.
_LINEAR = {
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "LinearSVC", "LinearSVR"),
    *("SGDRegressor", "Perceptron"),
}


class EstimatorScorer(Scorer):
    def __init__(self, estimator: Any, model: AnyModel, world: World) -> None:
        self._estimator = estimator
        self._accepts_missing = model.accepts_missing
        is_binary = world.roles.task == "binary"
        usual = "probabilities" if is_binary and hasattr(estimator, "predict_proba") else None
        self.output = model.output or usual or "decisions"  # type: ignore[assignment]
        self._method = _METHODS[self.output]
        is_classifier = hasattr(estimator, "classes_")
        if not is_classifier and not hasattr(estimator, self._method):
            self._method = "predict"
        if is_classifier and world.roles.task == "regression":
            raise ConfigError(f"the audit is of a regression, but {model.load} is a classifier")
        if not hasattr(estimator, self._method):
            raise ConfigError(
                f"{model.load} must return a torch module or an estimator with {self._method}(), "
                f"but returned a {type(estimator).__name__}"
            )
        own_classes = tuple(map(key_of, np.asarray(getattr(estimator, "classes_", ())).tolist()))
        self.classes = model.classes or own_classes or None
        if own_classes and len(self.classes or ()) != len(own_classes):
            raise ConfigError(f"'classes' must name each of the model's own: {some(own_classes)}")
        self._class_names = dict(zip(own_classes, self.classes or (), strict=False))
        fitted_on = tuple(map(str, getattr(estimator, "feature_names_in_", ())))
        if fitted_on and set(fitted_on) != set(model.columns):
            raise ConfigError(
                f"the model's inputs must be those it was fitted on: {some(fitted_on)}"
            )
        self.columns = fitted_on or model.columns
        types = map(world.dtype, self.columns)
        self._takes_table = bool(fitted_on) or not all(
            dtype.is_numeric() or dtype == pl.Boolean for dtype in types
        )

    def scored(self, world: World, into: str, device: Device) -> pl.LazyFrame:
        inputs = [*map(world.column, self.columns)] if self._takes_table else self.features(world)
        is_known = (value.is_not_null() for value in inputs)
        is_whole = pl.all_horizontal(is_known) | self._accepts_missing
        dtype = self._outcome_type(world.roles)

        def score(batch: pl.DataFrame) -> pl.DataFrame:
            rows = batch.select(is_whole).to_series().arg_true()
            outcomes = pl.repeat(None, batch.height, dtype=dtype, eager=True).alias(into)
            if len(rows):
                outcomes.scatter(rows, self._outcomes(batch.select(inputs)[rows], world.roles))
            return batch.with_columns(outcomes)

        return once_in_batches(world.frame, score)

    def differentiable(self) -> Differentiable:
        kind = type(self._estimator)
        if not (kind.__module__.startswith("sklearn.") and kind.__name__ in _LINEAR):
            raise ConfigError(
                f"a {kind.__name__} has no gradient to follow; attack a linear model or a torch "
                "module, or use a noise step and then predict"
            )
        with users_code("the model"):
            weight = torch.tensor(self._estimator.coef_).reshape(-1, len(self.columns))
            model = Affine(weight, torch.tensor(self._estimator.intercept_, dtype=torch.float64))
        return Differentiable(lambda _: model, torch.float64, weight.numel())

    def decision(self, outputs: list[pl.Expr], roles: Roles) -> pl.Expr:
        # The linear form gives margins, whichever of its methods the estimator scores with.
        margin = outputs[0] * self.towards_positive(1, roles)[0]
        if self.output == "decisions":
            return margin > 0
        if self._method == "predict_proba":
            return logistic(margin) >= self._cut_off(roles)
        return super().decision(outputs, roles)

    def _outcome_type(self, roles: Roles) -> pl.DataType:
        if roles.task == "multiclass":
            return pl.String()
        return (
            pl.Boolean() if (roles.task, self.output) == ("binary", "decisions") else pl.Float64()
        )

    def _outcomes(self, inputs: pl.DataFrame, roles: Roles) -> pl.Series:
        table = inputs.to_pandas() if self._takes_table else inputs.to_numpy(writable=True)
        with users_code(f"the model's {self._method}()"):
            values = np.asarray(getattr(self._estimator, self._method)(table))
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

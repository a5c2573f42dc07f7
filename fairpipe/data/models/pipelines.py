"""Telling from its parts whether a scikit-learn model is linear in its numeric inputs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fairpipe.base.errors import ConfigError
from fairpipe.data.models.libraries import library_of

# Other estimators have `coef_` too, but a link, or a vote between pairs of classes, after it.
_LINEAR = {
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"),
    *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "LinearSVC", "LinearSVR"),
    *("SGDRegressor", "Perceptron"),
}
_AFFINE = {"StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "PCA", "TruncatedSVD"}
_ENCODERS = {"OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}


def categories_of_linear(estimator: Any, columns: Sequence[str]) -> frozenset[str]:
    """The inputs that it encodes as categories. Raises unless it is linear in all others."""
    *steps, last = _parts(estimator)
    if _kind(last) not in _LINEAR:
        raise _not_linear(last)
    if not steps or _kind(steps[0]) != "ColumnTransformer":
        return _encoded(steps, columns)
    encoded = _encoded(steps[1:], columns)
    for _, branch, chosen in steps[0].transformers_:
        if not isinstance(branch, str) and len(names := _chosen(chosen, columns)):
            encoded |= _encoded([*_parts(branch)], names)
    return encoded


def _parts(estimator: Any) -> Iterator[Any]:
    if _kind(estimator) == "Pipeline":
        yield from (part for _, step in estimator.steps for part in _parts(step))
    elif estimator not in (None, "passthrough"):
        yield estimator


def _encoded(steps: Sequence[Any], columns: Sequence[str]) -> frozenset[str]:
    for step in steps:
        if _kind(step) in _ENCODERS:
            return frozenset(columns)
        if not _is_affine(step):
            raise _not_linear(step)
    return frozenset()


def _is_affine(step: Any) -> bool:
    match _kind(step):
        case "FunctionTransformer":  # which `passthrough` becomes
            return step.func is None
        case "SimpleImputer":  # unless a number stands for a missing value
            return not isinstance(step.missing_values, int | float) or np.isnan(step.missing_values)
    return _kind(step) in _AFFINE and not getattr(step, "clip", False)


def _chosen(chosen: Any, columns: Sequence[str]) -> list[str]:
    """A ColumnTransformer takes names, places, a mask, or a slice of names or places."""
    if isinstance(chosen, slice):
        ends = [columns.index(e) if isinstance(e, str) else e for e in (chosen.start, chosen.stop)]
        stop = ends[1] + 1 if isinstance(chosen.stop, str) else ends[1]
        return list(columns[ends[0] : stop : chosen.step])
    listed = np.atleast_1d(chosen)
    names = listed if listed.dtype.kind not in "biu" else np.array(columns)[listed]
    return [*map(str, names)]


def _kind(part: Any) -> str:
    return type(part).__name__ if library_of(part) == "sklearn" else ""


def _not_linear(part: Any) -> ConfigError:
    return ConfigError(
        f"a {type(part).__name__} has no gradient to follow; attack a linear model or a torch "
        "module, or use a noise step and then predict"
    )

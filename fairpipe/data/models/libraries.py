"""What estimators of different libraries say about their inputs, each in its own way."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

_BOOSTING = ("xgboost", "lightgbm")


def library_of(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def is_booster(estimator: Any) -> bool:
    """A bare one, whose `predict` gives probabilities and no classes."""
    return library_of(estimator) in _BOOSTING and type(estimator).__name__ == "Booster"


def fitted_columns(estimator: Any) -> tuple[str, ...]:
    """Empty if it was fitted on a matrix."""
    if not is_booster(estimator):
        names = getattr(estimator, "feature_names_in_", ())
    elif library_of(estimator) == "xgboost":
        names = estimator.feature_names or ()
    else:
        names = estimator.feature_name()
    # LightGBM makes up names for the columns of a matrix.
    is_made_up = library_of(_last(estimator)) == "lightgbm" and all(
        re.fullmatch(r"Column_\d+", name) for name in names
    )
    return () if is_made_up else tuple(map(str, names))


def takes_missing(estimator: Any) -> bool:
    if not hasattr(estimator, "get_params"):
        return is_booster(estimator)
    if any(type(part).__name__.endswith("Imputer") for part in estimator.get_params().values()):
        return True
    tags = getattr(_last(estimator), "__sklearn_tags__", None)
    return tags is not None and bool(tags().input_tags.allow_nan)


def has_own_threshold(estimator: Any) -> bool:
    return "ThresholdClassifier" in type(_last(estimator)).__name__


def with_own_blanks(table: Any, estimator: Any) -> Any:
    """An encoder that was fitted on None or "" would not know the NaN that stands for them."""
    known = [*_categories(estimator)]
    blanks = [each for each in known if each is None or each == ""]
    if not blanks or any(each != each for each in known):
        return table
    texts = table.select_dtypes(exclude=["number", "bool", "datetime"]).astype(object)
    return table.assign(**texts.where(texts.notna(), blanks[0]).to_dict("series"))


def own_spellings(estimator: Any) -> dict[str, str]:
    """Rows come with tidy names, which an encoder that was fitted on " Male" would not know."""
    known = {name for name in _categories(estimator) if isinstance(name, str)}
    spellings = {unicodedata.normalize("NFC", name.strip()): name for name in sorted(known)}
    return {tidy: name for tidy, name in spellings.items() if tidy not in known}


def _categories(estimator: Any) -> Iterator[object]:
    fitted = getattr(estimator, "__dict__", {})
    for names in fitted.get("categories_") or fitted.get("pandas_categorical") or ():
        yield from names
    nested = (fitted.get(name, ()) for name in ("steps", "transformers_", "transformer_list"))
    for part in (each[1] for parts in nested for each in parts):
        yield from _categories(part)


def as_fitted(table: Any, estimator: Any) -> Any:
    """Boosting libraries take text only as pandas' categories, which they match by name."""
    if library_of(estimator) not in _BOOSTING:
        return table
    categories = [*table.select_dtypes(exclude=["number", "bool"])]
    if library_of(estimator) == "xgboost":
        kinds = (estimator if is_booster(estimator) else estimator.get_booster()).feature_types
        categories += [name for name, kind in zip(table, kinds or (), strict=False) if kind == "c"]
    return table.astype(dict.fromkeys(categories, "category"))


def _last(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator).__name__ == "Pipeline" else estimator

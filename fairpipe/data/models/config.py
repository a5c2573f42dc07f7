"""The entries of a config's `models`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from fairpipe.base.schema import Section
from fairpipe.data.imports import Reference
from fairpipe.data.models.fitted import Fitted
from fairpipe.data.spelling import Key, Keys, Names, SomeNames

Output = Literal["logits", "probabilities", "scores", "decisions"]
Coefficients = Annotated[dict[str, float | dict[Key, float]], Field(min_length=1)]

FOR_ANY_FITTED = ("inputs", "output", "classes", "accepts_missing")


class LinearForm(Section):
    """One class's score in a multiclass linear model."""

    coefficients: Coefficients
    """For each column a number, or a number for each of its values."""
    intercept: float = 0.0


class AnyModel(Section):
    """A model: linear by `coefficients` or `per_class`, or any other by `path` or `load`."""

    coefficients: Coefficients | None = None
    """For each column a number, or a number for each of its values."""
    intercept: float = 0.0
    link: Literal["logistic", "identity"] | None = None
    """From the sum to the score; by default logistic in a binary audit, else identity."""
    per_class: Annotated[dict[Key, LinearForm], Field(min_length=2)] | None = None
    """A linear score for each class; the highest wins."""
    path: str | None = Field(None, min_length=1)
    """A .joblib, .pkl, .skops, .onnx or .pt2 file, or MLflow's models:/NAME@ALIAS."""
    trusted: Names = ()
    """Further types that a .skops file may hold."""
    load: Reference | None = None
    """`module:function`, which returns a torch module or a scikit-learn style estimator."""
    inputs: SomeNames | None = None
    """The columns that the loaded model takes, in its order, unless it knows them by name."""
    output: Output | None = None
    """What the loaded model gives. Logits become probabilities; scores stay as they are."""
    classes: Keys | None = None
    """The class of each output. By default an estimator's `classes_`, else 0, 1, 2 and so on."""
    accepts_missing: bool = False
    """Pass rows with missing inputs to the loaded model, instead of leaving them unscored."""
    _fitted: Fitted | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _from_a_reference(cls, options: Any) -> Any:
        return {"load": options} if isinstance(options, str) else options

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = (self.coefficients, self.per_class, self.load, self.path)
        options = [option for option in (*FOR_ANY_FITTED, "trusted") if getattr(self, option)]
        # Options alone are those of a model that will be handed over.
        if (given := sum(kind is not None for kind in kinds)) > 1 or not (given or options):
            raise ValueError("give exactly one of coefficients, per_class, path and load")
        if options and self.forms:
            raise ValueError(f"{options[0]} goes only with load or path")
        if (self.intercept or self.link) and self.coefficients is None:
            raise ValueError(f"{'link' if self.link else 'intercept'} goes only with coefficients")
        if self.load and not self.inputs:
            raise ValueError("load needs inputs: the columns that the model takes, in its order")
        if mixed := self.numbers & self.categories.keys():
            raise ValueError(f"column {min(mixed)!r} has both a number and numbers by value")
        return self

    @property
    def is_fitted(self) -> bool:
        """It is a file's, a registry's or the caller's, and the plan loads it."""
        return self.load is None and not self.forms

    @property
    def fitted(self) -> Fitted | None:
        return self._fitted

    def hold(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @property
    def forms(self) -> list[LinearForm]:
        """One for each output of a linear model; none for a loaded one."""
        if self.coefficients is not None:
            return [LinearForm(coefficients=self.coefficients, intercept=self.intercept)]
        return list((self.per_class or {}).values())

    @property
    def columns(self) -> tuple[str, ...]:
        names = (name for form in self.forms for name in form.coefficients)
        return self.inputs or tuple(dict.fromkeys(names))

    @property
    def numbers(self) -> frozenset[str]:
        """The inputs that are known to be numbers before the model is loaded."""
        terms = (term for form in self.forms for term in form.coefficients.items())
        return frozenset(name for name, factor in terms if not isinstance(factor, dict))

    @property
    def categories(self) -> dict[str, set[str]]:
        """The inputs of a linear model that have a coefficient for each value, and those values."""
        values: dict[str, set[str]] = {}
        for form in self.forms:
            for name, factor in form.coefficients.items():
                if isinstance(factor, dict):
                    values.setdefault(name, set()).update(factor)
        return values

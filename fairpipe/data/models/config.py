"""The entries of a config's `models`."""

from fairpipe.schema import Section


class AnyModel(Section):
    """A linear model by its coefficients."""

    coefficients: dict[str, float]
    intercept: float = 0.0

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.coefficients)

    @property
    def numbers(self) -> frozenset[str]:
        return frozenset(self.coefficients)

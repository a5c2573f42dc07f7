"""A regression on the group and other columns, and each group's average prediction from it."""

import warnings
from typing import NamedTuple

import numpy as np

from fairpipe.statistics.contrasts import Floats, Joint, Sampling

# Where the outcomes are separated, Newton's next step stays near 1 however far the fit has gone.
_SETTLED = 1e-3


class Adjustment(NamedTuple):
    coefficients: Floats
    """Of each group; together they stand for the intercept."""
    covariance: Floats
    freedom: float
    """For Student's t; infinite where the normal distribution is customary."""
    predictions: Joint
    """The mean prediction, were everybody in each group and otherwise as they are."""


def adjust(
    design: Floats, groups: int, outcome: Floats, rows: Sampling, *, is_share: bool, is_robust: bool
) -> Adjustment | None:
    """The first columns tell the group. None where the columns separate the outcomes."""
    from scipy.special import expit

    weight, (count, terms) = rows.weight, design.shape
    line = design @ (coefficients := _fit(design, outcome, weight, is_share))

    def mean_and_slope(line: Floats) -> tuple[Floats, Floats]:
        mean = expit(line) if is_share else line
        return mean, mean * expit(-line) if is_share else np.ones(count)

    mean, slope = mean_and_slope(line)
    residual = outcome - mean
    try:
        bread = np.asarray(np.linalg.inv((design.T * (weight * slope)) @ design), np.float64)
    except np.linalg.LinAlgError:
        return None
    moves = design @ bread
    if is_share and not np.abs(moves @ (design.T @ (weight * residual))).max() < _SETTLED:
        return None

    rest, share = line - design[:, :groups] @ coefficients[:groups], weight / weight.sum()
    values, gradients = np.zeros(groups), np.zeros((terms, groups))
    of_mix = np.empty((count, groups))
    for group in range(groups):
        predicted, steepness = mean_and_slope(rest + coefficients[group])
        values[group] = share @ predicted
        gradients[group, group] = share @ steepness
        gradients[groups:, group] = (share * steepness) @ design[:, groups:]
        of_mix[:, group] = (predicted - values[group]) / weight.sum()
    levers, per_case = moves @ gradients, rows.squared_weight / weight
    # Each residual as it would be, had its case been left out of the fit.
    leverage = np.einsum("ij,ij->i", moves, design) * slope * per_case
    left_out = residual / (1 - leverage).clip(1e-6)
    predictions = Joint.of(values, levers, left_out[:, None], rows, is_share, of_mix)

    cases, covariance = float((weight / per_case).sum()), bread[:groups, :groups]
    freedom = cases - terms
    with np.errstate(all="ignore"):
        if rows.cluster is not None or is_robust:
            is_clustered = rows.cluster is not None
            units = cases if rows.cluster is None else rows.cluster.max() + 1
            covariance = rows.covariance(
                moves[:, :groups] * residual[:, None], is_clustered=is_clustered
            )
            covariance *= np.divide(units, units - 1) * np.divide(cases - 1, freedom)
            freedom = min(freedom, units - 1)
        elif is_share:
            freedom = np.inf
        else:
            covariance = covariance * (weight @ residual**2) / freedom
    return Adjustment(coefficients[:groups], covariance, freedom, predictions)


def unexplained(products: Floats, given: list[int], columns: list[int]) -> Floats:
    """From the cross products of centred columns: those of their residuals on the given ones."""
    mixed = products[np.ix_(given, columns)]
    explained = mixed.T @ np.linalg.solve(products[np.ix_(given, given)], mixed)
    left: Floats = products[np.ix_(columns, columns)] - explained
    return left


def _fit(design: Floats, outcome: Floats, weight: Floats, is_share: bool) -> Floats:
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import WLS

    if not is_share:
        return np.asarray(WLS(outcome, design, weight).fit(method="qr").params)
    with warnings.catch_warnings():
        # Of separation, which the caller tells by the result.
        warnings.simplefilter("ignore")
        model = GLM(outcome, design, Binomial(), var_weights=weight / weight.mean(), hasconst=True)
        return np.asarray(model.fit(maxiter=50, rtol=1e-11).params)

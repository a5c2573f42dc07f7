"""What a repair keeps as high as it can, and when a rule is worth having at all."""

import numpy as np

from fairpipe.base.errors import ConfigError, InputError
from fairpipe.base.wording import choices
from fairpipe.config.model import Config
from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.metrics.catalog import BUILT_IN, named, with_own_names
from fairpipe.metrics.rates import Rate
from fairpipe.repairing.histograms import Histograms, Sums
from fairpipe.statel import syntax as s

AGREEMENT = "agreement"
"""The share of the present decisions that stay."""
_BEYOND_CHANCE = 3.0
_CLEAR_CORRELATION = 0.2


def term_of(maximize: str, config: Config) -> s.Statistic | None:
    """None for agreement, which needs no label."""
    rates = (name for name in BUILT_IN if isinstance(named(name), Rate) and named(name).better > 0)
    known = [*sorted(rates), *config.statistics, AGREEMENT]
    if maximize not in known:
        raise ConfigError(f"a repair cannot maximize {maximize!r}{choices(str(maximize), known)}")
    if maximize == AGREEMENT and AGREEMENT not in config.statistics:
        return None
    if config.columns.label is None:
        raise ConfigError(
            f"{maximize} needs the true outcome; name its column in columns.label, or maximize "
            f"`{AGREEMENT}` to change the fewest decisions"
        )
    term: s.Statistic = with_own_names(s.Statistic(maximize), config.statistics)
    return term


class Objective:
    def __init__(self, histograms: Histograms, term: s.Statistic | None) -> None:
        survey, decided = histograms.survey, s.Outcome("predicted")
        scope, truth = (survey.config.label_start, s.Outcome("actual")) if term else ((), decided)
        self._everyone = 0 * histograms.now
        self.constants = np.concatenate([self._everyone, histograms.now - 1])
        """The rules that decide all alike."""
        self._confusion = histograms.confusion(scope, truth, "w").of([0])
        self._cases = histograms.confusion(scope, truth, "size").at(self._everyone).sum()
        self._changes = histograms.confusion((), decided, "w").of([0])
        if term is None:
            kept, turned = np.moveaxis(self._confusion.table, 2, 0)
            same, everyone = kept + turned[:, :1] - turned, (kept + turned)[:, :1] + 0 * kept
            self.sums = Sums(np.stack([same, everyone], axis=2))
            return
        rows = survey.structure.emptiness(scope)
        reason = rows or survey.structure.measure(scope, s.Statistic("accuracy")).reason
        found = histograms.of_term(scope, term)
        if reason or found is None:
            raise InputError(
                f"{term.name} cannot be judged, since {reason}; maximize `{AGREEMENT}` instead",
                shared=f"{term.name} cannot be judged",
            )
        self.sums = found[1].of([0])

    def __call__(self, rules: Indices) -> Floats:
        """Where it is undefined, the worst."""
        top, bottom = self.sums.at(rules)[:, 0]
        return np.where(bottom != 0, top / bottom, -np.inf)

    def decisions(self, rules: Indices) -> tuple[Floats, Floats]:
        """The share that is positive, and the share that differs from now."""
        kept, gained = self._changes.at(rules)[:, 0]
        positive, negative = self._changes.at(self._everyone)[:, 0]
        everyone = positive + negative
        return (kept + gained) / everyone, (positive - kept + gained) / everyone

    def is_useful(self, rules: Indices, bar: float) -> Mask:
        """It beats the bar, and not only because the best of many cuts in noise would."""
        hits, false = self._confusion.at(rules)[:, 0]
        positive, negative = self._confusion.at(self._everyone)[:, 0]
        spread = (hits + false) * (positive + negative - hits - false) * positive * negative
        correlation = (hits * negative - false * positive) / np.sqrt(spread)
        least = min(_CLEAR_CORRELATION, _BEYOND_CHANCE / np.sqrt(self._cases))
        return (self(rules) > bar + 1e-12) & (spread > 0) & (correlation >= least)  # type: ignore[no-any-return]

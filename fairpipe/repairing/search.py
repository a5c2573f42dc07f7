"""The rules that the forecast lets pass, the best first."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from fairpipe.cubes.grid import Floats, Indices, Mask
from fairpipe.repairing.forecast import Forecast
from fairpipe.repairing.histograms import Histograms, Sums
from fairpipe.repairing.objective import Objective
from fairpipe.statel import syntax as s

_COARSE_CUTS, _LEVELS, _WIDTHS = 160, 64, 12
_PARTS_OF_A_BOUND = (1, 0.8, 0.6, 0.4, 0.2)
_MOST_RATES = 4
_PARENTS, _CHILDREN, _MOST_ROUNDS, _PATIENCE = 6, 500, 80, 4
_RULES_AT_ONCE = 1000


class Search:
    """One cut for everyone is tried at every place. Cuts by group start from the best rules that
    keep one rate in a band, and are then varied until nothing improves."""

    def __init__(self, histograms: Histograms, forecast: Forecast, objective: Objective) -> None:
        self.histograms, self.forecast, self.objective = histograms, forecast, objective
        self._last = len(histograms.cuts) - 1
        values = objective(objective.constants)
        passes = self.excess(objective.constants, forecast.excesses, 0) == 0
        # Accepting everyone has all the recall there is, but sets no bar where a check forbids it.
        self.bar = float(values[passes | (values < 1)].max(initial=-np.inf))
        """What one decision for everyone achieves."""
        self.tried = [self.seeds]

    @cached_property
    def seeds(self) -> Indices:
        groups, places = self.histograms.groups, np.arange(self._last + 1)
        alike = places[:, None].repeat(groups, axis=1)
        if groups == 1:
            return alike
        coarse = np.unique(np.linspace(0, self._last, _COARSE_CUTS).round().astype(np.intp))
        return _distinct(np.concatenate([alike[coarse], *self._in_bands(coarse)]))

    def excess(self, rules: Indices, checks: Collection[str], margin: float) -> Floats:
        pieces = np.array_split(rules, len(rules) // _RULES_AT_ONCE + 1)
        excesses = [self.forecast.excesses[name] for name in checks]
        sums = (sum((each(p, margin) for each in excesses), np.zeros(len(p))) for p in pieces)
        return np.concatenate([*sums])

    def is_useful(self, rules: Indices) -> Mask:
        return self.objective.is_useful(rules, self.bar)

    def passing(self, checks: Collection[str], margin: float) -> Indices:
        def ranked(rules: Indices) -> Floats:
            """By priority: how far it fails, what it costs, and how many decisions it changes."""
            failure = self.excess(rules, checks, margin) + ~self.is_useful(rules)
            return np.stack([failure, -self.objective(rules), self.objective.decisions(rules)[1]])

        rules, ranks = self.seeds, ranked(self.seeds)
        random, idle = np.random.default_rng(self.histograms.survey.config.seed), 0
        parents = np.lexsort(ranks[::-1])[:_PARENTS]
        for _ in range(_MOST_ROUNDS if self.histograms.groups > 1 else 0):
            children, best = self._varied(rules[parents], random), ranks[:2, parents[0]]
            if not ranks[0, parents].any():
                children = children[-self.objective(children) <= ranks[1, parents[-1]]]
            pool = np.concatenate([parents, len(rules) + np.arange(len(children))])
            rules, ranks = np.concatenate([rules, children]), np.hstack([ranks, ranked(children)])
            parents = pool[np.lexsort(ranks[::-1, pool])[:_PARENTS]]
            if (
                idle := (idle + 1) * np.allclose(best, ranks[:2, parents[0]], 0, 1e-6)
            ) == _PATIENCE:
                break
        self.tried.append(rules[len(self.seeds) :])
        order = np.lexsort(ranks[::-1])
        passing: Indices = rules[order[ranks[0, order] == 0]]
        return passing

    def _varied(self, parents: Indices, random: np.random.Generator) -> Indices:
        """Near and far, in a few cuts or in all: a band of rates only moves if its ends both do."""
        shape = _CHILDREN, parents.shape[1]
        scale = (self._last / 4 + 1) ** random.random((_CHILDREN, 1))
        moves = scale * (random.normal(size=shape) + random.normal(size=(_CHILDREN, 1)))
        share = random.choice([1 / shape[1], 2 / shape[1], 1], (_CHILDREN, 1))
        moves = (moves * (random.random(shape) < share)).round().astype(np.intp)
        children = parents[random.integers(len(parents), size=_CHILDREN)] + moves
        return children[moves.any(axis=1)].clip(0, self._last)

    def _in_bands(self, coarse: Indices) -> Iterator[Indices]:
        top, bottom = _by_group(self.objective.sums, coarse)
        # Near its best value, a ratio rises with its numerator less that many denominators.
        gain = top - self.objective(coarse[:, None].repeat(len(top), axis=1)).max() * bottom
        gain = np.nan_to_num(gain / np.ptp(gain, axis=1, keepdims=True))
        yield coarse[gain.argmax(axis=1)][None]
        for rates, bound in self._rates(coarse):
            known = rates[np.isfinite(rates)]
            levels = (
                np.unique(np.quantile(known, np.linspace(0, 1, _LEVELS))) if len(known) else known
            )
            above = np.nan_to_num(rates - levels[:, None, None], nan=1e6).clip(-1e6, 1e6)
            free = np.take_along_axis(rates, gain.argmax(axis=1, keepdims=True), axis=1)
            widths = np.linspace(0, np.nan_to_num(np.ptp(free), posinf=1), _WIDTHS)
            for width in (*widths, *bound * np.array(_PARTS_OF_A_BOUND)):
                outside = np.maximum(-above, above - width).clip(0)
                yield coarse[(gain - 1e6 * outside).argmax(axis=-1)]

    def _rates(self, coarse: Indices) -> list[tuple[Floats, float]]:
        """Each group's value at each cut, and the widest band allowed; logarithms for a ratio."""
        found, by = {}, {*self.histograms.survey.by}
        for each in self.forecast.tests:
            term, allowed = each.test.term, each.test.allowed
            if not (isinstance(term, s.Disparity) and isinstance(allowed, s.Bound) and each.sums):
                continue
            if by & {*term.by} and (term.term, term.kind) not in found:
                top, bottom = _by_group(each.sums[0], coarse)
                rates, bound = top / bottom, float(allowed.number)
                if term.kind == "ratio":
                    rates, bound = np.log(rates), -np.log(max(bound, 1e-3))
                found[term.term, term.kind] = rates, bound
        return [*found.values()][:_MOST_RATES]


def _by_group(sums: Sums, cuts: Indices) -> Floats:
    """(measures, the groups that have a cut, cuts)"""
    totals: Floats = np.moveaxis(sums.table[:, cuts].sum(axis=-1), 2, 0)
    return totals


def _distinct(rules: Indices) -> Indices:
    return np.array([*dict.fromkeys(map(tuple, rules.tolist()))], np.intp)

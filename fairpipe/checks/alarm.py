"""Whether the days of a ledger together show a disparity beyond its bound."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import compress

import numpy as np
import polars as pl
import torch

from fairpipe.base.errors import InputError
from fairpipe.base.wording import counted, did_you_mean, figure, some
from fairpipe.checks.ledger import Ledger
from fairpipe.checks.verdict import Verdict
from fairpipe.cubes.grid import Floats, Indices
from fairpipe.statel.evidence import Groups
from fairpipe.statel.printer import to_text
from fairpipe.statel.scope import Key, key_text
from fairpipe.statel.syntax import Direction, Statistic
from fairpipe.statistics.contrasts import ordered_pairs
from fairpipe.statistics.monitor import Wealth, wealth

MAX_PAIRS = 10_000
# Beyond this a float overflows, and the alarm has long been raised.
MOST_LOG_EVIDENCE = math.log(1e300)

Counts = dict[Statistic, tuple[Floats, Floats]]


def judge_ledger(
    verdict: Verdict,
    ledger: Ledger,
    limits: Sequence[tuple[str, Fraction]],
    reference: Key | None,
    direction: Direction | None,
    min_group_size: int,
    groups_now: Callable[[], Groups],
) -> Verdict:
    """`verdict` is blank so far."""
    pairs = _pairs(reference, direction, ledger.groups)
    is_compared = ledger.sizes.sum(0) >= min_group_size
    bet_on = torch.from_numpy(is_compared)[pairs].all(1)
    if not bet_on.any():
        message = "there are no two groups to compare on any whole day yet"
        if reference is not None and ledger.groups and reference not in ledger.groups:
            names = [key_text(key) for key in compress(ledger.groups, is_compared)]
            name = key_text(reference)
            message = f"the reference {name!r} has no row{did_you_mean(name, names)}"
        return replace(verdict, message=message)

    tests = [(term, *limit) for term in ledger.counts for limit in limits]
    found, logs, evidence = _bets(ledger, ledger.counts, tests, pairs, bet_on)
    alarm_at, rows = 1 / (1 - (verdict.confidence or 0)), ledger.sizes.sum(1)
    table = pl.DataFrame({"day": ledger.days, "rows": rows, "evidence": evidence.numpy()})
    table = table.with_columns(pl.col("rows").cast(pl.Int64), alarm_at=pl.lit(alarm_at))
    verdict = replace(verdict, tables={"monitor": table})

    if alarms := (evidence >= alarm_at).nonzero().flatten().tolist():
        day = alarms[0]
        test = int(logs[:, day].argmax())
        (term, kind, limit), (high, low) = tests[test], pairs[found[test].leader[day]].tolist()
        hits, trials = (each.sum(0) for each in ledger.counts[term])
        names = [key_text(ledger.groups[group]) for group in (low, high)]
        rates = (
            f"{name} has {figure(hits[g] / trials[g])} ({figure(hits[g])} of {figure(trials[g])})"
            for name, g in zip(names, (low, high), strict=True)
        )
        message = (
            f"alarm since {ledger.days[day]}: the {kind} of {to_text(term)} has been "
            f"{'above' if kind == 'gap' else 'below'} {figure(limit)} (evidence "
            f"{figure(evidence[day].item())}, alarm at {figure(alarm_at)}); "
            f"from {ledger.days[0]} on, {', '.join(rates)}"
        )
        return replace(verdict, status="fail", message=message, witness=" against ".join(names))

    lacking = groups_now().lacking.items()
    blind = [*(f"{key_text(key)} is expected but {why}" for key, why in lacking), *ledger.undefined]
    blind = blind or [*_never_compared(ledger, pairs[bet_on].numpy())]
    if blind:
        return replace(verdict, message=f"no alarm, but {some(blind, most=5)}")
    most_unfair = _most_unfair(ledger, pairs[bet_on].numpy())
    if _bets(ledger, most_unfair, tests, pairs, bet_on)[2].max() < alarm_at:
        message = (
            f"the {counted(rows.sum(), 'row')} of {counted(len(ledger.days), 'day')} have too "
            "few to compare for any outcome to raise an alarm, so the monitor could not have failed"
        )
        return replace(verdict, status="inconclusive", message=message)
    message = (
        f"no alarm in {counted(len(ledger.days), 'day')} and {counted(rows.sum(), 'row')} from "
        f"{ledger.days[0]} on (evidence {figure(evidence[-1].item())}, alarm at {figure(alarm_at)})"
    )
    return replace(verdict, status="pass", message=message)


def _bets(
    ledger: Ledger,
    counts: Counts,
    tests: Sequence[tuple[Statistic, str, Fraction]],
    pairs: torch.Tensor,
    bet_on: torch.Tensor,
) -> tuple[list[Wealth], torch.Tensor, torch.Tensor]:
    """Each test's bets, the logarithm of their worth on each day, and the evidence of all."""
    found = [
        wealth(
            torch.from_numpy(counts[term][0] / ledger.effects[term]),
            torch.from_numpy(counts[term][1] / ledger.effects[term]),
            pairs,
            max_gap=float(limit) if kind == "gap" else 0.0,
            min_ratio=float(limit) if kind == "ratio" else 1.0,
            bet_on=bet_on,
        )
        for term, kind, limit in tests
    ]
    logs = torch.stack([each.log_total for each in found])
    return (
        found,
        logs,
        (logs.logsumexp(0) - math.log(len(tests))).clamp(max=MOST_LOG_EVIDENCE).exp(),
    )


def _most_unfair(ledger: Ledger, pairs: Indices) -> Counts:
    """The same rows, had one group of the pair that meets most all the hits."""
    counts = {}
    for term, (_, trials) in ledger.counts.items():
        favoured = pairs[trials[:, pairs].min(-1).sum(0).argmax(), 0]
        counts[term] = trials * (np.arange(len(ledger.groups)) == favoured), trials
    return counts


def _never_compared(ledger: Ledger, pairs: Indices) -> Iterator[str]:
    """A bet needs both groups on one day."""
    for term, (_, trials) in ledger.counts.items():
        has_met = (trials > 0)[:, pairs].all(-1).any(0)
        for group in np.setdiff1d(pairs, pairs[has_met]):
            name = key_text(ledger.groups[group])
            yield f"no day has {to_text(term)} for both {name} and a group to compare it with"


def _pairs(reference: Key | None, direction: Direction | None, groups: list[Key]) -> torch.Tensor:
    """In each, the group that must not be much higher comes first."""
    count = len(groups)
    if (count * (count - 1) if reference is None else 2 * count) > MAX_PAIRS:
        raise InputError(
            f"{count:,} groups make more than {MAX_PAIRS:,} pairs to "
            "monitor; name a `reference` group, or group more coarsely"
        )
    if reference is not None and reference not in groups:
        return torch.zeros(0, 2, dtype=torch.long)
    place = None if reference is None else groups.index(reference)
    return torch.tensor(ordered_pairs(count, place, direction).T.copy())

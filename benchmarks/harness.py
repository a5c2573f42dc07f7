"""Timing, memory and reporting that all benchmarks share."""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


def data_folder() -> Path:
    """Where generated data is kept between runs."""
    default = Path(tempfile.gettempdir()) / "fairpipe-benchmarks"
    folder = Path(os.environ.get("FAIRPIPE_BENCHMARK_DATA", default))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(*runners: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each runner's median time. They take turns, so that a busy spell slows them all."""
    times = [[seconds(runner) for runner in runners] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


class Cost(NamedTuple):
    cpu_seconds: float
    gigabytes: float
    """The peak of resident memory."""


def cost(work: Callable[[Any], object], argument: object, warm_up: object) -> Cost:
    """In a fresh process, which first works on `warm_up`, so that no import is timed."""
    return _alone(_cost, work, argument, warm_up)


def peak_gigabytes(work: Callable[..., object], *arguments: object) -> float:
    """The peak resident memory of a fresh process that does only this work. Linux only."""
    return _alone(_peak_after, work, *arguments)


def _alone(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _cost(work: Callable[[Any], object], argument: object, warm_up: object) -> Cost:
    work(warm_up)
    start = time.process_time()
    gigabytes = _peak_after(work, argument)
    return Cost(time.process_time() - start, gigabytes)


def _peak_after(work: Callable[..., object], *arguments: object) -> float:
    work(*arguments)
    # getrusage would report the parent's peak, which survives exec.
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def report(
    measure: str,
    value: float,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    unit: str = "×",
    detail: str = "",
) -> None:
    """Print one row of a Markdown table: measure, value, target, whether it is met, detail."""
    if at_most is not None:
        target, met = f"at most {at_most:g}{unit}", "met" if value <= at_most else "MISSED"
    elif at_least is not None:
        target, met = f"at least {at_least:g}{unit}", "met" if value >= at_least else "MISSED"
    else:
        target = met = ""
    shown = f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
    print(f"| {measure} | {shown}{unit} | {target} | {met} | {detail} |", flush=True)

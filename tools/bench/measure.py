"""How results are compared, and how engines are timed beside one another."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

# Runs an engine a few times, and returns times for one run, in milliseconds.
Burst = Callable[[], Sequence[float]]

RUNS_IN_A_BURST = 5
# An engine's idle threads spin for a while before they sleep, on cores that the next one needs.
PAUSE_SECONDS = 0.25
# This project's own reference models, which a mean leaves out.
OWN_WORKLOADS = {"salgan", "discriminator", "tracker", "sentence"}


def relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """The L2 norm of the difference over that of `expected`.

    It is infinite where it would be undefined, as with a NaN on either side, so that no limit is
    met by results that say nothing.
    """
    ours, theirs = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    if ours.shape != theirs.shape or not (np.isfinite([ours, theirs]).all() and theirs.any()):
        return float("inf")
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def interleaved_medians(bursts: Mapping[str, Burst], rounds: int) -> dict[str, float]:
    """Alternates the engines, so that a change of clock speed or load falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in bursts}
    for _ in range(rounds):
        for name, burst in bursts.items():
            times[name] += burst()
    return {name: statistics.median(each) for name, each in times.items()}


def burst(run: Callable[[], object]) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    run()  # Wakes its threads, and brings its weights back into the caches.
    times = []
    for _ in range(RUNS_IN_A_BURST):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def time_interleaved(runs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median time of each, in milliseconds, by the host's clock."""
    return interleaved_medians({name: partial(burst, run) for name, run in runs.items()}, rounds)


def standard(speeds: Mapping[str, float]) -> dict[str, float]:
    return {name: speed for name, speed in speeds.items() if name not in OWN_WORKLOADS}


def mean_speed(speeds: Mapping[str, float]) -> float:
    """The geometric mean over the standard models."""
    return statistics.geometric_mean(standard(speeds).values())


def print_row(*cells: object) -> None:
    """A row of a Markdown table."""
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))

"""How results are compared, and how engines are timed beside one another."""

import statistics
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

# Runs an engine a few times, and returns times for one run, in milliseconds.
Burst = Callable[[], Sequence[float]]


def relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """The L2 norm of the difference over that of `expected`. A NaN makes it infinite."""
    ours, theirs = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    if ours.shape != theirs.shape or not np.isfinite(ours).all():
        return float("inf")
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def medians_in_turns(bursts: Mapping[str, Burst], rounds: int) -> dict[str, float]:
    """Alternates the engines, so that a change of clock speed or load falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in bursts}
    for _ in range(rounds):
        for name, burst in bursts.items():
            times[name] += burst()
    return {name: statistics.median(each) for name, each in times.items()}

"""Our time on the CPU over onnxruntime's, on one thread each."""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

import salicon
from bench.cliffs.subject import compiled
from bench.engines import onnxruntime_session
from bench.measure import print_heading, print_row, relative_error

ROUNDS = 3
SECONDS_A_ROUND = 0.04
MOST_RUNS_A_ROUND = 200


def _least_seconds(run: Callable[[], object]) -> float:
    """By the process's own clock, which other work on the machine disturbs least."""
    times: list[float] = []
    while sum(times) < SECONDS_A_ROUND and len(times) < MOST_RUNS_A_ROUND:
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def _time_case(name: str) -> float:
    with compiled(name, "--target=cpu") as case, salicon.load(case.library, threads=1) as model:
        session = onnxruntime_session(case.model, threads=1)
        # onnxruntime reuses its outputs' pages, so ours are mapped already too.
        shapes = model.output_shapes({key: array.shape for key, array in case.feed.items()})
        out = [
            np.zeros(shape, port.dtype) for shape, port in zip(shapes, model.outputs, strict=True)
        ]
        runs = (lambda: model.run(case.feed, out=out), lambda: session.run(None, case.feed))
        error = relative_error(*(run()[0] for run in runs))
        rounds = [[_least_seconds(run) for run in runs] for _ in range(ROUNDS)]
    ours, theirs = np.min(rounds, axis=0)
    print_row(name, ours / theirs, f"{1e3 * ours:.3f}", f"{1e3 * theirs:.3f}", f"{error:.0e}")
    return float(ours / theirs)


def print_times(names: Sequence[str]) -> None:
    print_heading("Case", "Ratio", "Salicon, ms", "onnxruntime, ms", "Error")
    ratios = [_time_case(name) for name in names]
    print(
        f"\nOf {len(ratios)} cases, the median is {statistics.median(ratios):.2f}."
        f" {sum(ratio > 2 for ratio in ratios)} are over 2, and"
        f" {sum(ratio > 4 for ratio in ratios)} over 4."
    )

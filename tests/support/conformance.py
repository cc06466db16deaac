"""Runs the cases of `onnx.backend.test` through `salicon.backend`, on every core.

python -m support.conformance cpu|cuda [PATTERN]     with tests/ and tools/ on PYTHONPATH
"""

import functools
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from onnx.backend.test.case.model import collect_testcases

import salicon.backend
from bench.gpu_check.workloads import onnx_cases
from support.machine import has_gpu


@dataclass(frozen=True)
class Outcome:
    failure: str | None
    frozen: tuple[str, ...]
    has_data: bool


@functools.cache
def cases():
    """By name. The kind "real" is whole networks, which tests/e2e/models covers."""
    found = onnx_cases.node_cases()
    found += [case for case in collect_testcases() if case.kind == "simple"]
    return {case.name: case for case in found}


def _run(case, target, simulate, flags):
    prepared = failure = None
    try:
        prepared = salicon.backend.prepare(
            case.model, target.upper(), simulate=simulate, flags=flags
        )
        onnx_cases.compare(case, prepared)
    except Exception as error:
        failure = " ".join(f"{type(error).__name__}: {error}".split())
    frozen = tuple(prepared.frozen) if prepared else ()
    return Outcome(failure, frozen, len(case.data_sets[0][0]) > len(frozen))


def run(names, target, simulate, flags=()):
    """Each case's Outcome, by its name."""
    # A forked worker would inherit the locks of this process's threads.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), context) as pool:
        work = functools.partial(_run, target=target, simulate=simulate, flags=flags)
        outcomes = pool.map(work, [cases()[name] for name in names], chunksize=4)
        return dict(zip(names, outcomes, strict=True))


def summarise(outcomes):
    passed = [outcome for outcome in outcomes.values() if not outcome.failure]
    frozen = [outcome for outcome in passed if outcome.frozen]
    folded = [outcome for outcome in frozen if not outcome.has_data]
    nodes = [outcome for name, outcome in outcomes.items() if cases()[name].kind == "node"]
    return (
        f"{len(passed)} of {len(outcomes)} cases pass: "
        f"{sum(not each.failure for each in nodes)} of the {len(nodes)} node cases. "
        f"{len(frozen)} of those needed an input frozen, and {len(folded)} had no other input."
    )


def main(target, pattern=""):
    outcomes = run([name for name in cases() if re.search(pattern, name)], target, not has_gpu())
    for name, outcome in outcomes.items():
        if outcome.failure:
            print(f"{name}: {outcome.failure[:300]}")
    print("frozen:", *sorted({name for each in outcomes.values() for name in each.frozen}))
    print(summarise(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])

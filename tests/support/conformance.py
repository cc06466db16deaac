"""Runs the cases of `onnx.backend.test` through `salicon.backend`, on every core.

python -m support.conformance cpu|cuda [PATTERN]     with tests/ on PYTHONPATH
"""

import functools
import multiprocessing
import os
import re
import sys
import unittest
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import salicon.backend
from support.machine import has_gpu

# The kind "real" is whole networks, which tests/models covers.
KINDS = ["node", "pytorch-converted", "pytorch-operator", "simple"]


@dataclass(frozen=True)
class Outcome:
    failure: str | None
    frozen: tuple[str, ...]
    has_data: bool


class RecordingBackend(salicon.backend.Backend):
    """Keeps what it prepared last, which the suite does not hand back."""

    prepared = None

    @classmethod
    def prepare(cls, model, device="CPU", **kwargs):
        cls.prepared = super().prepare(model, device, **kwargs)
        return cls.prepared


@functools.cache
def cases():
    """Each case's folder, by its name."""
    found = (case for kind in KINDS for case in load_model_tests(kind=kind))
    return {case.name: Path(case.model_dir) for case in sorted(found, key=lambda case: case.name)}


def operators_of(name):
    """The operators in a case's main graph."""
    return frozenset(node.op_type for node in onnx.load(cases()[name] / "model.onnx").graph.node)


@functools.cache
def _suite(simulate):
    RecordingBackend.simulate = simulate
    return Runner(RecordingBackend).tests


def _run(name, target, simulate):
    RecordingBackend.prepared = None
    failure = None
    try:
        _suite(simulate)(f"{name}_{target}").debug()
    except unittest.SkipTest:
        raise
    except Exception as error:
        failure = " ".join(f"{type(error).__name__}: {error}".split())
    prepared = RecordingBackend.prepared
    frozen = tuple(prepared.frozen) if prepared else ()
    inputs = len(list(cases()[name].glob("test_data_set_0/input_*.pb")))
    return Outcome(failure, frozen, inputs > len(frozen))


def run(names, target, simulate):
    """Each case's Outcome, by its name."""
    # A forked worker would inherit the locks of this process's threads.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), context) as pool:
        work = functools.partial(_run, target=target, simulate=simulate)
        return dict(zip(names, pool.map(work, names, chunksize=4), strict=True))


def summarise(outcomes):
    passed = [outcome for outcome in outcomes.values() if not outcome.failure]
    frozen = [outcome for outcome in passed if outcome.frozen]
    folded = [outcome for outcome in frozen if not outcome.has_data]
    return (
        f"{len(passed)} of {len(outcomes)} cases pass. "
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

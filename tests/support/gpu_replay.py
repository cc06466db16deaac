"""Holds the simulator and the cost model to a record of the GPU script."""

import json

import numpy as np
import pytest

import salicon
from bench.gpu_check import probes
from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.engines.ours import configurations
from bench.gpu_check.jobs import counters
from bench.gpu_check.page import OURS
from bench.gpu_check.workloads.operators import Operator
from support.compiler import compile_library

# These mean the same in PTX as in machine code. Instructions and wavefronts do not quite.
COUNTER_TOLERANCES = {"global_bytes_moved": 0.1, "tensor_core_flops": 0.01}
DRIFT = 0.02
MATMULS = ("tensor_cores", "register_tiles", "warpgroup_tiles", "warpgroup_stream")


def _recompile(job, folder):
    folder.mkdir()
    operator = Operator.from_fields(job["operator"])
    flags = [*operator.flags, f"--arch={job['arch']}", f"--report={folder / 'report.json'}"]
    flags += [f"--emit-source={folder}"]
    return compile_library(operator.write(folder / "model.onnx"), "cuda", folder / "lib.so", *flags)


def replay_instructions(record):
    jobs = record.jobs("counters", "words")
    if not jobs:
        pytest.skip("the record has no results of instructions")
    simulator = Driver(salicon.Simulator().path)
    try:
        for probe in probes.PROBES:
            words = probes.decode(jobs["instructions"]["words"][probe.opcode])
            assert probe.difference(words, probe.run(simulator)) <= probe.limit, probe.opcode
    finally:
        simulator.call("cuCtxSetCurrent", None)
        simulator.call("cuDevicePrimaryCtxRelease_v2", 0)


def replay_counters(record, folder):
    """No count may be further from ncu's than it was on the day."""
    compared = 0
    for index, (name, job) in enumerate(record.jobs("counters", "profiled").items()):
        library = _recompile(job, folder / f"counted{index}")
        if counters.source_digest(library.parent) != job["source"]:
            continue
        compared += 1
        tolerances = dict(COUNTER_TOLERANCES)
        # ncu counts bulk copies apart, and where they arrive.
        if job["profiled"].get("bulk_copy_bytes"):
            del tolerances["global_bytes_moved"]
        for counter, count in counters.count(library).items():
            if (real := job["profiled"].get(counter)) is None:
                continue
            most = abs(job["counted"][counter] - real) + DRIFT * real
            if counter in tolerances:
                most = min(most, tolerances[counter] * real)
            assert abs(count - real) <= most, f"{name}: {counter} is {count}, and was {real}"
    if not compared:
        pytest.skip("every kernel that ncu counted has changed since")


def _median_error(cycles, times):
    """In the logarithm, at the clock speed that fits best."""
    ratios = np.log(np.divide(times, cycles))
    return np.median(np.abs(ratios - np.median(ratios)))


def replay_cost_model(record, folder):
    """It must put the timed products in order, and fit them as well as it did on the day."""
    rows = []
    for index, job in enumerate(record.jobs("kernels", "operator").values()):
        then, *others = job["kernels"].values()
        if others or then["template"] not in MATMULS or "microseconds" not in job:
            continue
        report = _recompile(job, folder / f"timed{index}").with_name("report.json")
        now, *_ = configurations(json.loads(report.read_text())).values()
        if now | {"estimated_seconds": 0} == then | {"estimated_seconds": 0}:
            rows.append([each["estimated_seconds"] for each in (now, then)])
            rows[-1].append(job["microseconds"][OURS])
    if len(rows) < 3:
        pytest.skip("too few of the timed products still have the same configuration")
    now, then, times = np.transpose(rows)
    ranks = [np.argsort(np.argsort(each)) for each in (now, times)]
    assert np.corrcoef(ranks)[0, 1] >= 0.8, "the cost model puts the products in another order"
    assert _median_error(now, times) <= _median_error(then, times) + DRIFT

"""Branches and loops on data are nodes of the one graph, or else cut it into several."""

import contextlib
import functools

import numpy as np
import pytest

import salicon
from support import compile_model, reference_outputs, relative_error
from support.counted import random_inputs, with_weights
from support.toolkit import nvcc_for_old_drivers

BRANCH = """
branch (float[N] x, float[N] bias) => (float[N] y) <float zero = {0}> {
    sum = ReduceSum <keepdims = 0> (x)
    positive = Greater(sum, zero)
    picked = If (positive) <
        then_branch = up () => (float[N] raised) { raised = Exp(x) },
        else_branch = down () => (float[N] lowered) { lowered = Sub(x, sum) }
    >
    y = Add(picked, bias)
}"""

# Adds row after row until the sum passes a limit, with a branch and an index from data in each.
GATHER_UNTIL = """
until (float[8, 2] rows, int64[8] order, float limit) => (float[2] total)
    <float[2] none = {0, 0}, int64 most = {8}, bool yes = {1}, float zero = {0}> {
    total = Loop (most, yes, none) <body = step (int64 i, bool on, float[2] sum)
        => (bool more, float[2] next) {
        which = Gather(order, i)
        row = Gather(rows, which)
        least = ReduceMin <keepdims = 0> (row)
        positive = Greater(least, zero)
        next = If (positive) <
            then_branch = add () => (float[2] added) { added = Add(sum, row) },
            else_branch = flip () => (float[2] flipped) { flipped = Neg(sum) }
        >
        largest = ReduceMax <keepdims = 0> (next)
        more = Less(largest, limit)
    }>
}"""

# Node 3 links to one that is out of range, whose zero would lead on for ever.
CYCLE = """
cycle (int64 start) => (int64 end)
    <int64[4] links = {0, 2, 2, 7}, int64 goal = {2}, bool yes = {1}> {
    end = Loop ("", yes, start) <body = step (int64 i, bool on, int64 at)
        => (bool more, int64 next) {
        next = Gather(links, at)
        arrived = Equal(next, goal)
        more = Not(arrived)
    }>
}"""

# Its rows are as many as its iterations, which the host must read.
DOUBLING = """
doubling (float start) => (float[?] seen) <int64 most = {20}, bool yes = {1}, float top = {100}> {
    last, seen = Loop (most, yes, start) <body = step (int64 i, bool on, float at)
        => (bool more, float next, float row) {
        next = Add(at, at)
        row = Identity(next)
        more = Less(next, top)
    }>
}"""


@pytest.fixture(scope="module")
def library(cuda):
    with contextlib.ExitStack() as alive:
        yield functools.cache(
            lambda text, *flags: alive.enter_context(
                compile_model(text, cuda, *flags, simulate=True)
            )
        )


def refuse_conditional_nodes(compiled):
    compiled.simulator.inject_failure("cuGraphConditionalHandleCreate", code=801)
    return salicon.load(compiled.path, simulate=True)


def checked_run(model, text, inputs):
    """Returns the run's waits and its launches of graphs."""
    model.simulator.reset_counters()
    outputs = model.run(inputs)
    counters = model.simulator.counters()
    for actual, expected in zip(outputs, reference_outputs(text, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)
    assert counters["allocations_in_run"] == 0
    return counters["host_waits"], counters["graph_launches"]


def branch_inputs(count, sign):
    return {"x": sign * np.arange(1, count + 1, dtype=np.float32), "bias": np.ones(count, "f")}


def until_inputs(limit):
    rows = np.float32([[1, 2], [3, 1], [-1, 5], [2, 2], [9, 1], [4, 4], [1, 1], [7, 7]])
    return {"rows": rows, "order": np.arange(8)[::-1].copy(), "limit": np.array(limit, "f")}


def test_the_gpu_takes_a_branch_at_any_shape(library):
    model = library(BRANCH, "--dim=N=1..9")
    for count, sign in ((3, 1), (3, -1), (9, -1), (1, 1)):
        assert checked_run(model, BRANCH, branch_inputs(count, sign)) == (1, 1)


def test_the_gpu_counts_a_loop_and_takes_the_branch_in_it(library):
    for limit in (0, 10, 1000):
        assert checked_run(library(GATHER_UNTIL), GATHER_UNTIL, until_inputs(limit)) == (1, 1)


def test_without_conditional_nodes_there_is_a_graph_between_each_two_waits(library):
    with refuse_conditional_nodes(library(BRANCH, "--dim=N=1..9")) as model:
        for sign in (1, -1):
            assert checked_run(model, BRANCH, branch_inputs(3, sign)) == (2, 2)
    with refuse_conditional_nodes(library(GATHER_UNTIL)) as model:
        # Three iterations each wait twice, and the loop's end and the run's once.
        assert checked_run(model, GATHER_UNTIL, until_inputs(10)) == (8, 7)


def test_a_failed_check_ends_an_endless_loop(library):
    with refuse_conditional_nodes(library(CYCLE)) as on_host:
        for model in (library(CYCLE), on_host):
            with pytest.raises(salicon.Error, match="Gather") as failure:
                model.run({"start": 3})
            assert failure.value.status == salicon.Status.CHECK_FAILED
            assert model.run({"start": 1})[0] == 2


def test_a_size_that_a_loop_decides_takes_one_wait(library):
    for start in (1, 30, 200):
        inputs = {"start": np.array(start, "f")}
        assert checked_run(library(DOUBLING), DOUBLING, inputs) == (2, 2)


def test_enqueue_does_not_wait_for_a_loop(library, gpu):
    inputs = {name: gpu.upload(array) for name, array in until_inputs(10).items()}
    total, model = gpu.upload(np.zeros(2, "f")), library(GATHER_UNTIL)
    gpu.simulator.reset_counters()
    model.enqueue(inputs, [total], gpu.handle_from("cuStreamCreate", 1).value)
    assert gpu.simulator.counters()["host_waits"] == 0
    model.wait()
    assert gpu.download(total).tolist() == [12, 12]


def test_a_driver_before_12_4_gets_no_conditional_node(library, monkeypatch, tmp_path):
    monkeypatch.delenv("SALICON_SIM_ARCH", raising=False)
    compiled = library(BRANCH, "--dim=N=3", "--nvcc", nvcc_for_old_drivers(tmp_path))
    for driver, counts in (("12030", (2, 2)), ("12040", (1, 1))):
        monkeypatch.setenv("SALICON_SIM_DRIVER", driver)
        with salicon.load(compiled.path, simulate=True) as model:
            assert checked_run(model, BRANCH, branch_inputs(3, 1)) == counts


@pytest.mark.slow
def test_hoppers_kernels_run_in_a_loop_that_the_gpu_counts(cuda, monkeypatch):
    monkeypatch.delenv("SALICON_SIM_ARCH", raising=False)
    text = with_weights(
        """g (float[2048, 512] start, float[T, 512] x) => (float[2048, 512] last) {
            last = Scan <num_scan_inputs = 1, body = step (float[2048, 512] old, float[512] row)
                => (float[2048, 512] new) {
                product = MatMul(old, w)
                sum = Add(product, row)
                new = Relu(sum)
            }> (start, x)
        }""",
        w=(512, 512),
    )
    inputs = random_inputs(start=(2048, 512), x=(2, 512))
    flags = ["--arch=sm_90a", "--precision=fp16", "--dim=T=1..2100"]
    with compile_model(text, cuda, *flags, simulate=True) as model:
        model.simulator.reset_counters()
        (last,) = model.run(inputs)
        counters = model.simulator.counters()
    assert relative_error(last, reference_outputs(text, inputs)[0]) < 5e-3
    assert (counters["graph_launches"], counters["hazards"]) == (1, 0)
    assert any(kernel["template"].startswith("warpgroup") for kernel in model.report["kernels"])

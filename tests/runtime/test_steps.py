"""Branches, loops and extents that only a run can tell."""

import numpy as np
import pytest

import salicon
from support import compile_model, reference_outputs, saliconc
from support.tiny_models import COUNT

# Each iteration takes a branch by its own index, so the loop's steps read a scalar and nest.
ALTERNATE = """
alternate (float[N, 2] rows, float[2] start, int64[1] cut) => (float[2] last, float[N, 2] trace) {
    last, trace = Scan <num_scan_inputs = 1, body = step (float[2] sum, float[2] row)
        => (float[2] next, float[2] seen) {
        first = Gather <axis = 0> (row, cut)
        zero = Constant <value = float[1] {0}> ()
        positive = Greater(first, zero)
        next = If (positive) <
            then_branch = add () => (float[2] added) { added = Add(sum, row) },
            else_branch = flip () => (float[2] flipped) { flipped = Neg(sum) }
        >
        seen = Identity(next)
    }> (start, rows)
}"""

# Follows links until it reaches 0. Node 3 links to itself through an index that is out of range.
CHASE = """
chase (int64 start) => (int64 end, int64 hops) <int64[4] links = {0, 0, 1, 7}, int64 none = {0}> {
    going = Greater(start, none)
    end, hops = Loop ("", going, start, none) <body = step (int64 i, bool on, int64 at, int64 made)
        => (bool more, int64 next, int64 counted) {
        one = Constant <value = int64 {1}> ()
        next = Gather(links, at)
        more = Greater(next, none)
        counted = Add(made, one)
    }>
}"""

EMPTY = """
empty (float[rows, depth] x, float[depth, columns] w)
    => (float[rows, columns] product, float[rows] sums, float[?, depth] joined) {
    axes = Constant <value = int64[1] {1}> ()
    product = MatMul(x, w)
    sums = ReduceSum <keepdims = 0> (x, axes)
    flipped = Transpose(w)
    joined = Concat <axis = 0> (x, flipped)
}"""


@pytest.fixture(scope="module")
def alternate(target):
    return compile_model(ALTERNATE, target, "--dim", "N=0..5000")


@pytest.fixture(scope="module")
def count(target):
    return compile_model(COUNT, target, "--dim", "count=0..100")


def count_to(model, limit):
    return model.run({"count": limit, "scale": [2]})


@pytest.mark.parametrize("iterations", [1, 7, 5000])
def test_a_branch_in_a_loop_is_decided_in_each_iteration(alternate, iterations):
    rows = np.random.default_rng(iterations).integers(-3, 4, (iterations, 2)).astype(np.float32)
    inputs = {"rows": rows, "start": np.ones(2, np.float32), "cut": np.array([1])}
    pairs = zip(alternate.run(inputs), reference_outputs(ALTERNATE, inputs), strict=True)
    for actual, expected in pairs:
        np.testing.assert_array_equal(actual, expected)


def test_a_loop_of_no_iterations_passes_its_values_through(alternate):
    last, trace = alternate.run({"rows": np.empty((0, 2), np.float32), "start": [4, 5], "cut": [0]})
    assert last.tolist() == [4, 5]
    assert trace.shape == (0, 2)


def test_the_report_says_what_governs_each_kernel(alternate):
    nestings = [kernel.get("within", []) for kernel in alternate.report["kernels"]]
    assert ["repeat N"] in nestings
    assert any(len(within) == 2 and within[1].startswith("if ") for within in nestings)


def test_a_loop_ends_on_its_condition_or_on_a_failed_check(target):
    model = compile_model(CHASE, target)
    assert [int(model.run({"start": start})[1]) for start in (0, 1, 2)] == [0, 1, 2]
    with pytest.raises(salicon.Error, match="Gather") as failure:
        model.run({"start": 3})
    assert failure.value.status == salicon.Status.CHECK_FAILED
    assert model.run({"start": 2})[1] == 2


@pytest.mark.parametrize("limit", [3, 0, 100])
def test_outputs_are_trimmed_to_the_extent_that_the_data_gives(count, limit):
    steps, twice = count_to(count, limit)
    np.testing.assert_array_equal(steps, 2 * np.arange(limit, dtype=np.float32), strict=True)
    np.testing.assert_array_equal(twice, [steps, steps], strict=True)


def test_before_a_run_such_an_extent_is_at_its_bound(count):
    assert count.output_shapes({"count": (), "scale": (1,)}) == [(100,), (2, 100)]
    assert all(output.shape_depends_on_data for output in count.outputs)
    assert "_infer" not in count.header.read_text()


def test_the_inputs_shapes_tighten_that_bound():
    head = """
    head (float[N, 2] x, int64[1] end) => (float[?, 2] y, float[?] flat) {
        start = Constant <value = int64[1] {0}> ()
        all = Constant <value = int64[1] {-1}> ()
        y = Slice(x, start, end)
        flat = Reshape(y, all)
    }"""
    model = compile_model(head, "cpu", "--dim", "N=1..1000", "--dim", "end=0..1000")
    assert model.output_shapes({"x": (3, 2), "end": (1,)}) == [(3, 2), (6,)]
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    for end in (0, 2, 900):
        np.testing.assert_array_equal(model.run({"x": x, "end": [end]})[1], x[:end].ravel())


def test_a_value_past_its_bound_names_the_node_and_the_flag(count):
    with pytest.raises(salicon.Error) as failure:
        count_to(count, 130)
    assert failure.value.status == salicon.Status.BOUND_EXCEEDED
    assert str(failure.value).startswith("Range")
    assert "count=130, which is outside its bounds 0..100" in str(failure.value)
    assert "--dim count=0..130" in str(failure.value)
    assert count_to(count, 2)[0].tolist() == [0, 2]


def test_saliconc_run_trims_too(count, tmp_path):
    np.save(tmp_path / "count.npy", np.int64(3))
    flags = ["--input", f"count={tmp_path}/count.npy", "--output-dir", tmp_path]
    printed = saliconc("run", count.path, *flags, *["--simulate"] * bool(count.simulator)).stdout
    assert "twice: 2x3 f32" in printed
    steps = np.load(tmp_path / "steps.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "twice.npy"), [steps, steps])


def test_any_extent_may_be_zero(target):
    flags = [word for name in ("rows", "depth", "columns") for word in ("--dim", f"{name}=0..40")]
    model = compile_model(EMPTY, target, *flags)
    for rows, depth, columns in np.ndindex(2, 2, 2):
        x = np.ones((33 * rows, 5 * depth), np.float32)
        w = np.ones((5 * depth, 17 * columns), np.float32)
        expected = [x @ w, x.sum(axis=1), np.concatenate([x, w.T])]
        for actual, wanted in zip(model.run({"x": x, "w": w}), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)

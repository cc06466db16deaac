"""The templates that sort, at the sizes where each of their algorithms takes over."""

import numpy as np
import pytest

from support import compile_model, reference_outputs
from support.operator_model import OperatorModel

ONNX_TYPES = {np.float32: "float", np.float64: "double", np.int64: "int64", np.int8: "int8"}


def stable_order(x, largest):
    """NaN is the largest, and the two zeros tie."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, kind="stable")


def awkward_lines(length, dtype):
    """Random, all alike, ascending, descending, and of a few extreme values."""
    random = np.random.default_rng(length)
    if np.issubdtype(dtype, np.integer):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        spread = random.integers(low, high, length, dtype, endpoint=True)
        extremes = np.array([low, -1, 0, high], dtype)
    else:
        spread = random.standard_normal(length).astype(dtype)
        extremes = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40], dtype)
    lines = [spread, np.ones_like(spread), np.sort(spread), np.sort(spread)[::-1]]
    return np.stack([*lines, random.choice(extremes, length)])


def top_k(dtype, largest):
    return f"""g ({ONNX_TYPES[dtype]}[lines,n] x, float[k] wanted) => (int64[lines,k] places) {{
      count = Shape(wanted)
      y, places = TopK<largest = {largest}>(x, count)
    }}"""


@pytest.mark.parametrize(
    ("dtype", "largest", "longest", "most"),
    [
        (np.float32, 1, 9000, 70),
        (np.float32, 0, 8300, 8300),
        (np.float64, 0, 9000, 3),
        (np.int64, 1, 2100, 2100),
        (np.int8, 1, 30, 30),
        (np.int8, 0, 200, 200),
    ],
)
def test_any_count_of_any_length_is_a_stable_sorts_start(target, dtype, largest, longest, most):
    bounds = ["--dim=lines=0..5", f"--dim=n=0..{longest}", f"--dim=k=0..{most}"]
    model = compile_model(top_k(dtype, largest), target, *bounds)
    for length in [0, 1, 17, longest // 4 + 1, longest]:
        x = awkward_lines(length, dtype)
        expected = stable_order(x, largest)
        for count in {0, min(length, 1), min(length, most) // 2, min(length, most)}:
            (places,) = model.run({"x": x, "wanted": np.zeros(count, np.float32)})
            np.testing.assert_array_equal(places, expected[:, :count], f"{count} of {length}")


def test_more_long_lines_than_workspaces_are_sorted_in_turns():
    model = OperatorModel()
    model.output("TopK", model.random_input(19, 17000), [17000], results=2)
    model.check("cpu", tolerance=0)


def test_sorts_along_any_axis_take_fixed_shapes_and_narrow_floats(target):
    model = OperatorModel()
    x = model.input(np.round(model.random(3, 70, 5) * 3))
    for axis, count in [(0, 2), (1, 1), (1, 9), (1, 70), (2, 1), (2, 5)]:
        model.output("TopK", x, [count], axis=axis, largest=count % 2, results=2)
    model.output("TopK", model.random_input(2, 1), [1], results=2)
    model.output("TopK", model.random_input(2100, 2), [2100], axis=0, results=2)
    model.output("TopK", model.random_input(2, 500, dtype=np.float16), [8], results=2)
    model.check(target, tolerance=0)


def counters_of_a_run(source, inputs):
    model = compile_model(source, "cuda", simulate=True)
    model.simulator.reset_counters()
    results = model.run(inputs)
    for actual, expected in zip(results, reference_outputs(source, inputs), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    return model.simulator.counters()


def test_few_of_a_vocabulary_take_two_launches_of_many_blocks():
    source = """g (float[1,50257] x) => (float[1,50] y, int64[1,50] places) <int64[1] k = {50}> {
      y, places = TopK(x, k)
    }"""
    x = np.random.default_rng(0).standard_normal((1, 50257), np.float32)
    counters = counters_of_a_run(source, {"x": x})
    assert counters["launches"] == 2
    assert counters["blocks"] > 16


def detections(boxes, classes, field):
    random = np.random.default_rng(0)
    corner = random.uniform(0, field, (1, boxes, 2))
    corners = np.concatenate([corner, corner + random.uniform(20, 120, corner.shape)], -1)
    scores = random.random((1, classes, boxes)).round(3)
    return {"boxes": np.float32(corners), "scores": np.float32(scores)}


def suppression(boxes, classes, most):
    return f"""g (float[1,{boxes},4] boxes, float[1,{classes},{boxes}] scores) => (int64[kept,3] y)
        <int64 most = {{{most}}}, float overlap = {{0.3}}, float score = {{0.1}}> {{
      y = NonMaxSuppression(boxes, scores, most, overlap, score)
    }}"""


@pytest.mark.parametrize(("most", "field"), [(20, 10), (2**62, 600)], ids=["crowded", "unlimited"])
def test_suppression_goes_on_past_its_first_batch(target, most, field):
    source, inputs = suppression(2000, 2, most), detections(2000, 2, field)
    (kept,) = compile_model(source, target).run(inputs)
    np.testing.assert_array_equal(kept, reference_outputs(source, inputs)[0])


def test_suppression_waits_only_for_the_size_of_its_result():
    counters = counters_of_a_run(suppression(1500, 6, 100), detections(1500, 6, 600))
    assert counters["launches"] <= 8
    assert counters["host_waits"] == 2  # The other is the end of the run.

"""Operators whose results' extents depend on data."""

import numpy as np
import pytest

from support import compile_model, reference_outputs
from support.operator_model import OperatorModel


def assert_matches_onnxruntime(compiled, source, inputs):
    results = compiled.run(inputs)
    for actual, expected in zip(results, reference_outputs(source, inputs), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    return results


def test_top_k_breaks_ties_by_position(target):
    model = OperatorModel()
    ties = model.input(np.round(model.random(3, 20, 4)), ["n", 20, 4])
    for largest in [0, 1]:
        for count in [1, 7]:
            model.output("TopK", ties, [count], axis=1, largest=largest, results=2)
    model.output("TopK", model.input(model.random(2, 300), [2, "m"]), [50], results=2)
    model.output("TopK", ties, model.input(np.int64([3])), results=2)
    model.check(target, "--dim", "n=1..4", "--dim", "m=1..700", tolerance=0)


@pytest.mark.parametrize("largest", [0, 1])
def test_few_of_many_come_in_the_order_of_a_stable_sort(target, largest):
    source = f"""g (float[3,n] x) => (float[3,5] y, int64[3,5] places) <int64[1] k = {{5}}> {{
      y, places = TopK<largest = {largest}>(x, k)
    }}"""
    model = compile_model(source, target, "--dim", "n=5..20000")
    random = np.random.default_rng(0)
    for length in [5, 70, 1999, 20000]:
        x = random.standard_normal((3, length), np.float32).round(1)
        x[1] = random.choice(
            [np.nan, np.inf, 1], length, p=[1 - 3 / length, 2 / length, 1 / length]
        )
        x[2, :-2] = -np.inf
        keys = np.nan_to_num(np.float64(x), nan=2e9, posinf=1e9, neginf=-1e9)
        expected = np.argsort(-keys if largest else keys, kind="stable")[:, :5]
        np.testing.assert_array_equal(model.run({"x": x})[1], expected)


def test_selections_hold_none_some_or_all(target):
    source = """g (float[n,2,3] x, bool[3] keep)
        => (int64[3,a] places, float[n,2,b] columns, float[c] positive) {
      places = NonZero(x)
      columns = Compress<axis = -1>(x, keep)
      flat = Constant<value_ints = [-1]>()
      chosen = Cast<to = 9>(x)
      listed = Reshape(chosen, flat)
      positive = Compress(x, listed)
    }"""
    model = compile_model(source, target, "--dim", "n=0..200")
    random = np.random.default_rng(0)
    for rows, share in [(3, 0), (150, 0.3), (200, 1), (0, 1)]:
        x = np.float32(random.random((rows, 2, 3)) < share) * 2
        assert_matches_onnxruntime(model, source, {"x": x, "keep": random.random(3) < share})


def test_unique_finds_elements_and_slices_in_either_order(target):
    model = OperatorModel()
    x = model.input(np.round(model.random(2, 30, 2) / 2) + np.float32(0), [2, "n", 2])
    for is_sorted in [0, 1]:
        model.output("Unique", x, sorted=is_sorted, results=4)
        model.output("Unique", x, sorted=is_sorted, axis=1, results=4)
    model.check(target, "--dim", "n=1..40", tolerance=0)


def suppression(centred=0, threshold=", score"):
    return f"""g (float[images,n,4] boxes, float[images,3,n] scores, int64 most, float overlap,
                  float score) => (int64[kept,3] y) {{
      y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, overlap{threshold})
    }}"""


@pytest.mark.parametrize("source", [suppression(), suppression(1, "")], ids=["corners", "centres"])
def test_suppression_keeps_none_some_or_every_box(target, source):
    model = compile_model(source, target, "--dim", "images=1..2", "--dim", "n=0..60")
    random = np.random.default_rng(0)
    counts = []
    for images, boxes, most, overlap, score in [
        (2, 60, 0, 0.5, 0),
        (1, 0, 5, 0.5, 0),
        (1, 37, 9, 0.5, 2),
        (2, 41, 4, 0.3, 0.8),
        (2, 60, 2**63 - 1, 0.1, 0.2),
        (2, 60, 60, 1, -1),
    ]:
        inputs = {
            "boxes": random.random((images, boxes, 4), np.float32),
            "scores": random.random((images, 3, boxes), np.float32).round(1),
            "most": np.array(most),
            "overlap": np.array(overlap, np.float32),
            "score": np.array(score, np.float32),
        }
        counts.append(len(assert_matches_onnxruntime(model, source, inputs)[0]))
    assert (min(counts), max(counts)) == (0, 2 * 3 * 60)


def test_suppression_for_a_detector_needs_memory_in_proportion_to_its_scores():
    source = """g (float[1,8400,4] boxes, float[1,80,8400] scores) => (int64[kept,3] y)
        <int64 most = {300}, float overlap = {0.45}, float score = {0.999}> {
      y = NonMaxSuppression(boxes, scores, most, overlap, score)
    }"""
    model = compile_model(source, "cpu")
    random = np.random.default_rng(0)
    inputs = {
        "boxes": random.random((1, 8400, 4), np.float32),
        "scores": random.random((1, 80, 8400), np.float32),
    }
    assert len(assert_matches_onnxruntime(model, source, inputs)[0]) > 400
    assert model.report["arena_bytes"] < 10 * inputs["scores"].nbytes

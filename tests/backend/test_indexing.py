"""The templates for scatters, searches and trees."""

import numpy as np
import pytest

from support import compile_model
from support.operator_model import OperatorModel

SCATTER_ROWS = """g (float[50,20] x, int64[n,1] i, float[n,20] u) => (float[50,20] y) {
  y = ScatterND<reduction = "add">(x, i, u)
}"""


def skewed_indices(shape, extent):
    """Over half of them are the same, as a padding token's are."""
    random = np.random.default_rng(0)
    return np.where(random.random(shape) < 0.6, 3, random.integers(-extent, extent, shape))


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max"])
def test_long_scatters_with_a_popular_index_match_onnxruntime(target, reduction):
    model = OperatorModel()
    x = model.random_input(3, 40, 6)

    def scatter(indices, shape):
        updates = model.input(1 + model.random(*shape) / 64)
        model.output("ScatterElements", x, indices, updates, axis=1, reduction=reduction)

    scatter(model.input(skewed_indices((2, 300, 5), 40)), (2, 300, 5))
    for given in [model.input(skewed_indices((3, 50, 1), 40)), skewed_indices((1, 400, 1), 40)]:
        shape = [3, 400 if isinstance(given, np.ndarray) else 50, 6]
        scatter(model.node("Expand", given, shape), shape)
    model.check(target)


def test_a_scatter_adds_in_fp32_though_a_matmul_rounds_its_result(target):
    text = """g (float[8,32] x, int64[1,1] i, float[1,32] u, float[32,32] w) => (float[8,32] y) {
      places = Constant<value = int64[2] {30, 1}>()
      rows = Constant<value = int64[2] {30, 32}>()
      all_i = Expand(i, places)
      all_u = Expand(u, rows)
      sums = ScatterND<reduction = "add">(x, all_i, all_u)
      y = MatMul(sums, w)
    }"""
    model = compile_model(text, target, "--precision=fp16")
    x, u = np.full((8, 32), 2048, np.float32), np.ones((1, 32), np.float32)
    (y,) = model.run({"x": x, "i": [[0]], "u": u, "w": np.eye(32, dtype=np.float32)})
    assert y[:2, 0].tolist() == [2078, 2048]


def test_long_scatters_take_every_type(target):
    model = OperatorModel()
    indices = model.input(skewed_indices(300, 40))
    for dtype, reduction in [(bool, "add"), (bool, "mul"), (np.int8, "min"), (np.float64, "add")]:
        x, updates = (model.input((model.random(n) * 2).round().astype(dtype)) for n in [40, 300])
        model.output("ScatterElements", x, indices, updates, reduction=reduction)
    halves = [model.random_input(n, dtype=np.float16) for n in [40, 300]]
    model.output("ScatterElements", halves[0], indices, halves[1])
    model.check(target, tolerance=0)


def test_a_scatter_of_any_length_repeats_exactly_and_adds_short_groups_in_order(target):
    model = compile_model(SCATTER_ROWS, target, "--dim=n=0..2500")
    random = np.random.default_rng(0)
    for length in [0, 1, 45, 2500]:
        x, u = (random.standard_normal((rows, 20), np.float32) for rows in [50, length])
        i = skewed_indices((length, 1), 50)
        expected = x.copy()
        np.add.at(expected, i[:, 0], u)
        (y,), (again,) = (model.run({"x": x, "i": i, "u": u}) for _ in range(2))
        np.testing.assert_array_equal(y, again)
        np.testing.assert_allclose(y, expected, rtol=1e-5, atol=2e-4)
        is_short = np.bincount(i[:, 0] % 50, minlength=50) <= 32
        np.testing.assert_array_equal(y[is_short], expected[is_short])


def test_a_scatter_add_gives_no_block_of_a_gpu_much_of_the_work():
    model = compile_model(SCATTER_ROWS, "cuda", "--dim=n=4096", simulate=True)
    model.simulator.reset_counters()
    zeros = {"x": np.zeros((50, 20), np.float32), "i": np.zeros((4096, 1), np.int64)}
    (y,) = model.run({**zeros, "u": np.ones((4096, 20), np.float32)})
    assert (y[0] == 4096).all() and not y[1:].any()
    kernels = [each for each in model.simulator.counters()["kernels"] if each["scalar_flops"]]
    assert max(each["blocks"] for each in kernels) > 132
    # One thread to a column would take an instruction for each update, and then several more.
    assert max(each["busiest_block_instructions"] for each in kernels) < 2 * 4096


def test_a_dictionary_is_indexed_if_its_keys_are_close_and_searched_if_not(target):
    model = OperatorModel(domains={"ai.onnx.ml": 3})
    x = model.input(np.arange(-3, 3010).reshape(23, 131))
    for size, step in [(1, 1), (1000, 3), (2, 50), (7, 2**59), (100, 31)]:
        keys, values = range(-1, step * size - 1, step), range(size)
        model.output("ai.onnx.ml.LabelEncoder", x, keys_int64s=keys, values_int64s=values)
    model.check(target)


def lopsided_forest(depths, targets_of):
    """Tree `t` is a chain of `depths[t]` branches, whose leaves vote for `targets_of(t)`."""
    random = np.random.default_rng(0)
    nodes, votes = [], []
    for tree, depth in enumerate(depths):
        for node in range(2 * depth + 1):
            splits = node % 2 == 0 and node < 2 * depth
            mode = "BRANCH_LEQ" if splits else "LEAF"
            children = (node + 1, node + 2) if splits else (0, 0)
            nodes.append((tree, node, int(random.integers(5)), random.normal(), mode, *children))
            if not splits:
                votes += [(tree, node, target, random.normal()) for target in targets_of(tree)]
    of_nodes = ["treeids", "nodeids", "featureids", "values", "modes"]
    of_nodes += ["truenodeids", "falsenodeids"]
    names = [f"nodes_{name}" for name in of_nodes]
    names += [f"target_{name}" for name in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, columns, strict=True))


def test_trees_of_all_depths_vote_for_one_target_or_for_several(target):
    model = OperatorModel(domains={"ai.onnx.ml": 3})
    samples = model.random(71, 5)
    samples[::9, 2] = np.nan
    x = model.input(samples, ["n", 5])
    for targets_of in [lambda tree: [tree % 3], lambda tree: range(tree % 3, 4)]:
        for aggregate in ["SUM", "MAX"]:
            model.output(
                "ai.onnx.ml.TreeEnsembleRegressor",
                x,
                n_targets=4,
                aggregate_function=aggregate,
                **lopsided_forest([0, 1, 30, 2, 5, 9, 3, 1, 12, 4], targets_of),
            )
    for depths in [[9], [4, 0, 7]]:
        forest = lopsided_forest(depths, lambda _: [0])
        model.output("ai.onnx.ml.TreeEnsembleRegressor", x, n_targets=1, **forest)
    model.check(target, "--dim=n=1..100")


def test_a_tree_costs_the_depth_of_the_leaf_that_is_reached():
    model = OperatorModel(domains={"ai.onnx.ml": 3})
    forest = lopsided_forest([400] * 4, lambda _: [0])
    x = model.input(np.full((8, 5), -9, np.float32))
    model.output("ai.onnx.ml.TreeEnsembleRegressor", x, n_targets=1, **forest)
    compiled = compile_model(model.proto(), "cuda", simulate=True)
    compiled.simulator.reset_counters()
    compiled.run({"x0": np.full((8, 5), -9, np.float32)})
    assert compiled.simulator.counters()["instructions"] < 2000

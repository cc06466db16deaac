"""Products that do not fill a square tile of F32: thin, deep and tiny ones, and wide types."""

import numpy as np
import pytest

from support import compile_model, relative_error
from support.operator_model import OperatorModel


def templates(compiled):
    return [kernel["template"] for kernel in compiled.report["kernels"]]


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_wide_and_integer_types_multiply_in_tiles(target, dtype):
    m = OperatorModel()
    lhs, rhs = ((9 * m.random(*shape)).astype(dtype) for shape in [(37, 45), (45, 53)])
    m.output("MatMul", m.input(lhs), rhs)
    m.output("MatMul", m.input(lhs), m.input(rhs))
    tiles = "vector_tiles" if target == "cpu" else "register_tiles"
    assert templates(m.check(target, tolerance=1e-12)).count(tiles) == 2


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "transposed", "template"),
    [
        (1, 37, 101, (0, 0), "vector_tiles"),
        (3, 301, 1100, (0, 0), "vector_tiles"),
        (45, 70, 333, (0, 0), "vector_tiles"),
        (101, 37, 1, (1, 0), "vector_tiles"),
        (101, 77, 1, (0, 0), "inner_products"),
        (1, 77, 101, (0, 1), "inner_products"),
        (5, 200, 301, (0, 1), "inner_products"),
    ],
)
def test_a_matrix_that_is_no_weight_is_read_where_it_is(rows, depth, columns, transposed, template):
    m = OperatorModel()
    shapes = [(rows, depth), (depth, columns)]
    operands = [
        m.random_input(*s[:: -1 if t else 1]) for s, t in zip(shapes, transposed, strict=True)
    ]
    product = m.node(
        "Gemm", *operands, m.random(columns), transA=transposed[0], transB=transposed[1]
    )
    m.output("Relu", product)
    compiled = m.check("cpu", tolerance=1e-4)
    assert templates(compiled) == [template]
    assert compiled.report["arena_bytes"] == 0


def test_weights_times_a_vector_are_packed_as_on_the_right(target):
    m = OperatorModel()
    m.output("MatMul", m.random(70, 64), m.random_input(64, 2))
    assert templates(m.check(target))[-1] == (
        "vector_tiles" if target == "cpu" else "matrix_vector"
    )


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 2), (9, 12)])
def test_a_deep_product_with_few_results_has_many_tasks(target, rows, columns):
    m = OperatorModel()
    m.output("MatMul", m.random_input(rows, 33001), m.random_input(33001, columns))
    compiled = m.check(target, tolerance=2e-3)
    assert max(kernel["tasks"] for kernel in compiled.report["kernels"]) > 1


def test_thin_products_serve_every_size_in_range(target):
    text = """g (float[m, k] a, float[k] v, float[m] u, float[d] p)
        => (float[] x, float[] y, float[] z) {
      x = MatMul (a, v)
      y = MatMul (u, a)
      z = MatMul (p, p)
    }"""
    model = compile_model(text, target, "--dim=m=1..700", "--dim=k=1..600", "--dim=d=0..40000")
    random = np.random.default_rng(0)
    for m, k, d in [(1, 1, 1), (5, 33, 511), (67, 530, 1030), (3, 16, 2048)]:
        shapes = {"a": (m, k), "v": k, "u": m, "p": d}
        x = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
        expected = x["a"] @ x["v"], x["u"] @ x["a"], x["p"] @ x["p"]
        for actual, wanted in zip(model.run(x), expected, strict=True):
            assert relative_error(actual, wanted) < 1e-5, (m, k, d)


def test_results_that_lie_along_m_are_written_transposed():
    m = OperatorModel()
    for shape in [(2, 5, 9, 37), (1, 5, 23, 7)]:
        image, residual = m.random_input(*shape), m.random_input(shape[0], 21, *shape[2:])
        m.output("Add", m.node("Conv", image, m.random(21, 5, 1, 1), m.random(21)), residual)
        m.output("ConvTranspose", image, m.random(5, 9, 2, 3), strides=[2, 3])
    for dtype in (np.float32, np.float64):
        product = m.node(
            "MatMul", m.random_input(130, 9, dtype=dtype), m.random(9, 70, dtype=dtype)
        )
        m.output("Transpose", product)
    m.check("cpu")


def test_a_matmul_of_one_panel_has_tasks_for_several_threads():
    m = OperatorModel()
    m.output("MatMul", m.random_input(49, 300), m.random(300, 16))
    (kernel,) = m.check("cpu", tolerance=1e-4).report["kernels"]
    assert kernel["tasks"] > 1

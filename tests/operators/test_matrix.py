import numpy as np

from support import compile_model
from support.operator_model import OperatorModel


def test_matrix_products_match_onnxruntime(target):
    model = OperatorModel()
    for lhs, rhs in [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((2, 1, 4, 5), (3, 5, 2)),
    ]:
        model.output("MatMul", model.random_input(*lhs), model.random_input(*rhs))
    x = model.random_input(4, 5)
    model.output("Gemm", x, model.random(3, 5), model.random(3), transB=1)
    model.output("Gemm", x, model.random(4, 3), model.random(5, 1), transA=1, alpha=0.5, beta=2.0)
    for equation, shapes in [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ijk,kl->i", [(2, 3, 4), (4, 5)]),
        ("bii->ib", [(2, 3, 3)]),
    ]:
        model.output("Einsum", *(model.random_input(*each) for each in shapes), equation=equation)
    model.check(target)


def test_gemm_scales_integers_by_fractions(target):
    model = OperatorModel()
    lhs, rhs = model.input(np.int32([[3, -5], [7, 2]])), model.input(np.int32([[1, 4], [9, -2]]))
    model.output("Gemm", lhs, rhs, np.int32([5, 3]), alpha=0.25, beta=0.5)
    model.check(target, by_specification=True)


def test_determinants_pivot_and_survive_singular_matrices(target):
    model = OperatorModel()
    model.output("Det", model.input(model.random(2, 3, 5, 5), ["n", 3, "m", "m"]))
    model.output("Det", model.input(np.eye(4, dtype=np.float32)[[[1, 0, 3, 2], [1, 2, 3, 0]]]))
    model.output("Det", model.input(np.float32([[0, 1, 2], [0, 3, 4], [0, 5, 7]])))
    model.check(target, "--dim", "n=1..2", "--dim", "m=1..6")


def test_determinants_of_every_size_are_one_kernel_and_pass_on_nan(target):
    model = OperatorModel()
    shapes = [(37, 3, np.float32), (3, 8, np.float64), (3, 35, np.float32), (3, 150, np.float64)]
    inputs = {}
    for count, size, dtype in shapes:
        x = inputs[f"x{len(inputs)}"] = model.random(count, size, size, dtype=dtype)
        x[0, -1, 1], x[1, :, 2] = np.nan, 0
        model.output("Det", model.input(x))
    compiled = compile_model(model.proto(), target)
    assert [kernel["template"] for kernel in compiled.report["kernels"]] == ["determinant"] * 4
    for x, y in zip(inputs.values(), compiled.run(inputs), strict=True):
        expected = [np.nan, 0, *np.linalg.det(x[2:].astype(np.float64))]
        np.testing.assert_allclose(y, expected, rtol=1e-4 if x.dtype == np.float32 else 1e-11)


def test_grouped_matmul_takes_few_rows_and_many(target):
    model = OperatorModel(opset=29)
    random = np.random.default_rng(0)
    for rows, shape in [(1, (1, 24)), (40, (40, 24)), (7, ("tokens", 24))]:
        x = model.input(model.random(rows, 24), shape)
        chosen = model.input(random.integers(0, 4, (rows, 2), np.int32), (shape[0], 2))
        model.output("GroupedMatMul", x, model.random(4, 24, 18), chosen, model.random(4, 18))
        model.output("GroupedMatMul", x, model.random(4, 18, 24), chosen, transB=1)
    compiled = model.check(target, "--dim", "tokens=0..64", by_specification=True)
    assert compiled.report["arena_bytes"] < 64 * 2 * 24 * 18 * 4 / 4


def test_einsum_multiplies_in_the_cheapest_order(target):
    model = OperatorModel()
    operands = (model.random_input(*each) for each in [(60, 2), (2, 60), (60, 60)])
    model.output("Einsum", *operands, equation="ij,jk,kl->il")
    kernels = model.check(target, tolerance=1e-4).report["kernels"]
    assert sum(each["flops"] for each in kernels) == 2 * (2 * 2 * 60 * 60)


def test_einsum_takes_any_number_of_terms(target):
    model = OperatorModel()
    letters = "abcdefghijk"
    terms = [letters[i : i + 2] for i in range(10)]
    operands = (model.random_input(2 + i % 3, 2 + (i + 1) % 3) for i in range(10))
    model.output("Einsum", *operands, equation=",".join(terms) + "->kfa")
    x, y = model.random_input(5, 6), model.random_input(5, 7)
    model.output("Einsum", x, model.random(4, 6, 7), y, equation="bi,oij,bj->bo")
    model.check(target, tolerance=1e-4)

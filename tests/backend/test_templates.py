"""Which kernel template takes a group, and what the report says of it."""

import numpy as np
import pytest
from onnx import numpy_helper

from support import compile_model, saliconc
from support.compiler import to_proto
from support.counted import run_counted
from support.operator_model import OperatorModel


@pytest.mark.parametrize(
    ("operator", "shapes", "attributes", "on_cpu", "on_cuda"),
    [
        ("MatMul", [(64, 64), (64, 64)], {}, "vector_tiles", "register_tiles"),
        ("MatMul", [(1, 256), (256, 64)], {}, "vector_tiles", "matrix_vector"),
        (
            "Conv",
            [(1, 64, 104, 104), (64, 1, 3, 3)],
            {"group": 64, "pads": [1] * 4},
            "stencil",
            "depthwise",
        ),
        ("Softmax", [(64, 64)], {}, "rows", "rows"),
        ("Transpose", [(64, 64)], {}, "transpose", "transpose"),
        ("Neg", [(64,)], {}, "general", "general"),
    ],
)
def test_the_report_names_the_template(target, operator, shapes, attributes, on_cpu, on_cuda):
    m = OperatorModel()
    first, *weights = shapes
    m.output(operator, m.random_input(*first), *(m.random(*each) for each in weights), **attributes)
    kernel = m.check(target).report["kernels"][-1]
    assert kernel["template"] == (on_cpu if target == "cpu" else on_cuda)
    assert kernel.get("schedule") == (kernel["template"] if weights else None)
    assert kernel["estimated_seconds"] > 0


def test_dequantizing_weights_is_not_counted_as_the_models_arithmetic(target):
    k, n = 256, 64
    m = OperatorModel(domains={"com.microsoft": 1})
    codes = np.random.default_rng(0).integers(0, 256, (n, k // 32, 16), np.uint8)
    operands = m.random_input(1, k), codes, m.random(n * k // 32)
    m.output("com.microsoft.MatMulNBits", *operands, K=k, N=n, bits=4, block_size=32)
    (kernel,) = m.check(target, tolerance=1e-4).report["kernels"]
    assert kernel["flops"] == 2 * k * n


def test_a_weight_lists_the_parameters_that_it_was_folded_from(target):
    model = to_proto("""g (float[1, 2, 4, 4] x) => (float[] y)
      <float[4, 2, 1, 1] filters = {1, 2, 3, 4, 5, 6, 7, 8}, float[4, 1, 1] gain = {2, 3, 5, 7}> {
      convolved = Conv (x, filters)
      y = Mul (convolved, gain)
    }""")
    buffers = compile_model(model, target).report["buffers"]
    (weight,) = [each for each in buffers if each["region"] == "weights"]
    assert (weight["name"], sorted(weight["parameters"])) == ("filters", ["filters", "gain"])


@pytest.mark.usefixtures("cuda")
def test_a_decoder_takes_one_token_by_a_guarded_kernel_on_the_same_weights():
    random = np.random.default_rng(0)
    weights = random.standard_normal((256, 96)).astype(np.float32)
    model = to_proto("""g (float[n, 256] x, float[past, 96] cache) => (float[] y, float[] longer) {
      y = MatMul (x, w)
      longer = Concat <axis = 0> (cache, y)
    }""")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    flags = "--precision=fp16", "--dim=n=1..32", "--dim=past=0..64", "--state=longer=cache"
    with compile_model(model, "cuda", *flags, simulate=True) as compiled:
        (matmul,) = [each for each in compiled.report["kernels"] if "schedule" in each]
        assert matmul["template"] == "tensor_cores"
        assert [each["template"] for each in matmul["guarded"]] == ["matrix_vector"]
        assert compiled.report["weights_bytes"] == weights.nbytes // 2
        assert f"or {matmul['guarded'][0]['name']} if " in saliconc("inspect", compiled.path).stdout
        launches = set()
        for rows in (20, 1, 2, 1):
            x = random.standard_normal((rows, 256)).astype(np.float32)
            counts = run_counted(compiled, {"x": x}, [x @ weights], 2e-3)
            assert (counts["tensor_core_flops"] == 0) == (rows == 1)
            launches.add(counts["launches"])
        assert len(launches) == 1

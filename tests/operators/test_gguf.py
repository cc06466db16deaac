"""DequantizePacked. ONNX's reference decodes the same bytes."""

import numpy as np
import pytest
from onnx import TensorProto

from support import saliconc, to_file
from support.operator_model import OperatorModel

# A block's elements and bytes.
FORMATS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)},
    **{"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110)},
    **{"q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292)},
    **{"iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66)},
    **{"mxfp4": (32, 17), "nvfp4": (64, 36)},
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_random_blocks_of_each_format_decode_exactly(target):
    model = OperatorModel(opset=29)
    random = np.random.default_rng(0)
    for name, (elements, size) in FORMATS.items():
        payload = model.input(random.integers(0, 256, 6 * size, np.uint8))
        model.output("DequantizePacked", payload, format=f"gguf:{name}", shape=[3, 2 * elements])
    scales = np.zeros((256, 17), np.uint8)
    scales[:, 0], scales[:, 1:] = range(256), range(0, 256, 16)
    halves = {"shape": [256, 32], "output_dtype": TensorProto.FLOAT16}
    model.output("DequantizePacked", model.input(scales.ravel()), format="gguf:mxfp4", **halves)
    model.check(target, tolerance=0, by_specification=True)


@pytest.mark.parametrize("name", ["q4_0", "q4_1", "q4_k", "q6_k", "q8_0"])
def test_a_layers_weights_are_decoded_in_each_run(target, name):
    elements, size = FORMATS[name]
    blocks = np.random.default_rng(0).integers(0, 256, (96 * 512 // elements, size), np.uint8)
    blocks[:, [209] if name == "q6_k" else [1, 3]] = 0x14  # The scales are about 0.001.
    model = OperatorModel(opset=29)
    weights = model.node("DequantizePacked", blocks.ravel(), format=f"gguf:{name}", shape=[96, 512])
    model.output("Gemm", model.random_input(5, 512), weights, transB=1)
    compiled = model.check(target, tolerance=1e-4, by_specification=True)
    assert compiled.report["weights_bytes"] < 1.02 * blocks.size


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ('format = "gguf:iq2_xs", shape = [256]', "format 'gguf:iq2_xs' is not supported"),
        ('format = "gguf:q4_0", shape = [2, 16]', "rows of 2x16 are not whole blocks of 32"),
        ('format = "gguf:q4_0", shape = [64]', "the bytes given and those needed"),
    ],
)
def test_a_payload_that_cannot_be_decoded_is_refused(tmp_path, attributes, message):
    text = f"""<ir_version: 14, opset_import: ["" : 29]>
        g (uint8[18] x) => (float[?] y) {{ y = DequantizePacked <{attributes}> (x) }}"""
    refusal = saliconc(to_file(text, tmp_path), "--target", "cpu", status=1, cwd=tmp_path)
    assert message in refusal.stderr

"""Rounds weights to four bits in blocks, as onnxruntime's MatMulNBits holds them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

BLOCK = 32
LARGEST, ZERO_POINT = 7, 8
DOMAIN = "com.microsoft"


def _quantize(weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """From [K, N], the levels [N, blocks, BLOCK] and their scales [N, blocks, 1]."""
    blocks = weights.T.reshape(weights.shape[1], -1, BLOCK)
    scales = np.abs(blocks).max(axis=2, keepdims=True) / LARGEST
    return np.rint(blocks / scales), scales


def rounded(weights: NDArray[Any]) -> NDArray[Any]:
    levels, scales = _quantize(weights)
    return np.ascontiguousarray((levels * scales).reshape(weights.shape[::-1]).T)


def replace_gemms(path: Path) -> None:
    """Each Gemm of the file must be x @ weights + bias."""
    model = onnx.load(path)
    graph, nodes = model.graph, []
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "Gemm":
            nodes.append(node)
            continue
        x, name, bias = node.input
        weights = numpy_helper.to_array(tensors[name])
        levels, scales = _quantize(weights)
        codes = (levels + ZERO_POINT).astype(np.uint8)
        packed = codes[..., ::2] | codes[..., 1::2] << 4
        tensors[name].CopyFrom(numpy_helper.from_array(packed, name))
        graph.initializer.append(numpy_helper.from_array(scales.ravel(), f"{name}.scales"))
        k, n = weights.shape
        inputs, product = [x, name, f"{name}.scales"], f"{name}.product"
        nodes += [
            helper.make_node(
                "MatMulNBits", inputs, [product], domain=DOMAIN, K=k, N=n, bits=4, block_size=BLOCK
            ),
            helper.make_node("Add", [product, bias], node.output),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    onnx.save(model, path)

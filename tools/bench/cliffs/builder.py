"""Builds the model, the inputs and the flags of one case."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

F32, F64, I64 = np.float32, np.float64, np.int64
DeclaredShape = Sequence[int | str] | None


class Builder:
    """Tensors go by their names. The random numbers are the same in every process."""

    def __init__(self) -> None:
        self.feed: dict[str, NDArray[Any]] = {}
        self.flags: list[str] = []
        self.rng = np.random.default_rng(0)
        self.opset = 21
        # Those of the plain method, where they outweigh the bytes. A roofline needs them.
        self.multiply_adds = 0
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def given(self, array: NDArray[Any], declared: DeclaredShape = None) -> str:
        name = f"x{len(self._inputs)}"
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        self._inputs.append(helper.make_tensor_value_info(name, dtype, declared or array.shape))
        self.feed[name] = array
        return name

    def input(self, *shape: int, dtype: DTypeLike = F32, declared: DeclaredShape = None) -> str:
        return self.given(self.rng.standard_normal(shape, dtype=F32).astype(dtype), declared)

    def indices(self, limit: int, *shape: int, dtype: Any = I64) -> str:
        return self.given(self.rng.integers(0, limit, shape, dtype=dtype))

    def constant(self, value: ArrayLike, dtype: DTypeLike = I64) -> str:
        name = f"c{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weight(self, *shape: int, dtype: DTypeLike = F32) -> str:
        return self.constant(self.rng.standard_normal(shape, dtype=F32) * 0.05, dtype)

    def results(self, count: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        names = [f"t{len(self._nodes)}_{i}" for i in range(count)]
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.results(1, kind, *inputs, **attributes)[0]

    def bound(self, least: int = 1, **most: int) -> None:
        self.flags += [f"--dim={name}={least}..{bound}" for name, bound in most.items()]

    def model(self, outputs: str | list[str]) -> onnx.ModelProto:
        names = [outputs] if isinstance(outputs, str) else outputs
        ports = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self._nodes, "case", self._inputs, ports, self._weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


# Adds its nodes, and returns the outputs. The first is the one that is compared.
Case = Callable[[Builder], str | list[str]]


def single(
    kind: str,
    shape: Sequence[int],
    *constants: ArrayLike | None,
    dtype: DTypeLike = F32,
    results: int = 1,
    **attributes: Any,
) -> Case:
    """One node on a random input. A constant is int64 unless it is an array, and None is absent."""

    def build(b: Builder) -> list[str]:
        operands = [
            "" if each is None else b.constant(each, getattr(each, "dtype", I64))
            for each in constants
        ]
        return b.results(results, kind, b.input(*shape, dtype=dtype), *operands, **attributes)

    return build

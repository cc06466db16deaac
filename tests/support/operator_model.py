"""Many independent operators in one model, so that one compile tests them all."""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from support.compiler import compile_model
from support.reference import reference_outputs


@dataclass(frozen=True)
class Name:
    text: str


class OperatorModel:
    """An operand is a Name, None to leave it out, or anything that NumPy can make a constant of."""

    def __init__(self, opset=21):
        self._opset = opset
        self._random = np.random.default_rng(0)
        self._graph = helper.make_graph([], "operators", [], [])
        self._inputs = {}
        self._labels = []

    def random(self, *shape, dtype=np.float32):
        return self._random.standard_normal(shape).astype(dtype)

    def input(self, array, shape=None):
        """`shape` may give names to extents."""
        name = f"x{len(self._inputs)}"
        self._inputs[name] = array
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self._graph.input.append(helper.make_tensor_value_info(name, code, shape or array.shape))
        return Name(name)

    def random_input(self, *shape, dtype=np.float32):
        return self.input(self.random(*shape, dtype=dtype))

    def node(self, operator, *operands, **attributes):
        """Adds a node whose result only feeds others."""
        return Name(self._add(operator, operands, 1, attributes)[0])

    def output(self, operator, *operands, results=1, **attributes):
        """Adds a node whose results are compared."""
        for name in self._add(operator, operands, results, attributes):
            self._graph.output.add(name=name)
            self._labels.append(f"{name} = {operator} {attributes}")

    def check(self, target, *flags, tolerance=2e-5, by_specification=False):
        """Compares with onnxruntime or, where that lacks an operator, with onnx.reference."""
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=10)
        if by_specification:
            expected = ReferenceEvaluator(model).run(None, self._inputs)
        else:
            expected = reference_outputs(model, self._inputs)
        actual = compile_model(model, target, *flags).run(self._inputs)
        results = zip(self._labels, actual, expected, strict=True)
        wrong = [label for label, *pair in results if not _agree(*pair, tolerance)]
        assert not wrong, "\n".join(wrong)

    def _add(self, operator, operands, results, attributes):
        names = [f"y{len(self._graph.node)}_{index}" for index in range(results)]
        inputs = [self._name_of(operand) for operand in operands]
        self._graph.node.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def _name_of(self, operand):
        if operand is None or isinstance(operand, Name):
            return operand.text if operand else ""
        array = np.asarray(operand)
        if array.dtype == np.float64 and not isinstance(operand, np.ndarray):
            array = array.astype(np.float32)
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def _agree(actual, expected, tolerance):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)

"""Many independent operators in one model, so that one compile tests them all."""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import salicon
from support.compiler import compile_model
from support.guard_pages import run_guarded
from support.reference import reference_outputs


@dataclass(frozen=True)
class Name:
    text: str


class OperatorModel:
    """An operand is a Name, None to leave it out, or anything that NumPy can make a constant of.

    An operator outside ONNX's default domain starts with its own: "com.microsoft.Gelu".
    """

    def __init__(self, opset=21, domains=None):
        """`domains` gives the versions of other domains, where they are not 1."""
        self._versions = domains or {}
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

    def nodes(self, operator, *operands, results, **attributes):
        """The same for a node with several results."""
        return [Name(name) for name in self._add(operator, operands, results, attributes)]

    def output(self, operator, *operands, results=1, **attributes):
        """Adds a node whose results are compared: a count, or whether each one is wanted."""
        for name in filter(None, self._add(operator, operands, results, attributes)):
            self._graph.output.add(name=name)
            self._labels.append(f"{name} = {operator} {attributes}")

    def proto(self):
        opsets = [helper.make_opsetid("", self._opset)]
        domains = {node.domain for node in self._graph.node} - {""}
        opsets += [
            helper.make_opsetid(each, self._versions.get(each, 1)) for each in sorted(domains)
        ]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)

    def check(self, target, *flags, tolerance=2e-5, by_specification=False, compiler=compile_model):
        """Compares with onnxruntime or, where that lacks an operator, with onnx.reference.

        Returns the compiled model.
        """
        model = self.proto()
        if by_specification:
            expected = ReferenceEvaluator(model).run(None, self._inputs)
        else:
            expected = reference_outputs(model, self._inputs)
        compiled = compiler(model, target, *flags)
        inputs = self._inputs
        is_in_this_process = target == "cpu" and isinstance(compiled, salicon.Model)
        actual = run_guarded(compiled, inputs) if is_in_this_process else compiled.run(inputs)
        results = zip(self._labels, actual, expected, strict=True)
        wrong = [label for label, *pair in results if not _agree(*pair, tolerance)]
        assert not wrong, "\n".join(wrong)
        return compiled

    def _add(self, operator, operands, results, attributes):
        wanted = [True] * results if isinstance(results, int) else results
        names = [f"y{len(self._graph.node)}_{i}" if each else "" for i, each in enumerate(wanted)]
        domain, _, operator = operator.rpartition(".")
        inputs = [self._name_of(operand) for operand in operands]
        node = helper.make_node(operator, inputs, names, domain=domain, **attributes)
        self._graph.node.append(node)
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

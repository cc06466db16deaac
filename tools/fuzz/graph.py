"""A small ONNX graph under construction, with shapes that hold for every value of a dimension."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 21


@dataclass(frozen=True, eq=False)
class Range:
    """An extent that depends on the dimensions. Only a dimension itself has a name."""

    low: int
    high: int
    name: str = ""


Extent = int | Range
Shape = tuple[Extent, ...]

DIMENSIONS = (Range(1, 3, "few"), Range(0, 9, "some"), Range(2, 40, "many"))
# The rows of state that grows by one in each of three runs.
KEPT = Range(0, 3, "kept")


def least(extent: Extent) -> int:
    return extent if isinstance(extent, int) else extent.low


def most(extent: Extent) -> int:
    return extent if isinstance(extent, int) else extent.high


def between(low: int, high: int) -> Extent:
    return low if low == high else Range(low, high)


def product(extents: Sequence[Extent]) -> Extent:
    longer = [extent for extent in extents if extent != 1]
    if len(longer) == 1:
        return longer[0]
    return between(math.prod(map(least, extents)), math.prod(map(most, extents)))


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass
class Graph:
    """Every Value is float32. Names start with `prefix`, so that graphs can share a model."""

    prefix: str
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    # Outputs, and the inputs that `--state` may pair them with.
    state: dict[str, str] = field(default_factory=dict)
    may_multiply_nothing: bool = False
    names: int = 0

    def new_name(self) -> str:
        self.names += 1
        return f"{self.prefix}v{self.names}"

    def input(self, shape: Shape) -> Value:
        extents = [extent if isinstance(extent, int) else extent.name for extent in shape]
        info = helper.make_tensor_value_info(self.new_name(), onnx.TensorProto.FLOAT, extents)
        self.inputs.append(info)
        return Value(info.name, shape)

    def constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, self.new_name()))
        return self.constants[-1].name

    def integers(self, values: int | Iterable[int]) -> str:
        return self.constant(np.array(values if isinstance(values, int) else [*values], np.int64))

    def real(self, value: float) -> str:
        return self.constant(np.array(value, np.float32))

    def node(self, kind: str, *operands: Value | str, **attributes: Any) -> str:
        names = [each.name if isinstance(each, Value) else each for each in operands]
        self.nodes.append(helper.make_node(kind, names, [self.new_name()], **attributes))
        return str(self.nodes[-1].output[0])


def to_model(graphs: Sequence[Graph]) -> onnx.ModelProto:
    """One model of all the graphs, with only what their outputs need."""
    outputs = [name for graph in graphs for name in graph.outputs]
    needed, nodes = set(outputs), []
    for node in reversed([node for graph in graphs for node in graph.nodes]):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(names_read(node))
    proto = helper.make_graph(
        nodes[::-1],
        "random",
        [info for graph in graphs for info in graph.inputs if info.name in needed],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [tensor for graph in graphs for tensor in graph.constants if tensor.name in needed],
    )
    return helper.make_model(proto, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)


def dimensions_of(model: onnx.ModelProto) -> list[Range]:
    used = {n.dim_param for info in model.graph.input for n in info.type.tensor_type.shape.dim}
    return [each for each in (*DIMENSIONS, KEPT) if each.name in used]


def names_read(node: onnx.NodeProto) -> list[str]:
    inner = [each for attribute in node.attribute for each in attribute.g.node]
    return [*node.input, *(name for each in inner for name in names_read(each))]

"""Single operators as models, whose inputs and outputs have the type that is multiplied."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

Shapes = dict[str, tuple[int, ...]]
_Operator = TypeVar("_Operator", bound="Operator")

# ONNX's name and NumPy's type.
_TYPES: dict[str, tuple[str, Any]] = {
    "fp32": ("float", np.float32),
    "tf32": ("float", np.float32),
    "fp16": ("float16", np.float16),
    "bf16": ("bfloat16", ml_dtypes.bfloat16),
    "fp8": ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
    "int8": ("int8", np.int8),
}


def parse_model(graph: str, weights: dict[str, NDArray[Any]]) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]>\n{graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


@dataclass(frozen=True)
class Operator:
    precision: str

    def nodes(self) -> str:
        """ONNX text that computes `y`."""
        raise NotImplementedError

    def input_shapes(self) -> Shapes:
        raise NotImplementedError

    def weight_shapes(self) -> Shapes:
        """The results' axis comes first in each."""
        return {}

    @property
    def flags(self) -> list[str]:
        return ["--precision=tf32"] if self.precision == "tf32" else []

    @property
    def result_type(self) -> str:
        return _TYPES[self.precision][0]

    def inputs(self) -> dict[str, NDArray[Any]]:
        return {name: self._draw(name, shape, 1) for name, shape in self.input_shapes().items()}

    def weights(self) -> dict[str, NDArray[Any]]:
        shapes = self.weight_shapes().items()
        return {name: self._draw(name, each, math.prod(each[1:]) ** -0.5) for name, each in shapes}

    def write(self, path: Path) -> Path:
        kind = _TYPES[self.precision][0]
        ports = ", ".join(f"{kind}{list(v)} {k}" for k, v in self.input_shapes().items())
        graph = f"operator ({ports}) => ({self.result_type}[] y) {{ {self.nodes()} }}"
        onnx.save(parse_model(graph, self.weights()), path)
        return path

    def shrunk(self: _Operator) -> _Operator:
        """Small enough for a dry run."""
        most = {"batch": 2, "side": 8, "heads": 2, "key_heads": 1}
        sizes = {k: min(v, most.get(k, 64)) for k, v in vars(self).items() if type(v) is int}
        return dataclasses.replace(self, **sizes)  # type: ignore[arg-type]

    def to_fields(self) -> dict[str, Any]:
        return {"kind": type(self).__name__} | vars(self)

    @staticmethod
    def from_fields(fields: dict[str, Any]) -> "Operator":
        known: list[type[Operator]] = [*Operator.__subclasses__(), QuantizedGemm]
        kinds = {kind.__name__: kind for kind in known}
        return kinds[fields["kind"]](**{k: v for k, v in fields.items() if k != "kind"})

    def _draw(self, name: str, shape: tuple[int, ...], deviation: float) -> NDArray[Any]:
        values = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
        return (deviation * values).astype(_TYPES[self.precision][1])


@dataclass(frozen=True)
class Gemm(Operator):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"GEMM {self.m}x{self.n}x{self.k} {self.precision}"

    def nodes(self) -> str:
        return "y = Gemm <transB = 1> (x, w)"

    def input_shapes(self) -> Shapes:
        return {"x": (self.m, self.k)}

    def weight_shapes(self) -> Shapes:
        return {"w": (self.n, self.k)}


@dataclass(frozen=True)
class QuantizedGemm(Gemm):
    """From int8 to int32, or from fp8 to fp16."""

    @property
    def result_type(self) -> str:
        return "int32" if self.precision == "int8" else "float16"

    def nodes(self) -> str:
        if self.precision == "int8":
            return "columns = Transpose (w)  y = MatMulInteger (x, columns)"
        return """one = Constant <value_float = 1.0> ()  scale = Cast <to = 10> (one)
            a = DequantizeLinear (x, scale)  b = DequantizeLinear (w, scale)
            y = Gemm <transB = 1> (a, b)"""

    def _draw(self, name: str, shape: tuple[int, ...], deviation: float) -> NDArray[Any]:
        """Over many of the type's codes, whatever K is."""
        return super()._draw(name, shape, 16 if self.precision == "int8" else 1)


@dataclass(frozen=True)
class Convolution(Operator):
    """Images are channels-last, as they are inside a library and as cuDNN likes them."""

    batch: int
    side: int
    channels: int
    filters: int
    window: int
    stride: int = 1

    def __str__(self) -> str:
        image = f"{self.batch}x{self.side}x{self.side}x{self.channels}"
        window = f"{self.window}x{self.window}/{self.stride}"
        return f"convolution {window} of {image} to {self.filters} {self.precision}"

    def nodes(self) -> str:
        attributes = f"strides = {[self.stride] * 2}, pads = {[self.window // 2] * 4}"
        return f"""image = Transpose <perm = [0, 3, 1, 2]> (x)
            result = Conv <{attributes}> (image, w)
            y = Transpose <perm = [0, 2, 3, 1]> (result)"""

    def input_shapes(self) -> Shapes:
        return {"x": (self.batch, self.side, self.side, self.channels)}

    def weight_shapes(self) -> Shapes:
        return {"w": (self.filters, self.channels, self.window, self.window)}


@dataclass(frozen=True)
class Attention(Operator):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    width: int
    causal: bool = False

    def __str__(self) -> str:
        sizes = f"{self.batch}x{self.heads}/{self.key_heads}x{self.queries}x{self.keys}"
        return f"{'causal ' * self.causal}attention {sizes}x{self.width} {self.precision}"

    def nodes(self) -> str:
        return f"y = Attention <is_causal = {int(self.causal)}> (q, k, v)"

    def input_shapes(self) -> Shapes:
        keys = (self.batch, self.key_heads, self.keys, self.width)
        return {"q": (self.batch, self.heads, self.queries, self.width), "k": keys, "v": keys}


@dataclass(frozen=True)
class Softmax(Operator):
    rows: int
    columns: int

    def __str__(self) -> str:
        return f"softmax {self.rows}x{self.columns} {self.precision}"

    def nodes(self) -> str:
        return "y = Softmax (x)"

    def input_shapes(self) -> Shapes:
        return {"x": (self.rows, self.columns)}

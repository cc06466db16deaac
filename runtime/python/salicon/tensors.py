"""Descriptions of inputs and outputs, and their form in the C interface."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from salicon import _abi
from salicon.errors import Error, Status

# Keyed by ONNX's numbers.
_NUMPY_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_NARROW_TYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
# An array has a byte for each element of these, and a library takes them packed.
_SUB_BYTE_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2, 27: 6, 28: 6}


def _dtype(code: int) -> np.dtype[Any]:
    if code in _NUMPY_TYPES:
        return np.dtype(_NUMPY_TYPES[code])
    if code not in _NARROW_TYPES:
        raise Error(f"this package does not know element type {code}", Status.UNSUPPORTED)
    import ml_dtypes  # Only the models that have such a type need it installed.

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _NARROW_TYPES[code]))
    return dtype


@dataclass(frozen=True)
class Dimension:
    """An extent that each run may choose, within inclusive bounds."""

    name: str
    min: int
    max: int


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model. `type_code` is ONNX's number for `dtype`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | Dimension, ...]
    type_code: int
    shape_depends_on_data: bool = False
    rank_varies: bool = False


@dataclass(frozen=True)
class DeviceTensor:
    """Dense row-major elements in GPU memory, of the type that the model has for them."""

    pointer: int
    shape: Sequence[int]


@dataclass(frozen=True)
class Entry:
    """One function of a library: the model itself, a training step, or another `--entry`."""

    index: int
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


def read_entry(index: int, entry: _abi.EntryInfo) -> Entry:
    return Entry(
        index,
        [read_info(each) for each in entry.inputs[: entry.input_count]],
        [read_info(each) for each in entry.outputs[: entry.output_count]],
    )


def read_info(info: _abi.TensorInfo) -> TensorInfo:
    shape = tuple(
        extent.max
        if extent.name is None
        else Dimension(_abi.decode(extent.name), extent.min, extent.max)
        for extent in info.shape[: info.rank]
    )
    depends_on_data = bool(info.flags & _abi.SHAPE_DEPENDS_ON_DATA)
    rank_varies = bool(info.flags & _abi.RANK_VARIES)
    name = _abi.decode(info.name)
    return TensorInfo(name, _dtype(info.type), shape, info.type, depends_on_data, rank_varies)


def to_array(info: TensorInfo, value: ArrayLike) -> NDArray[Any]:
    """Python numbers take the input's type. An array must have it: converting would hide a bug."""
    try:
        array = np.asarray(value, dtype=None if hasattr(value, "dtype") else info.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"input '{info.name}' is not an array of {info.dtype}: {error}") from None
    if array.dtype != info.dtype:
        raise Error(f"input '{info.name}' has type {array.dtype}, and must have type {info.dtype}")
    return np.require(array, requirements=("C_CONTIGUOUS", "ALIGNED"))


def byte_count(info: TensorInfo, shape: Sequence[int]) -> int:
    bits = _SUB_BYTE_BITS.get(info.type_code, 8 * info.dtype.itemsize)
    return (math.prod(shape) * bits + 7) // 8


def is_packed(info: TensorInfo) -> bool:
    return info.type_code in _SUB_BYTE_BITS


def to_memory(info: TensorInfo, array: NDArray[Any]) -> NDArray[Any]:
    """An input's elements as a library reads them."""
    bits = _SUB_BYTE_BITS.get(info.type_code)
    if bits is None:
        return array
    codes = array.reshape(-1, 1).view(np.uint8)
    return np.packbits(
        np.unpackbits(codes, axis=1, count=bits, bitorder="little"), bitorder="little"
    )


def from_memory(info: TensorInfo, memory: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The output that a run left at the start of `memory`, without the room to spare."""
    bits = _SUB_BYTE_BITS.get(info.type_code)
    if bits is not None:
        stream = np.unpackbits(memory, count=math.prod(shape) * bits, bitorder="little")
        memory = np.packbits(stream.reshape(-1, bits), axis=1, bitorder="little").view(info.dtype)
    if memory.shape == shape:
        return memory
    return memory.reshape(-1)[: math.prod(shape)].reshape(shape).copy()

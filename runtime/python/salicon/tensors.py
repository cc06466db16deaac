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
_NARROW_TYPES = {16: "bfloat16"}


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


@dataclass(frozen=True)
class DeviceTensor:
    """Dense row-major elements in GPU memory, of the type that the model has for them."""

    pointer: int
    shape: Sequence[int]


def read_info(info: _abi.TensorInfo) -> TensorInfo:
    shape = tuple(
        extent.max
        if extent.name is None
        else Dimension(_abi.decode(extent.name), extent.min, extent.max)
        for extent in info.shape[: info.rank]
    )
    depends_on_data = bool(info.flags & _abi.SHAPE_DEPENDS_ON_DATA)
    return TensorInfo(_abi.decode(info.name), _dtype(info.type), shape, info.type, depends_on_data)


def to_array(info: TensorInfo, value: ArrayLike) -> NDArray[Any]:
    """Python numbers take the input's type. An array must have it: converting would hide a bug."""
    try:
        array = np.asarray(value, dtype=None if hasattr(value, "dtype") else info.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"input '{info.name}' is not an array of {info.dtype}: {error}") from None
    if array.dtype != info.dtype:
        raise Error(f"input '{info.name}' has type {array.dtype}, and must have type {info.dtype}")
    return np.require(array, requirements=("C_CONTIGUOUS", "ALIGNED"))


def trim(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """The result that a run left at the start of `array`, without the room that it did not need."""
    if array.shape == shape:
        return array
    return array.reshape(-1)[: math.prod(shape)].reshape(shape).copy()


def describe(
    info: TensorInfo, shape: Sequence[int], pointer: int = 0, location: int = _abi.HOST
) -> _abi.Tensor:
    capacity = math.prod(shape) * info.dtype.itemsize
    # The library refuses a rank that is too high before it reads any extent.
    extents = tuple(shape)[: _abi.MAX_RANK]
    return _abi.Tensor(pointer, capacity, info.type_code, location, len(shape), extents)

"""Hands a caller's tensors to a library: in place wherever that can be done."""

import ctypes
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from salicon import _abi
from salicon._dlpack import Borrowed, borrow
from salicon.errors import Error, Status
from salicon.tensors import (
    DeviceTensor,
    TensorInfo,
    allocate,
    describe,
    from_memory,
    is_packed,
    to_array,
    to_memory,
)

_Value = TypeVar("_Value")
Tensors = ctypes.Array[_abi.Tensor]
Outputs = Sequence[Any] | Mapping[str, Any]
"""Tensors to write into, by position or by name."""


def c_array(tensors: Sequence[_abi.Tensor]) -> Tensors:
    return (_abi.Tensor * len(tensors))(*tensors)


def shapes_of(tensors: Tensors) -> list[tuple[int, ...]]:
    return [tuple(tensor.shape[: tensor.rank]) for tensor in tensors]


def match_inputs(
    infos: Sequence[TensorInfo], given: Mapping[str, _Value]
) -> list[tuple[TensorInfo, _Value]]:
    names = [info.name for info in infos]
    problems = [f"the model has no input '{name}'" for name in given if name not in names]
    problems += [f"input '{name}' is missing" for name in names if name not in given]
    if problems:
        raise Error(f"{'; '.join(problems)}\n  its inputs are: {', '.join(names) or 'none'}")
    return [(info, given[info.name]) for info in infos]


def match_outputs(infos: Sequence[TensorInfo], given: Outputs | None) -> list[Any]:
    """In the model's order, with None for each that is not given."""
    if given is None or isinstance(given, Mapping):
        for name in (given or {}).keys() - {info.name for info in infos}:
            raise Error(f"the model has no output '{name}'")
        return [(given or {}).get(info.name) for info in infos]
    if not isinstance(given, Sequence):
        given = [given]
    if len(given) != len(infos):
        raise Error(f"the model has {len(infos)} outputs, and was given {len(given)}")
    return list(given)


def stream_handle(stream: Any) -> int:
    """From a CUstream, or a stream of PyTorch, CuPy or cuda-python."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream or 0)))


class Arguments:
    """The tensors of one call. It keeps their memory alive."""

    def __init__(self, gpu: int, stream: int) -> None:
        self.gpu, self.stream = gpu, stream
        self._owners: list[object] = []

    def inputs(self, infos: Sequence[TensorInfo], given: Mapping[str, Any]) -> Tensors:
        return c_array([self.input(*pair) for pair in match_inputs(infos, given)])

    def outputs(self, infos: Sequence[TensorInfo], given: Outputs) -> Tensors:
        pairs = zip(infos, match_outputs(infos, given), strict=True)
        return c_array([self.output(*pair) for pair in pairs])

    def input(self, info: TensorInfo, value: Any) -> _abi.Tensor:
        if isinstance(value, DeviceTensor):
            return describe(info, value.shape, value.pointer, _abi.DEVICE)
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            # PyTorch lends no tensor that records gradients, and can make a dense copy of any.
            if hasattr(value, "detach") and hasattr(value, "contiguous"):
                value = value.detach().contiguous()
            # DLPack lends the elements without the sign that PyTorch has yet to apply.
            if _is_pytorchs(value):
                value = value.resolve_neg()
            lent = self._borrow("input", info, value)
            if lent.is_dense or lent.gpu is not None:
                return self._describe("input", info, lent)
            value = np.from_dlpack(value)
        array = to_array(info, value)
        memory = to_memory(info, array)
        self._owners.append(memory)
        return describe(info, array.shape, memory.ctypes.data)

    def output(self, info: TensorInfo, value: Any) -> _abi.Tensor:
        if isinstance(value, DeviceTensor):
            return describe(info, value.shape, value.pointer, _abi.DEVICE)
        if is_packed(info):
            raise Error(f"output '{info.name}' is packed, and cannot be written into an array")
        if isinstance(value, np.ndarray):
            _require_type("output", info, str(value.dtype))
            if not (value.flags.c_contiguous and value.flags.writeable):
                raise Error(f"output '{info.name}' needs an array that is dense and writable")
            self._owners.append(value)
            return describe(info, value.shape, value.ctypes.data)
        if not hasattr(value, "__dlpack__"):
            raise Error(f"output '{info.name}' needs an array or a tensor to be written into")
        lent = self._borrow("output", info, value)
        if not lent.is_writable:
            raise Error(f"output '{info.name}' is lent read-only or as a copy")
        tensor = self._describe("output", info, lent)
        if _is_pytorchs(value):
            if value.is_neg():
                raise Error(f"output '{info.name}' is a negated view\n  try: its resolve_neg()")
            # A backward pass that needs the old elements must fail, as after any write in place.
            sys.modules["torch"].autograd.graph.increment_version(value)
        return tensor

    def _borrow(self, role: str, info: TensorInfo, value: Any) -> Borrowed:
        try:
            lent = borrow(value, self.stream)
        except (BufferError, RuntimeError) as error:
            raise Error(f"{role} '{info.name}' cannot be used in place: {error}") from None
        _require_type(role, info, lent.dtype_name)
        self._owners.append(lent)
        return lent

    def _describe(self, role: str, info: TensorInfo, lent: Borrowed) -> _abi.Tensor:
        if not lent.is_dense:
            raise Error(f"{role} '{info.name}' is not dense\n  try: a contiguous copy")
        if lent.gpu not in (None, self.gpu):
            raise Error(f"{role} '{info.name}' is on GPU {lent.gpu}, and the model on {self.gpu}")
        location = _abi.HOST if lent.gpu is None else _abi.DEVICE
        return describe(info, lent.shape, lent.pointer, location)


def _is_pytorchs(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _require_type(role: str, info: TensorInfo, name: str) -> None:
    if name != str(info.dtype):
        raise Error(f"{role} '{info.name}' has type {name}, and must have type {info.dtype}")


class Destination:
    """Where one output of a run goes: the caller's tensor, or else a new array."""

    def __init__(
        self, arguments: Arguments, info: TensorInfo, shape: tuple[int, ...], given: Any
    ) -> None:
        self._info, self._shape, self._given = info, shape, given
        if given is None:
            self._memory = allocate(info, shape)
            self.tensor = describe(info, shape, self._memory.ctypes.data)
            return
        self.tensor = arguments.output(info, given)
        if (found := tuple(self.tensor.shape[: self.tensor.rank])) != shape:
            message = f"output '{info.name}' needs a tensor of shape {shape}, not {found}"
            raise Error(message, Status.INVALID_SHAPE)

    def result(self, shape: tuple[int, ...]) -> Any:
        """An extent that depends on data may have left some of the room unused."""
        if self._given is None:
            return from_memory(self._info, self._memory, shape)
        if shape == self._shape:
            return self._given
        if isinstance(self._given, DeviceTensor):
            return DeviceTensor(self._given.pointer, shape)
        return self._given.reshape(-1)[: math.prod(shape)].reshape(shape)

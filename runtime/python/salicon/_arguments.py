"""What a caller's values mean as a library's tensors: in place wherever that can be done."""

import math
import sys
from collections.abc import KeysView, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from salicon import _abi
from salicon._dlpack import Borrowed, borrow
from salicon.errors import Error, Status
from salicon.tensors import (
    DeviceTensor,
    TensorInfo,
    byte_count,
    from_memory,
    is_packed,
    to_array,
    to_memory,
)

_Value = TypeVar("_Value")
Outputs = Sequence[Any] | Mapping[str, Any]
"""Tensors to write into, by position or by name."""

# The extension reads these three by position.


class Port(NamedTuple):
    """An input or an output. `dtype` is None if no array holds it as the library does."""

    info: TensorInfo
    dtype: np.dtype[Any] | None
    type_code: int


class Signature(NamedTuple):
    """One entry of a loaded library. The first two fields are addresses."""

    interface: int
    context: int
    entry: int
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    adapter: "Adapter"


class Memory(NamedTuple):
    """Dense elements, which stay where they are for as long as `owner` lives."""

    owner: object
    pointer: int
    capacity: int
    location: int
    shape: tuple[int, ...]


def ports_of(infos: Sequence[TensorInfo]) -> tuple[Port, ...]:
    return tuple(
        Port(info, None if is_packed(info) else info.dtype, info.type_code) for info in infos
    )


def match_inputs(names: KeysView[str], given: Mapping[str, _Value]) -> list[_Value]:
    """In the model's order."""
    if given.keys() != names:
        problems = [f"the model has no input '{name}'" for name in given if name not in names]
        problems += [f"input '{name}' is missing" for name in names if name not in given]
        if problems:
            raise Error(f"{'; '.join(problems)}\n  its inputs are: {', '.join(names) or 'none'}")
    return [given[name] for name in names]


def match_outputs(ports: Sequence[Port], given: Outputs | None) -> list[Any]:
    """In the model's order, with None for each that is not given."""
    if given is None:
        return [None] * len(ports)
    if not isinstance(given, (list, Sequence)):  # A list is known much sooner by its own type.
        if isinstance(given, Mapping):
            names = [port.info.name for port in ports]
            for name in given.keys() - names:
                raise Error(f"the model has no output '{name}'")
            return [given.get(name) for name in names]
        given = [given]
    if len(given) != len(ports):
        raise Error(f"the model has {len(ports)} outputs, and was given {len(given)}")
    return list(given)


def stream_handle(stream: Any) -> int:
    """From a CUstream, or a stream of PyTorch, CuPy or cuda-python."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream or 0)))


class Adapter:
    """Serves the extension for all but dense NumPy arrays of the right type."""

    def __init__(self, gpu: int) -> None:
        self.gpu = gpu

    def input(self, info: TensorInfo, value: Any, stream: int) -> Memory:
        if isinstance(value, DeviceTensor):
            return _memory(info, None, value.pointer, value.shape, _abi.DEVICE)
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            # PyTorch lends no tensor that records gradients, and can make a dense copy of any.
            if hasattr(value, "detach") and hasattr(value, "contiguous"):
                value = value.detach().contiguous()
            # DLPack lends the elements without the sign that PyTorch has yet to apply.
            if _is_pytorchs(value):
                value = value.resolve_neg()
            lent = _borrow("input", info, value, stream)
            if lent.is_dense or lent.gpu is not None:
                return self._describe("input", info, lent)
            value = np.from_dlpack(value)
        array = to_array(info, value)
        memory = to_memory(info, array)
        return _memory(info, memory, memory.ctypes.data, array.shape)

    def output(self, info: TensorInfo, value: Any, stream: int) -> Memory:
        if isinstance(value, DeviceTensor):
            return _memory(info, None, value.pointer, value.shape, _abi.DEVICE)
        if is_packed(info):
            raise Error(f"output '{info.name}' is packed, and cannot be written into an array")
        if isinstance(value, np.ndarray):
            _require_type("output", info, str(value.dtype))
            if not (value.flags.c_contiguous and value.flags.writeable):
                raise Error(f"output '{info.name}' needs an array that is dense and writable")
            return _memory(info, value, value.ctypes.data, value.shape)
        if not hasattr(value, "__dlpack__"):
            raise Error(f"output '{info.name}' needs an array or a tensor to be written into")
        lent = _borrow("output", info, value, stream)
        if not lent.is_writable:
            raise Error(f"output '{info.name}' is lent read-only or as a copy")
        memory = self._describe("output", info, lent)
        if _is_pytorchs(value):
            if value.is_neg():
                raise Error(f"output '{info.name}' is a negated view\n  try: its resolve_neg()")
            # A backward pass that needs the old elements must fail, as after any write in place.
            sys.modules["torch"].autograd.graph.increment_version(value)
        return memory

    def allocate_packed(self, info: TensorInfo, shape: tuple[int, ...]) -> Memory:
        array = np.empty(byte_count(info, shape), np.uint8)
        return _memory(info, array, array.ctypes.data, shape)

    def result(self, info: TensorInfo, given: Any, owner: Any, shape: tuple[int, ...]) -> Any:
        """For an output that is packed, or that has left some of its room unused."""
        if given is None:
            return from_memory(info, owner, shape)
        if isinstance(given, DeviceTensor):
            return DeviceTensor(given.pointer, shape)
        return given.reshape(-1)[: math.prod(shape)].reshape(shape)

    def refuse_shape(self, info: TensorInfo, shape: object, found: object) -> NoReturn:
        message = f"output '{info.name}' needs a tensor of shape {shape}, not {found}"
        raise Error(message, Status.INVALID_SHAPE)

    def _describe(self, role: str, info: TensorInfo, lent: Borrowed) -> Memory:
        if not lent.is_dense:
            raise Error(f"{role} '{info.name}' is not dense\n  try: a contiguous copy")
        if lent.gpu not in (None, self.gpu):
            raise Error(f"{role} '{info.name}' is on GPU {lent.gpu}, and the model on {self.gpu}")
        location = _abi.HOST if lent.gpu is None else _abi.DEVICE
        return _memory(info, lent, lent.pointer, lent.shape, location)


def _memory(
    info: TensorInfo, owner: object, pointer: int, shape: Sequence[int], location: int = _abi.HOST
) -> Memory:
    return Memory(owner, int(pointer or 0), int(byte_count(info, shape)), location, tuple(shape))


def _borrow(role: str, info: TensorInfo, value: Any, stream: int) -> Borrowed:
    try:
        lent = borrow(value, stream)
    except (BufferError, RuntimeError) as error:
        raise Error(f"{role} '{info.name}' cannot be used in place: {error}") from None
    _require_type(role, info, lent.dtype_name)
    return lent


def _is_pytorchs(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _require_type(role: str, info: TensorInfo, name: str) -> None:
    if name != str(info.dtype):
        raise Error(f"{role} '{info.name}' has type {name}, and must have type {info.dtype}")

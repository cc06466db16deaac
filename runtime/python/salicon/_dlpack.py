"""Reads where a DLPack tensor's elements are, without copying or owning them."""

import contextlib
import ctypes
import sys
from dataclasses import dataclass
from typing import Any, cast

_HOST_DEVICES = {1, 3}  # kDLCPU, kDLCUDAHost
_CUDA_DEVICES = {2, 13}  # kDLCUDA, kDLCUDAManaged
_LEGACY_DEFAULT_STREAM = 1
_VERSION = (1, 0)
# DLPACK_FLAG_BITMASK_READ_ONLY and _IS_COPIED: a write is forbidden, or its owner would not see it.
_UNWRITABLE = 0b11
# NumPy's and ml_dtypes' names, by DLDataTypeCode. Those in braces take the number of bits.
_TYPES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    6: "bool",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


class DLTensor(ctypes.Structure):
    """Also the start of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("dl_tensor", DLTensor),
    )


_pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_has_name = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Borrowed:
    """Valid for as long as `capsule` lives, whose destructor gives the tensor back."""

    capsule: object
    pointer: int
    dtype_name: str
    shape: tuple[int, ...]
    is_dense: bool
    is_writable: bool
    gpu: int | None


def _is_dense(shape: list[int], strides: list[int]) -> bool:
    step = 1
    for extent, stride in reversed(list(zip(shape, strides, strict=True))):
        if extent > 1 and stride != step:
            return 0 in shape
        step *= extent
    return True


def _on_its_gpu(value: Any, ordinal: int) -> contextlib.AbstractContextManager[object]:
    """PyTorch lends only the tensors of its current GPU."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return cast("contextlib.AbstractContextManager[object]", torch.cuda.device(ordinal))
    return contextlib.nullcontext()


def _export(value: Any, **arguments: int) -> object:
    """The protocol has a consumer ask again, without a version, if the producer takes none."""
    try:
        return value.__dlpack__(max_version=_VERSION, **arguments)
    except TypeError:
        return value.__dlpack__(**arguments)


def _open(capsule: object) -> tuple[DLTensor, int]:
    """The tensor and its flags."""
    if not _has_name(capsule, b"dltensor_versioned"):
        return _pointer_of(capsule, b"dltensor").contents, 0
    pointer = _pointer_of(capsule, b"dltensor_versioned")
    managed = ctypes.cast(pointer, ctypes.POINTER(DLManagedTensorVersioned)).contents
    if managed.major != _VERSION[0]:
        raise BufferError(f"it is of DLPack {managed.major}, and only {_VERSION[0]} is known")
    return managed.dl_tensor, managed.flags


def borrow(value: Any, stream: int) -> Borrowed:
    """The producer orders its pending work before `stream`. Raises BufferError if it cannot."""
    kind, ordinal = value.__dlpack_device__()
    if kind not in _HOST_DEVICES | _CUDA_DEVICES:
        raise BufferError("it is neither on the host nor on a CUDA device")
    on_gpu = kind in _CUDA_DEVICES
    if on_gpu:
        with _on_its_gpu(value, ordinal):
            capsule = _export(value, stream=stream or _LEGACY_DEFAULT_STREAM)
    else:
        capsule = _export(value)
    tensor, flags = _open(capsule)
    shape = tensor.shape[: tensor.ndim]
    name = _TYPES.get(tensor.code, "unknown") if tensor.lanes == 1 else "unknown"
    return Borrowed(
        capsule,
        (tensor.data or 0) + tensor.byte_offset,
        name.format(tensor.bits),
        tuple(shape),
        not tensor.strides or _is_dense(shape, tensor.strides[: tensor.ndim]),
        not flags & _UNWRITABLE,
        ordinal if on_gpu else None,
    )

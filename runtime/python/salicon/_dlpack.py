"""Reads where a DLPack tensor's elements are, without copying or owning them."""

import contextlib
import ctypes
import sys
from dataclasses import dataclass
from typing import Any, cast

_HOST_DEVICES = {1, 3}  # kDLCPU, kDLCUDAHost
_CUDA_DEVICES = {2, 13}  # kDLCUDA, kDLCUDAManaged
_LEGACY_DEFAULT_STREAM = 1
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


_pointer_of = ctypes.PYFUNCTYPE(ctypes.POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Borrowed:
    """Valid for as long as `capsule` lives, whose destructor gives the tensor back."""

    capsule: object
    pointer: int
    dtype_name: str
    shape: tuple[int, ...]
    is_dense: bool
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


def borrow(value: Any, stream: int) -> Borrowed:
    """The producer orders its pending work before `stream`. Raises BufferError if it cannot."""
    kind, ordinal = value.__dlpack_device__()
    if kind not in _HOST_DEVICES | _CUDA_DEVICES:
        raise BufferError("it is neither on the host nor on a CUDA device")
    on_gpu = kind in _CUDA_DEVICES
    if on_gpu:
        with _on_its_gpu(value, ordinal):
            capsule = value.__dlpack__(stream=stream or _LEGACY_DEFAULT_STREAM)
    else:
        capsule = value.__dlpack__()
    tensor = _pointer_of(capsule, b"dltensor").contents
    shape = tensor.shape[: tensor.ndim]
    name = _TYPES.get(tensor.code, "unknown") if tensor.lanes == 1 else "unknown"
    return Borrowed(
        capsule,
        (tensor.data or 0) + tensor.byte_offset,
        name.format(tensor.bits),
        tuple(shape),
        not tensor.strides or _is_dense(shape, tensor.strides[: tensor.ndim]),
        ordinal if on_gpu else None,
    )

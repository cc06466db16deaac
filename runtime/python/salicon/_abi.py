"""runtime/salicon.h, in ctypes."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

VERSION = 1
MAX_RANK = 16
HOST = 0
DEVICE = 1
SHAPE_DEPENDS_ON_DATA = 1
RANK_VARIES = 2
LOAD_PARTIAL = 1


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("capacity", c_uint64),
        ("type", c_int32),
        ("location", c_int32),
        ("rank", c_int64),
        ("shape", c_int64 * MAX_RANK),
        ("reserved", c_uint64 * 4),
    )


class Options(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("device", c_int32),
        ("driver", c_char_p),
        ("threads", c_int32),
        ("flags", c_uint32),
        ("arena", c_void_p),
        ("arena_bytes", c_uint64),
        ("seed", c_uint64),
        ("weights_path", c_char_p),
    )


class Message(Structure):
    _fields_ = (("text", c_char * 512),)


class Extent(Structure):
    _fields_ = (("min", c_int64), ("max", c_int64), ("name", c_char_p))


class TensorInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(Extent)),
        ("max_bytes", c_uint64),
        ("flags", c_uint64),
        ("reserved", c_uint64 * 4),
    )


class EntryInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("inputs", POINTER(TensorInfo)),
        ("input_count", c_size_t),
        ("outputs", POINTER(TensorInfo)),
        ("output_count", c_size_t),
        ("reserved", c_uint64 * 4),
    )


class Info(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("target", c_char_p),
        ("arch", c_char_p),
        ("entries", POINTER(EntryInfo)),
        ("entry_count", c_size_t),
        ("weights_bytes", c_uint64),
        ("arena_bytes", c_uint64),
        ("staging_bytes", c_uint64),
        ("state_bytes", c_uint64),
        ("weights_file", c_char_p),
        ("variables", POINTER(TensorInfo)),
        ("variable_count", c_size_t),
        ("variables_bytes", c_uint64),
    )


_CREATE = (POINTER(Options), POINTER(c_void_p), POINTER(Message))
_CALL = (c_void_p, c_size_t, POINTER(Tensor), c_size_t, POINTER(Tensor), c_size_t)


class Interface(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("version", c_uint32),
        ("info", CFUNCTYPE(POINTER(Info))),
        ("supported", CFUNCTYPE(c_int32, POINTER(Options), POINTER(Message))),
        ("model_create", CFUNCTYPE(c_int32, *_CREATE)),
        ("context_create", CFUNCTYPE(c_int32, c_void_p, *_CREATE)),
        ("model_destroy", CFUNCTYPE(None, c_void_p)),
        ("context_destroy", CFUNCTYPE(None, c_void_p)),
        ("output_shapes", CFUNCTYPE(c_int32, *_CALL)),
        ("run", CFUNCTYPE(c_int32, *_CALL)),
        ("enqueue", CFUNCTYPE(c_int32, *_CALL, c_void_p)),
        ("wait", CFUNCTYPE(c_int32, c_void_p)),
        ("last_error", CFUNCTYPE(c_char_p, c_void_p)),
        ("reset", CFUNCTYPE(c_int32, c_void_p)),
        ("observe", CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)),
        ("choices", CFUNCTYPE(c_char_p, c_void_p)),
        ("set_learning_rate", CFUNCTYPE(c_int32, c_void_p, c_size_t, c_float)),
        ("read_variable", CFUNCTYPE(c_int32, c_void_p, c_char_p, c_void_p, c_uint64)),
        ("write_variable", CFUNCTYPE(c_int32, c_void_p, c_char_p, c_void_p, c_uint64)),
        ("save", CFUNCTYPE(c_int32, c_void_p, c_char_p)),
        ("load", CFUNCTYPE(c_int32, c_void_p, c_char_p, c_uint32)),
        ("truncate", CFUNCTYPE(c_int32, c_void_p, c_size_t, c_int64)),
        ("reset_slot", CFUNCTYPE(c_int32, c_void_p, c_size_t)),
        ("copy_slot", CFUNCTYPE(c_int32, c_void_p, c_size_t, c_size_t)),
        ("save_slot", CFUNCTYPE(c_int32, c_void_p, c_size_t, c_char_p)),
        ("load_slot", CFUNCTYPE(c_int32, c_void_p, c_size_t, c_char_p)),
        ("slot_length", CFUNCTYPE(c_int32, c_void_p, c_size_t, POINTER(c_int64))),
        ("model_info", CFUNCTYPE(POINTER(Info), c_void_p)),
        ("move_context", CFUNCTYPE(c_int32, c_void_p, c_void_p)),
        ("gradients", CFUNCTYPE(c_int32, c_void_p, c_size_t, POINTER(c_void_p), POINTER(c_uint64))),
    )


def decode(text: bytes) -> str:
    """Names come from a model's file, so they need not be UTF-8."""
    return text.decode(errors="backslashreplace")

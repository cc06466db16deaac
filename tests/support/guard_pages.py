"""Arrays that end where readable memory does, so that a CPU kernel that goes past one crashes."""

import ctypes
import mmap

import numpy as np

GUARD_BYTES = 16 * mmap.PAGESIZE


def guarded(array):
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + GUARD_BYTES), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + room)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(GUARD_BYTES), 0) == 0
    copy = memory[room - array.nbytes : room].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run_guarded(model, inputs):
    shapes = model.output_shapes({name: array.shape for name, array in inputs.items()})
    ports = zip(shapes, model.outputs, strict=True)
    out = [guarded(np.zeros(shape, port.dtype)) for shape, port in ports]
    return model.run({name: guarded(array) for name, array in inputs.items()}, out=out)

"""A loaded library, ready to run."""

import contextlib
import ctypes
import difflib
import os
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from salicon import _abi
from salicon._library import Library
from salicon.errors import Error, Status
from salicon.simulator import Simulator, has_driver
from salicon.tensors import (
    DeviceTensor,
    Entry,
    TensorInfo,
    allocate,
    describe,
    from_memory,
    read_entry,
    read_info,
    to_array,
    to_memory,
)

_Value = TypeVar("_Value")
_Tensors = ctypes.Array[_abi.Tensor]


def _c_array(tensors: Sequence[_abi.Tensor]) -> _Tensors:
    return (_abi.Tensor * len(tensors))(*tensors)


def _describe_host(
    infos: Sequence[TensorInfo], shapes: Sequence[Sequence[int]], memory: Sequence[NDArray[Any]]
) -> _Tensors:
    rows = zip(infos, shapes, memory, strict=True)
    return _c_array([describe(info, shape, array.ctypes.data) for info, shape, array in rows])


def _describe_device(infos: Sequence[TensorInfo], tensors: Sequence[DeviceTensor]) -> _Tensors:
    pairs = zip(infos, tensors, strict=True)
    return _c_array([describe(info, each.shape, each.pointer, _abi.DEVICE) for info, each in pairs])


def _shapes_of(tensors: _Tensors) -> list[tuple[int, ...]]:
    return [tuple(tensor.shape[: tensor.rank]) for tensor in tensors]


def _fixed_shape(info: TensorInfo) -> list[int]:
    return [extent if isinstance(extent, int) else extent.max for extent in info.shape]


def _match(entry: Entry, given: Mapping[str, _Value]) -> list[tuple[TensorInfo, _Value]]:
    names = [info.name for info in entry.inputs]
    problems = [f"the model has no input '{name}'" for name in given if name not in names]
    problems += [f"input '{name}' is missing" for name in names if name not in given]
    if problems:
        raise Error(f"{'; '.join(problems)}\n  its inputs are: {', '.join(names) or 'none'}")
    return [(info, given[info.name]) for info in entry.inputs]


def _release(library: Library, model: ctypes.c_void_p, context: ctypes.c_void_p) -> None:
    library.interface.context_destroy(context)
    library.interface.model_destroy(model)
    library.close()


class Model:
    """A library with its weights loaded and one context. Threads that share it take turns."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        threads: int | None = None,
        simulate: bool = False,
        device: int = 0,
        seed: int = 0,
        weights: str | os.PathLike[str] | None = None,
    ) -> None:
        if not 0 <= seed < 2**64:
            raise Error(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
        self.path = Path(path)
        library = Library(self.path)
        self._interface = library.interface
        self._model = ctypes.c_void_p()
        self._context = ctypes.c_void_p()
        self._lock = threading.Lock()
        self._enqueued = _c_array([])
        self._finalizer = weakref.finalize(self, _release, library, self._model, self._context)
        # At exit a daemon thread may still be inside the library.
        self._finalizer.atexit = False
        try:
            info = self._interface.info().contents
            self.name = _abi.decode(info.name)
            self.target = _abi.decode(info.target)
            self.arch = _abi.decode(info.arch)
            self.entries = {
                _abi.decode(entry.name): read_entry(index, entry)
                for index, entry in enumerate(info.entries[: info.entry_count])
            }
            self.inputs = self.entries["main"].inputs
            self.outputs = self.entries["main"].outputs
            can_train = info.size > _abi.Info.variables.offset
            variables = info.variables[: info.variable_count] if can_train else []
            self.variables = {_abi.decode(each.name): read_info(each) for each in variables}
            self._raw_names = {_abi.decode(each.name): each.name for each in variables}
            self.simulator = Simulator() if simulate and self.target == "cuda" else None
            path_bytes = None if weights is None else os.fsencode(weights)
            self._create(
                _abi.Options(
                    device=device, threads=threads or 0, seed=seed, weights_path=path_bytes
                )
            )
        except BaseException:
            self.close()
            raise

    def run(self, inputs: Mapping[str, ArrayLike], *, entry: str = "main") -> list[NDArray[Any]]:
        """Returns new arrays, in the order of the entry's `outputs`."""
        called = self._entry(entry)
        arrays = [to_array(info, value) for info, value in _match(called, inputs)]
        given = [to_memory(*pair) for pair in zip(called.inputs, arrays, strict=True)]
        sources = _describe_host(called.inputs, [array.shape for array in arrays], given)
        with self._exclusive():
            shapes = self._output_shapes(called, sources)
            room = [allocate(*pair) for pair in zip(called.outputs, shapes, strict=True)]
            results = _describe_host(called.outputs, shapes, room)
            self._call(self._interface.run, called, sources, results)
        rows = zip(called.outputs, room, _shapes_of(results), strict=True)
        return [from_memory(*row) for row in rows]

    def reset(self) -> None:
        """Puts the state and the random numbers back as they were when the model was loaded."""
        with self._exclusive():
            self._check(self._interface.reset(self._context))

    def output_shapes(
        self, shapes: Mapping[str, Sequence[int]], *, entry: str = "main"
    ) -> list[tuple[int, ...]]:
        """The outputs' shapes for inputs of these. One that depends on data is at its largest."""
        called = self._entry(entry)
        sources = _c_array([describe(info, shape) for info, shape in _match(called, shapes)])
        with self._exclusive():
            return self._output_shapes(called, sources)

    def enqueue(
        self,
        inputs: Mapping[str, DeviceTensor],
        outputs: Sequence[DeviceTensor],
        stream: int = 0,
        *,
        entry: str = "main",
    ) -> None:
        """Starts a run on a CUDA stream, in place on memory that stays valid until it ends."""
        called = self._entry(entry)
        if len(outputs) != len(called.outputs):
            count = len(called.outputs)
            raise Error(f"the model has {count} outputs, and was given {len(outputs)}")
        sources = _describe_device(called.inputs, [tensor for _, tensor in _match(called, inputs)])
        results = _describe_device(called.outputs, outputs)
        with self._exclusive():
            self._call(self._interface.enqueue, called, sources, results, stream)
            self._enqueued = results

    def wait(self) -> list[tuple[int, ...]]:
        """Waits for the enqueued runs, and returns the shapes of the last one's outputs."""
        with self._exclusive():
            self._check(self._interface.wait(self._context))
            return _shapes_of(self._enqueued)

    def choices(self) -> list[tuple[str, ...]]:
        """For each convolution that `--cudnn` offered: what runs it, its ONNX nodes and why."""
        if self._interface.size <= _abi.Interface.choices.offset:
            return []
        with self._exclusive():
            text = _abi.decode(self._interface.choices(self._context))
        return [tuple(line.split("\t")) for line in text.splitlines()]

    def set_learning_rate(self, rate: float, *, entry: str = "main") -> None:
        self._on_variables("set_learning_rate", self._entry(entry).index, rate)

    def read_variable(self, name: str) -> NDArray[Any]:
        """A copy of a trained weight, or of another of `variables`."""
        info = self._variable(name)
        array = np.empty(_fixed_shape(info), info.dtype)
        self._on_variables("read_variable", self._raw_names[name], array.ctypes.data, array.nbytes)
        return array

    def write_variable(self, name: str, value: ArrayLike) -> None:
        info = self._variable(name)
        array = np.asarray(value, info.dtype, order="C")
        if array.shape != info.shape:
            message = f"variable '{name}' has shape {info.shape}, not {array.shape}"
            raise Error(message, Status.INVALID_SHAPE)
        self._on_variables("write_variable", self._raw_names[name], array.ctypes.data, array.nbytes)

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes all the variables as a safetensors file, whole or not at all."""
        self._on_variables("save", os.fsencode(path))

    def load_checkpoint(self, path: str | os.PathLike[str], *, partial: bool = False) -> None:
        """With `partial`, the variables that the file lacks stay as they are."""
        self._on_variables("load", os.fsencode(path), _abi.LOAD_PARTIAL if partial else 0)

    def close(self) -> None:
        """Frees the model's memory and threads now, rather than when it is collected."""
        with self._lock:
            self._finalizer()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _create(self, options: _abi.Options) -> None:
        options.size = ctypes.sizeof(options)
        if self.simulator:
            options.driver = os.fsencode(self.simulator.path)
        elif self.target == "cuda" and not has_driver():
            raise self._error(Status.UNSUPPORTED, b"this library needs NVIDIA's driver")
        why = _abi.Message()
        status = self._interface.model_create(options, self._model, why)
        if status == Status.OK:
            status = self._interface.context_create(self._model, options, self._context, why)
        if status != Status.OK:
            raise self._error(status, why.text)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._lock:
            if not self._finalizer.alive:
                raise Error("the model is closed")
            yield

    def _entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise Error(f"the library has no entry '{name}'\n  it has: {', '.join(self.entries)}")
        return self.entries[name]

    def _variable(self, name: str) -> TensorInfo:
        if name not in self.variables:
            near = difflib.get_close_matches(name, self.variables, 1)
            hint = f"\n  try: '{near[0]}'" if near else ""
            raise Error(f"the model has no variable '{name}'{hint}")
        return self.variables[name]

    def _on_variables(self, function: str, *arguments: object) -> None:
        if not self.variables:
            raise Error("this library has no variables\n  try: compile it with --train")
        with self._exclusive():
            self._check(getattr(self._interface, function)(self._context, *arguments))

    def _output_shapes(self, entry: Entry, sources: _Tensors) -> list[tuple[int, ...]]:
        results = (_abi.Tensor * len(entry.outputs))()
        self._call(self._interface.output_shapes, entry, sources, results)
        return _shapes_of(results)

    def _call(
        self, function: Any, entry: Entry, sources: _Tensors, results: _Tensors, *rest: int
    ) -> None:
        tensors = (sources, len(sources), results, len(results))
        self._check(function(self._context, entry.index, *tensors, *rest))

    def _check(self, status: int) -> None:
        if status != Status.OK:
            raise self._error(status, self._interface.last_error(self._context))

    def _error(self, status: int, text: bytes) -> Error:
        message = _abi.decode(text)
        if status == Status.DEVICE_ERROR and self.simulator:
            message += f"\n  simulator: {self.simulator.last_error()}"
        elif status == Status.UNSUPPORTED and self.target == "cuda" and not self.simulator:
            message += "\n  try: simulate=True, which runs it on the CPU"
        return Error(message, Status(status))


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    simulate: bool = False,
    device: int = 0,
    seed: int = 0,
    weights: str | os.PathLike[str] | None = None,
) -> Model:
    """Loads a library that saliconc compiled, and allocates all the memory that it needs.

    `threads` is for a CPU library, and defaults to one for each usable processor. `device` is the
    GPU of a CUDA library, and `simulate` runs such a library on the simulator instead. `seed` is
    for random operators. `weights` is a file of external weights that is not beside the library.
    """
    return Model(
        path, threads=threads, simulate=simulate, device=device, seed=seed, weights=weights
    )

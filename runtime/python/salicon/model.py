"""A loaded library, ready to run."""

import contextlib
import ctypes
import difflib
import os
import re
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterator, KeysView, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from salicon import _abi
from salicon._arguments import (
    Adapter,
    Outputs,
    Signature,
    match_inputs,
    match_outputs,
    ports_of,
    stream_handle,
)
from salicon._call import Call, Failure
from salicon._library import Library
from salicon.checkpoints import Skipped, skipped_by
from salicon.errors import Error, Status
from salicon.simulator import Simulator, has_driver
from salicon.tensors import DeviceTensor, Entry, TensorInfo, read_entry, read_info


def _ordinal(device: object) -> int:
    """From 1, "cuda:1", or a device of PyTorch's."""
    found = re.fullmatch(r"cpu|cuda|(?:cuda:)?(-?\d+)", str(device))
    if not found:
        raise Error(f"the device is '{device}', and must be such as 0, 'cuda:0' or 'cpu'")
    return int(found[1] or 0)


def _unpickle(name: str, files: dict[str, bytes], options: dict[str, Any]) -> "Model":
    with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
        paths = {role: Path(folder, f"{role}-{name}") for role in files}
        for role, path in paths.items():
            path.write_bytes(files[role])
        model = Model(paths["library"], weights=paths.get("weights"), **options)
        if "checkpoint" in paths:
            model.load_checkpoint(paths["checkpoint"])
        return model


def _release(library: Library, model: ctypes.c_void_p, context: ctypes.c_void_p) -> None:
    library.interface.context_destroy(context)
    library.interface.model_destroy(model)
    library.close()


def _release_context(owner: "Model", context: ctypes.c_void_p) -> None:
    owner._interface.context_destroy(context)


class Model:
    """A library with its weights loaded and one context. Threads that share it take turns.

    A pickle holds the library itself, and what it has learnt, but not the context's state.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        threads: int | None = None,
        simulate: bool = False,
        device: object = 0,
        seed: int = 0,
        weights: str | os.PathLike[str] | None = None,
    ) -> None:
        if not 0 <= seed < 2**64:
            raise Error(f"the seed is {seed}, and must be from 0 to 2**64 - 1")
        self.path = Path(path)
        self._device = _ordinal(device)
        self._options = {
            "threads": threads,
            "simulate": simulate,
            "device": self._device,
            "seed": seed,
        }
        library = self._library = Library(self.path)
        self._interface = library.interface
        self._model = ctypes.c_void_p()
        self._context = ctypes.c_void_p()
        self._lock = threading.Lock()
        self._loading = threading.Lock()
        self._is_open = True
        self._signatures: dict[str, tuple[KeysView[str], Signature]] = {}
        self._in_use: list[Call] = []
        self._last_shapes: list[tuple[int, ...]] = []
        self._finalizer = weakref.finalize(self, _release, library, self._model, self._context)
        # At exit a daemon thread may still be inside the library.
        self._finalizer.atexit = False
        try:
            info = self._interface.info().contents
            self._describe(info)
            self.simulator = Simulator() if simulate and self.target == "cuda" else None
            self._create(self._c_options(weights))
            self._signatures = {name: self._signature(each) for name, each in self.entries.items()}
            if info.weights_file:
                beside = self.path.resolve().with_name(os.fsdecode(info.weights_file))
                library.hold("weights", Path(weights or beside))
        except BaseException:
            self.close()
            raise

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        entry: str = "main",
        out: Outputs | None = None,
        stream: object = None,
    ) -> list[Any]:
        """Returns the entry's outputs in order, when they are ready.

        Inputs are arrays or DLPack tensors, on the host or the GPU. Outputs are new arrays, except
        for the tensors that `out` gives by position or by name. `stream` is a CUDA stream.
        """
        names, signature = self._signatures.get(entry) or self._refuse_entry(entry)
        handle = 0 if stream is None else stream_handle(stream)
        call = Call(signature, match_inputs(names, inputs), handle)
        given = match_outputs(signature.outputs, out)
        # This is `_exclusive` spelled out, which would take longer than a small model's run.
        with self._lock:
            self._require_open()
            if self._in_use:
                self._finish()
            try:
                return call.run(given, stream is not None)
            except Failure as failure:
                raise self._error(*failure.args) from None

    def reset(self) -> None:
        """Puts the state and the random numbers back as they were when the model was loaded."""
        with self._exclusive():
            self._check(self._interface.reset(self._context))

    def load_weights(self, path: str | os.PathLike[str]) -> None:
        """Changes to a file of weights that `repack` wrote, between two runs.

        Other threads go on running while it is read. If it is refused, the old weights stay. The
        state stays too, but variables start anew, an optimiser's among them.
        """
        new = ctypes.c_void_p()
        why = _abi.Message()
        with self._loading:
            self._require("move_context")
            if status := self._interface.model_create(self._c_options(path), new, why):
                raise self._error(status, why.text)
            try:
                with self._exclusive():
                    self._finish()
                    self._check(self._interface.move_context(self._context, new))
                    self._model.value, new.value = new.value, self._model.value
                    self._library.hold("weights", Path(path))
            finally:
                self._interface.model_destroy(new)

    def truncate(self, length: int, slot: int = 0) -> None:
        """Rewinds state that only grows, such as a KV cache, to its first `length` positions."""
        self._on_slots("truncate", slot, length)

    def reset_slot(self, slot: int) -> None:
        """Empties one slot for a new sequence, and leaves the others as they are."""
        self._on_slots("reset_slot", slot)

    def copy_slot(self, source: int, destination: int) -> None:
        self._on_slots("copy_slot", source, destination)

    def save_slot(self, path: str | os.PathLike[str], slot: int = 0) -> None:
        """Writes a slot's state as a safetensors file, whole or not at all."""
        self._on_slots("save_slot", slot, os.fsencode(path))

    def load_slot(self, path: str | os.PathLike[str], slot: int = 0) -> None:
        """The file may be from any library of the same model and the same types of state."""
        self._on_slots("load_slot", slot, os.fsencode(path))

    def slot_length(self, slot: int = 0) -> int:
        """The positions that growing state has, such as the tokens in a KV cache."""
        length = ctypes.c_int64()
        self._on_slots("slot_length", slot, ctypes.byref(length))
        return length.value

    def output_shapes(
        self, shapes: Mapping[str, Sequence[int]], *, entry: str = "main"
    ) -> list[tuple[int, ...]]:
        """The outputs' shapes for inputs of these. One that depends on data is at its largest."""
        names, signature = self._signatures.get(entry) or self._refuse_entry(entry)
        call = Call(signature, [DeviceTensor(0, each) for each in match_inputs(names, shapes)], 0)
        with self._exclusive():
            return call.predict_shapes()

    def enqueue(
        self,
        inputs: Mapping[str, Any],
        outputs: Outputs,
        stream: object = 0,
        *,
        entry: str = "main",
    ) -> None:
        """Starts a run on a CUDA stream, in place on tensors that are held until `wait`."""
        call = self._bind(entry, inputs, outputs, stream_handle(stream))
        with self._exclusive():
            call.enqueue()
            self._in_use.append(call)

    def wait(self) -> list[tuple[int, ...]]:
        """Waits for the enqueued runs, and returns the shapes of the last one's outputs."""
        with self._exclusive():
            self._finish()
            return list(self._last_shapes)

    def choices(self) -> list[tuple[str, ...]]:
        """For each convolution that `--cudnn` offered: what runs it, its ONNX nodes and why."""
        if self._interface.size <= _abi.Interface.choices.offset:
            return []
        with self._exclusive():
            text = _abi.decode(self._interface.choices(self._context))
        return [tuple(line.split("\t")) for line in text.splitlines()]

    def set_learning_rate(self, rate: float, *, entry: str = "main") -> None:
        called = self.entries.get(entry) or self._refuse_entry(entry)
        self._on_variables("set_learning_rate", called.index, rate)

    @contextlib.contextmanager
    def gradients(self, *, entry: str = "main") -> Iterator[NDArray[np.float32] | DeviceTensor]:
        """The sums of `--split-step`, as one flat tensor of the model's own memory.

        It must not be used after the block, since `close` and `load_weights` may then free it.
        """
        called = self.entries.get(entry) or self._refuse_entry(entry)
        data, count = ctypes.c_void_p(), ctypes.c_uint64()
        with self._loading:
            self._require("gradients")
            self._on_variables("gradients", called.index, data, count)
            if self.target == "cuda":
                yield DeviceTensor(data.value or 0, (count.value,))
            else:
                floats = ctypes.cast(data, ctypes.POINTER(ctypes.c_float))
                yield np.ctypeslib.as_array(floats, (count.value,))

    def read_variable(self, name: str) -> NDArray[Any]:
        """A copy of a trained weight, or of another of `variables`."""
        info = self._variable(name)
        array = np.empty(cast("tuple[int, ...]", info.shape), info.dtype)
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

    def load_checkpoint(self, path: str | os.PathLike[str], *, partial: bool = False) -> Skipped:
        """With `partial`, the variables that the file lacks stay as they are.

        It returns what was skipped, and warns if that includes a weight.
        """
        self._on_variables("load", os.fsencode(path), _abi.LOAD_PARTIAL if partial else 0)
        skipped = skipped_by(path, self.variables)
        steps_own = (*(f"{entry}/" for entry in self.entries), "random_state")
        if weights := [name for name in skipped.missing_keys if not name.startswith(steps_own)]:
            warnings.warn(f"{path} lacks these weights: {', '.join(weights)}", stacklevel=2)
        return skipped

    def close(self) -> None:
        """Frees the model's memory and threads now, rather than when it is collected."""
        with self._loading, self._lock:
            self._is_open = False
            self._finalizer()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._exclusive():
            files = self._library.contents()
        if self.variables:
            with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
                self.save_checkpoint(Path(folder, "saved"))
                files["checkpoint"] = Path(folder, "saved").read_bytes()
        return _unpickle, (f"lib{self.name}.so", files, self._options)

    def _sibling(self) -> "Model":
        """Another context over the same weights. It keeps this model, and neither may be closed."""
        other = object.__new__(Model)
        vars(other).update(vars(self), _context=ctypes.c_void_p(), _in_use=[])
        other._lock = threading.Lock()
        weakref.finalize(other, _release_context, self, other._context).atexit = False
        options = _abi.Options(ctypes.sizeof(_abi.Options), threads=self._options["threads"] or 0)
        why = _abi.Message()
        if status := self._interface.context_create(self._model, options, other._context, why):
            raise self._error(status, why.text)
        other._signatures = {name: other._signature(each) for name, each in self.entries.items()}
        return other

    def _describe(self, info: _abi.Info) -> None:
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
        self._keeps_state = bool(self.variables or info.state_bytes)
        self._raw_names = {_abi.decode(each.name): each.name for each in variables}

    def _signature(self, entry: Entry) -> tuple[KeysView[str], Signature]:
        """With the names of its inputs."""
        addresses = ctypes.addressof(self._interface), self._context.value or 0
        ports = ports_of(entry.inputs), ports_of(entry.outputs)
        names = dict.fromkeys(info.name for info in entry.inputs).keys()
        return names, Signature(*addresses, entry.index, *ports, Adapter(self._device))

    def _bind(self, entry: str, inputs: Mapping[str, Any], outputs: Outputs, stream: int) -> Call:
        names, signature = self._signatures.get(entry) or self._refuse_entry(entry)
        call = Call(signature, match_inputs(names, inputs), stream)
        call.bind_outputs(match_outputs(signature.outputs, outputs))
        return call

    def _finish(self) -> None:
        status = self._interface.wait(self._context)
        if self._in_use:
            self._last_shapes = self._in_use[-1].shapes()
        self._in_use.clear()
        self._check(status)

    def _c_options(self, weights: str | os.PathLike[str] | None) -> _abi.Options:
        return _abi.Options(
            size=ctypes.sizeof(_abi.Options),
            device=self._device,
            driver=os.fsencode(self.simulator.path) if self.simulator else None,
            threads=self._options["threads"] or 0,
            seed=self._options["seed"],
            weights_path=None if weights is None else os.fsencode(weights),
        )

    def _create(self, options: _abi.Options) -> None:
        if self.target == "cuda" and not self.simulator and not has_driver():
            raise self._error(Status.UNSUPPORTED, b"this library needs NVIDIA's driver")
        why = _abi.Message()
        status = self._interface.model_create(options, self._model, why)
        if status == Status.OK:
            status = self._interface.context_create(self._model, options, self._context, why)
        if status != Status.OK:
            raise self._error(status, why.text)
        self.chosen_arch = self.arch
        if self._interface.size > _abi.Interface.model_info.offset:
            self.chosen_arch = _abi.decode(self._interface.model_info(self._model).contents.arch)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._lock:
            self._require_open()
            try:
                yield
            except Failure as failure:
                raise self._error(*failure.args) from None

    def _require_open(self) -> None:
        if not self._is_open:
            raise Error("the model is closed")

    def _require(self, function: str) -> None:
        self._require_open()
        if self._interface.size <= getattr(_abi.Interface, function).offset:
            raise Error(f"this library has no {function}: compile it again", Status.UNSUPPORTED)

    def _refuse_entry(self, name: str) -> NoReturn:
        raise Error(f"the library has no entry '{name}'\n  it has: {', '.join(self.entries)}")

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

    def _on_slots(self, function: str, *arguments: object) -> None:
        # ctypes would wrap a number round.
        for each in arguments:
            if isinstance(each, int | np.integer) and not 0 <= each < 1 << 63:
                raise Error(f"{function} cannot take {each}", Status.INVALID_ARGUMENT)
        with self._exclusive():
            self._require(function)
            self._check(getattr(self._interface, function)(self._context, *arguments))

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
    device: object = 0,
    seed: int = 0,
    weights: str | os.PathLike[str] | None = None,
) -> Model:
    """Loads a library that saliconc compiled, and allocates all the memory that it needs.

    `threads` is for a CPU library, and defaults to one for each usable processor. `device` is the
    GPU of a CUDA library, as 1 or "cuda:1", and `simulate` runs such a library on the simulator
    instead. `seed` is for random operators. `weights` is a file of external weights that is not
    beside the library.
    """
    return Model(
        path, threads=threads, simulate=simulate, device=device, seed=seed, weights=weights
    )

"""A stand-in for onnxruntime's InferenceSession."""

import contextlib
import functools
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from salicon._seeds import seed_after
from salicon._session_options import added_initializers
from salicon._snapshot import (
    Snapshot,
    outline_of,
    restore_options,
    snapshot_model,
    snapshot_options,
)
from salicon.compiler import compile
from salicon.errors import Error, Status
from salicon.model import Model
from salicon.options import Options, StrPath
from salicon.simulator import has_driver

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_TINY_MODEL = b"""<ir_version: 10, opset_import: ["" : 21]>
g (float x) => (float y) { y = Neg (x) }"""
_Provider = str | tuple[str, Mapping[str, Any]]
_Bounds = dict[str, tuple[int, int]]
_Axes = dict[str, list[tuple[str, int]]]
"""Each input's extents, under names that they share with those that must equal them."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output as the file declares it. An open extent is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    custom_metadata_map: dict[str, str]


def _gpu_of(providers: Sequence[_Provider], settings: Sequence[Mapping[str, Any]]) -> int | None:
    """The GPU that is asked for before the CPU, if any."""
    for position, provider in enumerate(providers):
        name, own = (provider, {}) if isinstance(provider, str) else provider
        if name == _CPU:
            return None
        if name in (_CUDA, "TensorrtExecutionProvider"):
            return int((settings[position] if settings else own).get("device_id", 0))
    return None


class InferenceSession:
    """Compiles a model, and runs it through onnxruntime's calls.

    It also takes the options of `salicon.compile`. With `dims` or `shapes`, or for a model of fixed
    shapes, all compiling is done here. Otherwise the first run compiles for its own shapes, and a
    run beyond those compiles again for wider ones.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: Any = None,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        gpu = _gpu_of(providers or (), provider_options or ())
        options.setdefault("target", "cpu" if gpu is None else "auto")
        self._gpu = 0 if options["target"] == "cpu" else gpu or 0
        self._threads = getattr(sess_options, "intra_op_num_threads", 0) or None
        self._lock = threading.Lock()
        self._model: Model | None = None
        self._runs = 0
        # The shapes that `_model` takes, and the ranges that the runs so far have called for.
        self._bounds: _Bounds = {}
        self._ranges: _Bounds = {}
        self._ranged_library: Snapshot | None = None

        with contextlib.ExitStack() as files:
            if isinstance(path_or_bytes, bytes):
                source = files.enter_context(Snapshot(path_or_bytes).restored())
            else:
                source = Path(os.fspath(path_or_bytes)).absolute()
            outline = outline_of(source)
            if added := added_initializers(sess_options, outline["initializers"]):
                options["constants"] = {**added, **options.get("constants", {})}
            self._describe(outline, options)
            self._adapts = not (options.get("dims") or options.get("shapes")) and any(
                each.shape is None or not all(isinstance(size, int) for size in each.shape)
                for each in self._inputs
            )
            if self._adapts:
                self._source = snapshot_model(source, outline)
                self._options = snapshot_options(options)
            else:
                self._load(compile(source, _library_path(files), **options))

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        """What the library runs on, or will."""
        target = self._model.target if self._model else self._future_target
        return [_CPU] if target == "cpu" else [_CUDA, _CPU]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """All the outputs are computed, whichever are named."""
        with self._lock:
            if self._model and not self._adapts:
                return self._run_on(self._model, output_names, input_feed)
            axes = self._axes_of(input_feed)
            exact = {name: (size, size) for pairs in axes.values() for name, size in pairs}
            if self._model and self._bounds == exact:
                return self._run_on(self._model, output_names, input_feed)
            # Ranges may be refused where fixed sizes are not, when compiling or in the run. What
            # a new session would answer, this one must.
            if ranged := self._ranged_model(axes, exact):
                try:
                    return self._run_on(ranged, output_names, input_feed)
                except Error as error:
                    if error.status != Status.INVALID_SHAPE or self._bounds == exact:
                        raise
            with contextlib.ExitStack() as files:
                model = self._load(self._compile(axes, exact, files))
            self._bounds = exact
            return self._run_on(model, output_names, input_feed)

    def _describe(self, outline: Mapping[str, Any], options: Options) -> None:
        frozen = options.get("constants", {})
        self._inputs = [NodeArg(**each) for each in outline["inputs"] if each["name"] not in frozen]
        self._outputs = [NodeArg(**each) for each in outline["outputs"]]
        self._metadata = ModelMetadata(outline["producer"], outline["metadata"])

    @functools.cached_property
    def _future_target(self) -> str:
        """It takes a driver, a GPU and nvcc, so saliconc is asked by compiling."""
        if self._options["target"] == "cpu" or not has_driver():
            return "cpu"
        wanted = {key: self._options.get(key) for key in ("target", "arch", "nvcc")}
        with contextlib.ExitStack() as files:
            library = compile(_TINY_MODEL, _library_path(files), **restore_options(wanted, files))
            with Model(library, threads=1) as model:
                return model.target

    def _run_on(
        self, model: Model, output_names: Sequence[str] | None, feed: Mapping[str, Any]
    ) -> list[Any]:
        names = [each.name for each in model.outputs] if output_names else []
        for name in set(output_names).difference(names) if output_names else ():
            raise Error(f"the model has no output '{name}'\n  its outputs are: {', '.join(names)}")
        results = model.run(feed)
        self._runs += 1
        return [results[names.index(name)] for name in output_names] if output_names else results

    def _axes_of(self, feed: Mapping[str, Any]) -> _Axes:
        axes: _Axes = {}
        for each in self._inputs:
            if each.name not in feed:
                raise Error(f"input '{each.name}' is missing")
            shape = np.shape(feed[each.name])
            declared = each.shape if each.shape is not None else [None] * len(shape)
            if len(declared) != len(shape):
                raise Error(f"input '{each.name}' has shape {shape}, and must have {declared}")
            axes[each.name] = [
                (f"={size}", size)
                if isinstance(size, int)
                else (size or f"{each.name}_{axis}", shape[axis])
                for axis, size in enumerate(declared)
            ]
        return axes

    def _ranged_model(self, axes: _Axes, exact: _Bounds) -> Model | None:
        """The model for ranges that hold these shapes and those before, if that compiles."""
        wider = {name: _widened(self._ranges.get(name), size) for name, (size, _) in exact.items()}
        if wider != self._ranges:
            self._ranges, self._ranged_library = wider, None
            if wider != exact:
                with contextlib.suppress(Error), contextlib.ExitStack() as files:
                    library = self._compile(axes, wider, files)
                    weights = {each.name: each for each in library.parent.glob("*.weights")}
                    self._ranged_library = Snapshot(library, weights)
        if self._ranged_library is None:
            return None
        if self._bounds != wider:
            with self._ranged_library.restored() as library:
                self._load(library)
            self._bounds = wider
        return self._model

    def _compile(self, axes: _Axes, bounds: _Bounds, files: contextlib.ExitStack) -> Path:
        options = restore_options(self._options, files)
        options["shapes"] = {key: [bounds[name] for name, _ in on] for key, on in axes.items()}
        return compile(
            files.enter_context(self._source.restored()), _library_path(files), **options
        )

    def _load(self, library: Path) -> Model:
        """The new model goes on from the old one's random numbers and trained weights."""
        # With no driver, "auto" has chosen the CPU.
        device = self._gpu if self._gpu and has_driver() else 0
        model = Model(library, threads=self._threads, device=device, seed=seed_after(self._runs))
        if self._model and self._model.variables:
            self._model.save_checkpoint(library.with_name("checkpoint"))
            model.load_checkpoint(library.with_name("checkpoint"))
        self._model = model
        return model


def _library_path(files: contextlib.ExitStack) -> Path:
    return Path(files.enter_context(tempfile.TemporaryDirectory(prefix="salicon-")), "libmodel.so")


def _widened(bounds: tuple[int, int] | None, size: int) -> tuple[int, int]:
    """Once an extent is seen to vary, its range runs from 1 to a power of two."""
    if bounds is None:
        return size, size
    least, most = bounds
    if least <= size <= most:
        return bounds
    return min(least, size, 1), 1 << (max(most, size) - 1).bit_length()

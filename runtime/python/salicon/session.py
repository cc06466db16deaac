"""A stand-in for onnxruntime's InferenceSession."""

import json
import os
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from salicon._command import run_saliconc
from salicon.compiler import Bounds, Options, StrPath, compile
from salicon.errors import Error
from salicon.model import Model
from salicon.simulator import has_driver

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_Provider = str | tuple[str, Mapping[str, Any]]
_Shapes = dict[str, list[Bounds]]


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
        self._folder = tempfile.TemporaryDirectory(prefix="salicon-")
        if isinstance(path_or_bytes, bytes):
            self._source = Path(self._folder.name, "model.onnx")
            self._source.write_bytes(path_or_bytes)
        else:
            self._source = Path(os.fspath(path_or_bytes)).absolute()
        outline = json.loads(run_saliconc("inspect", self._source, "--json").stdout)
        frozen = options.get("constants", {})
        self._inputs = [NodeArg(**each) for each in outline["inputs"] if each["name"] not in frozen]
        self._outputs = [NodeArg(**each) for each in outline["outputs"]]
        self._metadata = ModelMetadata(outline["producer"], outline["metadata"])

        gpu = _gpu_of(providers or (), provider_options or ())
        options.setdefault("target", "cpu" if gpu is None else "auto")
        self._options, self._gpu = options, gpu or 0
        self._threads = getattr(sess_options, "intra_op_num_threads", 0) or None
        self._lock = threading.Lock()
        self._model: Model | None = None
        self._bounds: dict[str, tuple[int, int]] = {}
        self._adapts = not (options.get("dims") or options.get("shapes")) and any(
            each.shape is None or not all(isinstance(size, int) for size in each.shape)
            for each in self._inputs
        )
        if not self._adapts:
            self._model = self._compile(options)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        """What the library runs on. Until there is one, what was asked for."""
        target = self._model.target if self._model else self._options["target"]
        return [_CPU] if target == "cpu" else [_CUDA, _CPU]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """All the outputs are computed, whichever are named."""
        with self._lock:
            model = self._model_for(input_feed)
        names = [each.name for each in model.outputs]
        for name in set(output_names or ()) - set(names):
            raise Error(f"the model has no output '{name}'\n  its outputs are: {', '.join(names)}")
        results = model.run(input_feed)
        return [results[names.index(name)] for name in output_names] if output_names else results

    def _compile(self, options: Options) -> Model:
        library = compile(self._source, Path(self._folder.name, "libmodel.so"), **options)
        # With no driver, "auto" has chosen the CPU.
        device = self._gpu if options["target"] != "cpu" and has_driver() else 0
        return Model(library, threads=self._threads, device=device)

    def _model_for(self, feed: Mapping[str, Any]) -> Model:
        if self._model and not self._adapts:
            return self._model
        # Each extent, under a name that it shares with those that must equal it.
        axes: dict[str, list[tuple[str, int]]] = {}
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
        sizes = dict(pair for pairs in axes.values() for pair in pairs)
        wider = {name: _widened(self._bounds.get(name), size) for name, size in sizes.items()}
        if self._model and wider == self._bounds:
            return self._model

        def compile_for(bounds: dict[str, tuple[int, int]]) -> Model:
            shapes: _Shapes = {key: [bounds[name] for name, _ in on] for key, on in axes.items()}
            self._model = self._compile({**self._options, "shapes": shapes})
            self._bounds = bounds
            return self._model

        exact = {name: (size, size) for name, size in sizes.items()}
        try:
            return compile_for(wider)
        except Error:
            # Some models compile only when their sizes are fixed.
            if wider == exact:
                raise
            return compile_for(exact)


def _widened(bounds: tuple[int, int] | None, size: int) -> tuple[int, int]:
    """Once an extent is seen to vary, its range runs from 1 to a power of two."""
    if bounds is None:
        return size, size
    least, most = bounds
    if least <= size <= most:
        return bounds
    return min(least, size, 1), 1 << (max(most, size) - 1).bit_length()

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

from salicon._contexts import Contexts
from salicon._seeds import seed_after
from salicon._session_options import added_initializers
from salicon._snapshot import (
    Snapshot,
    outline_of,
    restore_options,
    snapshot_model,
    snapshot_options,
)
from salicon.compiler import compile, run_on_model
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
_OUTGROWN = Status.INVALID_SHAPE, Status.BOUND_EXCEEDED, Status.OUT_OF_MEMORY
"""A library for other bounds may take a run that ends so."""
_Refusals = dict[Path, Error]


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

    It also takes the options of `salicon.compile`. If those and the model bound every shape, it
    compiles here. Otherwise saliconc chooses the bounds from the runs, and keeps the libraries.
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
        # It is held for a whole compile, and by each run of a model that keeps state.
        self._lock = threading.Lock()
        # The newest first.
        self._loaded: list[Contexts] = []
        self._runs = 0
        # A new library would start without the state.
        self._adapts = not (options.get("state") or options.get("decoder"))

        with contextlib.ExitStack() as files:
            if isinstance(path_or_bytes, bytes):
                source = files.enter_context(Snapshot(path_or_bytes).restored())
            else:
                source = Path(os.fspath(path_or_bytes)).absolute()
            outline = outline_of(source)
            if added := added_initializers(sess_options, outline["initializers"]):
                options["constants"] = {**added, **options.get("constants", {})}
            self._describe(outline, options)
            if self._adapts:
                self._source = snapshot_model(source, outline)
                self._options = snapshot_options(options)
            strict = [] if self._adapts else ["--strict"]
            if library := run_on_model("specialize", source, options, *strict):
                self._load(Path(library))

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        """What the library runs on, or will."""
        target = self._loaded[0].model.target if self._loaded else self._future_target
        return [_CPU] if target == "cpu" else [_CUDA, _CPU]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """All the outputs are computed, whichever are named."""
        refusals: _Refusals = {}
        shared = [each for each in self._loaded if not each.model._keeps_state]
        if (results := self._try(shared, output_names, input_feed, refusals)) is not None:
            return results
        with self._lock:
            while (results := self._try(self._loaded, output_names, input_feed, refusals)) is None:
                self._adapt(input_feed, refusals)
            return results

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

    def _try(
        self,
        loaded: Sequence[Contexts],
        output_names: Sequence[str] | None,
        feed: Mapping[str, Any],
        refusals: _Refusals,
    ) -> list[Any] | None:
        """The results of the first of these that takes the run."""
        for contexts in loaded:
            if contexts.model.path in refusals:
                continue
            names = [each.name for each in contexts.model.outputs] if output_names else []
            for name in set(output_names).difference(names) if output_names else ():
                raise Error(
                    f"the model has no output '{name}'\n  its outputs are: {', '.join(names)}"
                )
            try:
                results = contexts.run(feed)
            except Error as error:
                if error.status not in _OUTGROWN or not self._adapts:
                    raise
                refusals[contexts.model.path] = error
                continue
            self._runs += 1
            return [results[names.index(it)] for it in output_names] if output_names else results
        return None

    def _adapt(self, feed: Mapping[str, Any], refusals: _Refusals) -> None:
        """Loads a library that has not refused the run yet."""
        inputs = self._inputs
        if self._loaded:
            # The option `outputs` may have cut some away.
            taken = {each.name for each in self._loaded[0].model.inputs}
            inputs = [each for each in inputs if each.name in taken]
        words = [f"--run={each.name}={_shape_in(feed, each)}" for each in inputs]
        for path, error in refusals.items():
            words += [f"--refused={path}", f"--reason={error}"]
        with contextlib.ExitStack() as files:
            source = files.enter_context(self._source.restored())
            options = restore_options(self._options, files)
            library = run_on_model("specialize", source, options, *words)
        if not library or Path(library) in refusals:
            raise next(reversed(refusals.values()), Error("no library takes these inputs"))
        try:
            self._load(Path(library))
        except Error as error:
            if error.status not in _OUTGROWN:
                raise
            refusals[Path(library)] = error

    def _load(self, library: Path) -> None:
        """The new model goes on from the old one's random numbers and trained weights."""
        # With no driver, "auto" has chosen the CPU.
        device = self._gpu if self._gpu and has_driver() else 0
        model = Model(library, threads=self._threads, device=device, seed=seed_after(self._runs))
        if self._loaded and model.variables:
            with tempfile.TemporaryDirectory(prefix="salicon-") as folder:
                self._loaded[0].model.save_checkpoint(Path(folder, "checkpoint"))
                model.load_checkpoint(Path(folder, "checkpoint"))
        # Ranges do not serve every shape, so the one before is kept too.
        kept = [
            each for each in self._loaded[:1] if not (model._keeps_state or each.model._keeps_state)
        ]
        self._loaded = [Contexts(model), *kept]


def _shape_in(feed: Mapping[str, Any], declared: NodeArg) -> str:
    if declared.name not in feed:
        raise Error(f"input '{declared.name}' is missing")
    shape = np.shape(feed[declared.name])
    if declared.shape is not None and len(declared.shape) != len(shape):
        message = f"input '{declared.name}' has shape {shape}, and must have {declared.shape}"
        raise Error(message, Status.INVALID_SHAPE)
    return "x".join(map(str, shape)) or "scalar"


def _library_path(files: contextlib.ExitStack) -> Path:
    return Path(files.enter_context(tempfile.TemporaryDirectory(prefix="salicon-")), "libmodel.so")

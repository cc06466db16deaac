"""A library as an engine, on tensors that stay on the GPU."""

import ctypes
import dataclasses
from collections.abc import Callable, Mapping
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import salicon
from bench.gpu_check.engines.driver import Driver
from bench.gpu_check.engines.timing import Engine
from bench.gpu_check.host import ROOT
from bench.gpu_check.session import run
from salicon import _abi

Arrays = Mapping[str, NDArray[Any]]
NO_GRAPH = 2
# What the report says of a kernel that bears on its time.
CONFIGURATION = ("tasks", "threads", "flops", "template", "config", "estimated_seconds")


def configurations(report: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By the kernels' names."""
    return {
        kernel["name"]: {key: kernel[key] for key in CONFIGURATION if key in kernel}
        for kernel in report["kernels"]
    }


def rewinder(model: salicon.Model, prompt: Arrays | None = None) -> Callable[[], None]:
    """A function that puts a fresh model back as it is now, and then runs the prompt."""
    checkpoint = model.path.with_suffix(".safetensors")
    if model.variables:
        model.save_checkpoint(checkpoint)

    def rewind() -> None:
        model.reset()
        if model.variables:
            model.load_checkpoint(checkpoint)
        if prompt:
            model.run(prompt)

    return rewind


class TimedModel(salicon.Model):
    def engine(self, driver: Driver, stream: int, inputs: Arrays, prompt: Arrays | None) -> Engine:
        """Its launches are calls of `enqueue` from C."""
        shapes = self.output_shapes({name: array.shape for name, array in inputs.items()})
        outputs = [
            driver.upload(np.full(shape, 0 if info.dtype.kind in "iu" else np.nan, info.dtype))
            for info, shape in zip(self.outputs, shapes, strict=True)
        ]
        uploaded = {name: driver.upload(array) for name, array in inputs.items()}
        call = self._bind("main", uploaded, outputs, stream)
        loop = self.path.with_name("repeat.so")
        source = Path(__file__).with_name("repeat.c")
        run("cc", "-O2", "-shared", "-fPIC", "-I", ROOT, source, "-o", loop)
        repeat = ctypes.CDLL(str(loop)).repeat

        def launch(runs: int) -> None:
            sources = c_void_p(call.address())
            results = c_void_p(call.address() + len(uploaded) * ctypes.sizeof(_abi.Tensor))
            tensors = sources, c_size_t(len(uploaded)), results, c_size_t(len(outputs))
            self._check(
                repeat(byref(self._interface), self._context, *tensors, c_void_p(stream), runs)
            )

        def result() -> NDArray[Any]:
            self.wait()
            return driver.download(outputs[0], self.outputs[0].dtype)

        return Engine(launch, result, rewinder(self, prompt))


class ModelWithoutGraph(TimedModel):
    def _create(self, options: _abi.Options) -> None:
        options.flags = NO_GRAPH
        super()._create(options)


def captured(engine: Engine, driver: Driver, stream: int, copies: int) -> Engine:
    """Several runs in one graph, for work that is shorter than a graph's launch."""
    replay = driver.capture(stream, lambda: engine.launch(copies))

    def launch(launches: int) -> None:
        for _ in range(launches):
            replay()

    return dataclasses.replace(engine, launch=launch, runs_in_a_launch=copies)

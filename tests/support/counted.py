"""Runs a model on the GPU simulator, for what its counters say of the kernels."""

import faulthandler
import sys
import weakref

import numpy as np
from onnx import numpy_helper

import salicon
from support.compiler import compile_model, to_proto
from support.machine import has_gpu
from support.reference import reference_outputs, relative_error

DEADLOCK_SECONDS = 60
# Each simulated model's twin, which lasts as long, so that their state goes through the same runs.
_ON_GPU = weakref.WeakKeyDictionary()


def with_weights(text, **shapes):
    """The model with seeded initializers, scaled so that a layer keeps its input's size."""
    model, random = to_proto(text), np.random.default_rng(0)
    for name, shape in shapes.items():
        terms = np.prod(shape[1:]) if len(shape) > 2 else shape[0]
        weights = random.normal(0, terms**-0.5, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    return model


def random_inputs(**shapes):
    random = np.random.default_rng(1)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


class Counts(dict):
    @property
    def tensor_core_share(self):
        return self["tensor_core_flops"] / (self["tensor_core_flops"] + self["scalar_flops"])

    @property
    def global_efficiency(self):
        return self["global_bytes_requested"] / self["global_bytes_moved"]

    @property
    def shared_excess(self):
        return self["shared_wavefronts"] / self["shared_wavefronts_ideal"]


def _load_on_gpu(library):
    try:
        return salicon.load(library) if has_gpu() else None
    except salicon.Error as error:
        if "try: compile it with --arch" in str(error):
            return None
        raise


def outputs_on_gpu(compiled, inputs):
    """None if this machine has no GPU, or one that the library is not for."""
    if compiled not in _ON_GPU:
        _ON_GPU[compiled] = _load_on_gpu(compiled.path)
    if not _ON_GPU[compiled]:
        return None
    # Only the end of its process stops a deadlocked kernel.
    faulthandler.dump_traceback_later(DEADLOCK_SECONDS, exit=True, file=sys.__stderr__)
    try:
        return _ON_GPU[compiled].run(inputs)
    finally:
        faulthandler.cancel_dump_traceback_later()


def run_counted(compiled, inputs, expected, limit, gpu_limit=None):
    """Asserts that each output is within `limit`, and returns the counters of that run.

    Where there is a GPU that the library is for, it must be right on that too, within `gpu_limit`
    if that is given.
    """
    if outputs := outputs_on_gpu(compiled, inputs):
        errors = [relative_error(*pair) for pair in zip(outputs, expected, strict=True)]
        assert max(errors) < (gpu_limit or limit), f"on the GPU: {errors}"
    compiled.simulator.reset_counters()
    errors = [relative_error(*pair) for pair in zip(compiled.run(inputs), expected, strict=True)]
    assert max(errors) < limit, errors
    return Counts(compiled.simulator.counters(), error=max(errors))


def check_counted(model, inputs, *flags, limit):
    """Compiles for CUDA, and does the same against onnxruntime."""
    with compile_model(model, "cuda", *flags, simulate=True) as compiled:
        return run_counted(compiled, inputs, reference_outputs(model, inputs), limit)

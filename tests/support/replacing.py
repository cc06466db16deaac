"""Gives a library with replaceable weights those of another model."""

import numpy as np
import onnx
from onnx import numpy_helper

import salicon
from support.compiler import compile_model, to_proto
from support.reference import reference_outputs, relative_error


def with_values(model, **values):
    """A copy with these initializers, in the types and the shapes that they have."""
    copy = onnx.ModelProto.FromString(to_proto(model).SerializeToString())
    for tensor in copy.graph.initializer:
        if tensor.name in values:
            old = numpy_helper.to_array(tensor)
            new = np.broadcast_to(np.asarray(values[tensor.name]).astype(old.dtype), old.shape)
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    return copy


def retrained(model, least=1, seed=0):
    """Changes each element of each initializer of at least so many floats, and keeps its sign."""
    random, values = np.random.default_rng(seed), {}
    for tensor in to_proto(model).graph.initializer:
        old = numpy_helper.to_array(tensor)
        if old.dtype.kind == "f" and old.size >= least:
            values[tensor.name] = old * random.uniform(0.8, 1.2, old.shape) + (old == 0) * 0.01
    return with_values(model, **values)


def compile_replaceable(model, target, *flags):
    return compile_model(model, target, "--weights=replaceable", *flags)


def repack_into(compiled, *sources):
    compiled.load_weights(
        salicon.repack(compiled.path, sources, compiled.path.with_name("new.weights"))
    )


def error_after_repack(compiled, model, inputs):
    repack_into(compiled, model)
    pairs = zip(compiled.run(inputs), reference_outputs(model, inputs), strict=True)
    return max(relative_error(*pair) for pair in pairs)

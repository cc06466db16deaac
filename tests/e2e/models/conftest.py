"""Exporting is the costly part of a model's test, so each export is made and checked once."""

import dataclasses
import functools

import pytest

from model_zoo import models
from support import CompiledModel, reference_outputs, relative_error


@pytest.fixture(scope="module", autouse=True)
def every_arena_is_near_its_lower_bound():
    """Holds each model that these tests compile to it."""
    compile_and_load = CompiledModel.__init__

    def checked(model, *arguments):
        compile_and_load(model, *arguments)
        assert model.report["arena_bytes"] <= 1.05 * model.report["arena_lower_bound_bytes"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CompiledModel, "__init__", checked)
        yield


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Exports a workload. What it then expects is onnxruntime's output, which matched PyTorch's."""

    @functools.cache
    def export(workload, exporter, batch):
        path = tmp_path_factory.mktemp("export") / "model.onnx"
        result = models.export(workload, path, batch=batch, exporter=exporter)
        assert path.with_suffix(".onnx.data").exists() == (exporter == "dynamo")
        (reference,) = reference_outputs(path, result.inputs)
        error = relative_error(reference, result.expected)
        print(f"the {exporter} export differs from PyTorch by {error:.1e}")
        assert error < workload.fp32_limit
        assert reference.std() > 1e-3, "an output that hardly varies would hide mistakes"
        return dataclasses.replace(result, expected=reference)

    return export

"""A pretrained ResNet-18 as onnxruntime's static quantiser writes it, in both of its formats."""

import pytest

from bench import quantised
from e2e.exports import cached
from model_zoo import models
from support import compile_model, reference_outputs, relative_error

pytestmark = pytest.mark.slow

WORKLOAD = models.WORKLOADS["resnet18"]


def quantised_resnet(folder, form):
    models.export(WORKLOAD, folder / "float.onnx")
    samples = ({"image": image[None]} for image in WORKLOAD.inputs(4)["image"].numpy())
    quantised.statically(folder / "float.onnx", folder / "model.onnx", samples, form)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantised_resnet_matches_onnxruntime(form, target):
    folder = cached(quantised_resnet, lambda folder: quantised_resnet(folder, form), form)
    inputs = {"image": WORKLOAD.inputs(1)["image"].numpy()}
    (theirs,), (exact,) = (
        reference_outputs(folder / name, inputs) for name in ("model.onnx", "float.onnx")
    )
    with compile_model(folder / "model.onnx", target) as model:
        (ours,) = model.run(inputs)
        assert model.report["weights_bytes"] < 1.05 * (folder / "model.onnx").stat().st_size
    error, loss = relative_error(ours, theirs), relative_error(theirs, exact)
    print(f"resnet18 {form} on {target}: error {error:.1e}, where quantising costs {loss:.1e}")
    assert error < loss
    assert relative_error(ours, exact) < 1.2 * loss

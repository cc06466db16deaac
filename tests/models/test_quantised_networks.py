"""A pretrained ResNet-18 as onnxruntime's static quantiser writes it, in both of its formats."""

import pytest

from bench import models
from support import compile_model, reference_outputs, relative_error
from support.exports import cached

pytestmark = pytest.mark.slow

WORKLOAD = models.WORKLOADS["resnet18"]


def quantised_resnet(folder, form):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        images = iter(WORKLOAD.inputs(4)["image"].numpy())

        def get_next(self):
            return next(({"image": image[None]} for image in self.images), None)

    models.export(WORKLOAD, folder / "exported.onnx")
    quantization.quant_pre_process(
        folder / "exported.onnx", folder / "float.onnx", False, False, True
    )
    (folder / "exported.onnx").unlink()
    quantization.quantize_static(
        folder / "float.onnx",
        folder / "model.onnx",
        Samples(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # Or onnxruntime's own products saturate on processors without VNNI.
    )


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

"""Stock architectures that the compiler was not tuned for, untrained and on small images."""

from functools import partial

import pytest
import timm
from torch import nn
from torchvision import models

from model_zoo.models import untrained
from support import compile_model, relative_error, require_nvcc

pytestmark = pytest.mark.slow


class Segmenter(nn.Module):
    """Dilated convolutions and bilinear resizing, with one output in place of a dict."""

    def __init__(self):
        super().__init__()
        self.network = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)

    def forward(self, image):
        return self.network(image)["out"]


googlenet = partial(models.googlenet, aux_logits=False, init_weights=False)

# Each one's constructor and exporter, and whether it is cheap enough to simulate too.
ARCHITECTURES = {
    "convnext_tiny": (models.convnext_tiny, "torchscript", False),
    "densenet121": (models.densenet121, "torchscript", False),
    "efficientnet_b0": (models.efficientnet_b0, "dynamo", False),
    "ghostnet": (partial(timm.create_model, "ghostnet_050"), "torchscript", False),
    "googlenet": (googlenet, "dynamo", False),
    "lraspp": (Segmenter, "torchscript", True),
    "mobilenet_v3_small": (models.mobilenet_v3_small, "dynamo", True),
    "regnet_y_400mf": (models.regnet_y_400mf, "torchscript", True),
    "resnext50": (models.resnext50_32x4d, "dynamo", False),
    "shufflenet_v2": (models.shufflenet_v2_x0_5, "torchscript", True),
    "squeezenet": (models.squeezenet1_1, "dynamo", True),
}
WORKLOADS = {name: untrained(entry[0], side=96) for name, entry in ARCHITECTURES.items()}
CHEAP = [name for name, (_, _, cheap) in ARCHITECTURES.items() if cheap]
CASES = [(name, "cpu", None) for name in ARCHITECTURES]
CASES += [(name, "cuda", arch) for name in CHEAP for arch in (None, "sm_90")]


@pytest.mark.parametrize(("name", "target_name", "simulated"), CASES)
def test_architecture_matches_onnxruntime(exported, name, target_name, simulated):
    if target_name == "cuda":
        require_nvcc()
    export = exported(WORKLOADS[name], ARCHITECTURES[name][1], 1)
    flags = [f"--arch={simulated}"] if simulated else []
    with compile_model(export.path, target_name, *flags, simulate=bool(simulated) or None) as model:
        (output,) = model.run(export.inputs)
    error = relative_error(output, export.expected)
    print(f"{name} on {target_name} in fp32: error {error:.1e}")
    assert error < WORKLOADS[name].fp32_limit

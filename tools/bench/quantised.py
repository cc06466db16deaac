"""Quantises a model with onnxruntime's tools, and gives models and samples to quantise.

Weights get 7 bits: with 8, onnxruntime's own matmuls saturate on processors without VNNI.
"""

import tempfile
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.engines import Inputs

PHOTOGRAPHS = ("coffee.png", "chelsea.png", "astronaut.png", "motorcycle_left.png", "rocket.jpg")


def crops_of_photographs(count: int) -> NDArray[np.float32]:
    """Seeded, of 224 x 224, and normalised as ImageNet's are."""
    import torch
    from PIL import Image
    from torchvision import transforms

    torch.manual_seed(0)
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    crop = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor(), normalise])
    folder = resources.files("skimage") / "data"
    images = [Image.open(str(folder / name)).convert("RGB") for name in PHOTOGRAPHS]
    return np.stack([crop(images[i % len(images)]).numpy() for i in range(count)])


def export_pretrained(name: str, path: Path) -> None:
    """A model of timm's, whose input is `image`."""
    import timm
    import torch

    network = timm.create_model(name, pretrained=True).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(network, example, path, input_names=["image"], dynamo=False)


def fold(source: Path, path: Path) -> None:
    """Folds constants and batch normalisations, which would each be quantised otherwise."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def statically(source: Path, path: Path, samples: Iterable[Inputs], form: str) -> None:
    """`form` is QDQ or QOperator."""
    from onnxruntime import quantization

    batches = iter(samples)

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Inputs | None:
            return next(batches, None)

    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        folded = Path(folder, "folded.onnx")
        fold(source, folded)
        quantization.quantize_static(
            folded,
            path,
            Samples(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
            # The quantiser fails on a dead channel whose scale is too small for its bias.
            extra_options={"MinimumRealRange": 1e-3},
        )


def dynamically(source: Path, path: Path) -> None:
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        folded = Path(folder, "folded.onnx")
        fold(source, folded)
        quantization.quantize_dynamic(folded, path, per_channel=True, reduce_range=True)

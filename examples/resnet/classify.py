"""Downloads a pretrained ResNet, compiles it, and names what is in a photograph."""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import timm
import torch
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_model_data_config

import salicon


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photograph", nargs="?", type=Path, help="default: scikit-image's cup of espresso"
    )
    parser.add_argument("--model", choices=["resnet18", "resnet50"], default="resnet18")
    parser.add_argument("--target", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--precision", choices=["model", "tf32", "fp16", "bf16"], default="model")
    parser.add_argument("--simulate", action="store_true", help="run CUDA code without a GPU")
    return parser.parse_args(arguments)


def export(network: torch.nn.Module, image: torch.Tensor, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network, (image,), path, input_names=["image"], output_names=["logits"], dynamo=False
        )


def classify(options: argparse.Namespace, folder: Path) -> torch.Tensor:
    """The probability of each ImageNet class."""
    path = options.photograph or Path(str(resources.files("skimage") / "data/coffee.png"))
    photograph = Image.open(path).convert("RGB")
    network = timm.create_model(f"{options.model}.a1_in1k", pretrained=True).eval()
    image = create_transform(**resolve_model_data_config(network))(photograph).unsqueeze(0)

    model_file, library = folder / "resnet.onnx", folder / "libresnet.so"
    export(network, image, model_file)
    salicon.compile(
        model_file, library, target=options.target, precision=options.precision, verbose=True
    )
    with salicon.load(library, simulate=options.simulate) as model:
        (logits,) = model.run({"image": image.numpy()})
    return torch.from_numpy(logits[0]).softmax(dim=0)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    try:
        with tempfile.TemporaryDirectory() as folder:
            probabilities = classify(options, Path(folder))
    except (OSError, salicon.Error) as error:
        sys.exit(f"error: {error}")
    classes = ImageNetInfo()
    for probability, index in zip(*probabilities.topk(3), strict=True):
        print(f"{probability:6.1%}  {classes.index_to_description(int(index))}")


if __name__ == "__main__":
    main()

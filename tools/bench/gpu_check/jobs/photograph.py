"""Pretrained ResNet-50 in fp16 must name a cup of espresso.

The weights are too large for the bundle, so as a program this writes them to a file of their own.
"""

import argparse
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

import salicon
from bench.gpu_check.session import Session, Skipped

ESPRESSO = 967


def _convert_weights(model: onnx.ModelProto, source: Any, destination: Any) -> None:
    for tensor in model.graph.initializer:
        if (array := numpy_helper.to_array(tensor)).dtype == source:
            tensor.CopyFrom(numpy_helper.from_array(array.astype(destination), tensor.name))


def write_weights(path: Path) -> None:
    """They travel as fp16, which halves the file."""
    import timm
    from PIL import Image

    from bench.gpu_check.workloads import networks

    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    photograph = Image.open(str(resources.files("skimage") / "data/coffee.png")).convert("RGB")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    image = transform(photograph).unsqueeze(0)
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        folded = networks.fold_batch_norms(network)
        model = onnx.load(networks.export(folded, {"image": image}, Path(folder, "model.onnx")))
    _convert_weights(model, np.float32, np.float16)
    with path.open("wb") as file:
        serialized = np.frombuffer(model.SerializeToString(), np.uint8)
        np.savez_compressed(file, format=1, model=serialized, image=image.numpy())


def check(session: Session, weights: Path | None) -> None:
    if not weights:
        raise Skipped("it needs --weights")
    stored = np.load(weights)
    model = onnx.load_from_string(stored["model"].tobytes())
    _convert_weights(model, np.float16, np.float32)
    onnx.save(model, session.folder / "model.onnx")
    built = session.compile(session.folder / "model.onnx", ["--precision=fp16", "--dim=batch=1"])
    with salicon.load(built.library) as library:
        (logits,) = library.run({"image": stored["image"]})
    named = int(logits.argmax())
    chance = 1 / np.exp(logits - logits.max()).sum()
    session.record(arch=built.report["arch"], imagenet_class=named, probability=float(chance))
    if named != ESPRESSO:
        raise AssertionError(f"it named class {named}, and espresso is {ESPRESSO}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the .npz file to write")
    write_weights(parser.parse_args().file)

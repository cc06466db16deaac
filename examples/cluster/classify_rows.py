"""Classifies scikit-learn's digits with Ray Data, on a cluster or on this machine.

A loaded model pickles with its library inside, so the workers need no shared folder and no
compiler. Ray reserves each worker its cores or its GPU, and replaces one that dies.
"""

import argparse
import pickle
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from sklearn.datasets import load_digits

import salicon

MODEL = Path(__file__).resolve().parents[1] / "digits/digits.onnx"
BATCH = 64

Batch = dict[str, NDArray[Any]]


class Classifier:
    def __init__(self, pickled: "ray.ObjectRef[bytes]") -> None:
        self.model: salicon.Model = pickle.loads(ray.get(pickled))

    def __call__(self, batch: Batch) -> Batch:
        (chances,) = self.model.run({"image": batch["image"]})
        return {"row": batch["row"], "digit": chances.argmax(axis=1)}


def load_model(target: str, threads: int) -> salicon.Model:
    """The default `arch` is this machine's. Name the oldest if the workers' machines differ."""
    with tempfile.TemporaryDirectory() as folder:
        library = salicon.compile(
            MODEL,
            Path(folder, "libdigits.so"),
            target="cuda" if target == "cuda" else "cpu",
            shapes={"image": [(1, BATCH), 1, 8, 8]},
        )
        return salicon.load(library, threads=threads)


def classify(
    images: NDArray[np.float32],
    model: salicon.Model,
    workers: int,
    threads: int,
    worker: type[Classifier] = Classifier,
) -> list[dict[str, Any]]:
    rows = [{"row": row, "image": image} for row, image in enumerate(images)]
    results = ray.data.from_items(rows, override_num_blocks=len(rows) // BATCH).map_batches(
        worker,
        # The object store sends the library to each machine once.
        fn_constructor_args=(ray.put(pickle.dumps(model)),),
        batch_size=BATCH,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=threads,
        # Ray shows a worker only its own GPU, which is then device 0.
        num_gpus=1 if model.target == "cuda" else 0,
    )
    return list(results.take_all())


def load_images() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    digits = load_digits()
    return (digits.images[:, None] / 16).astype(np.float32), digits.target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", default="local", help="default: a cluster on this machine")
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--workers", type=int, default=2, help="default: 2")
    parser.add_argument("--threads", type=int, default=1, help="each worker's cores (default: 1)")
    options = parser.parse_args()
    ray.init(options.address, include_dashboard=False)
    images, labels = load_images()
    model = load_model(options.target, options.threads)
    results = classify(images, model, options.workers, options.threads)
    right = sum(each["digit"] == labels[each["row"]] for each in results)
    print(f"{right} of {len(results)} right")


if __name__ == "__main__":
    main()

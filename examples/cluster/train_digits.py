"""Trains the digit classifier on several workers with Ray Train, on a cluster or on this machine.

Ray starts torch.distributed, keeps the checkpoints, and starts the workers again if one dies.
"""

import argparse
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import ray
from classify_rows import BATCH, MODEL, load_images
from ray import train
from ray.train.torch import TorchTrainer

import salicon
from salicon.distributed import DataParallel

STEPS_AN_EPOCH = 10


def load_step() -> salicon.Model:
    with tempfile.TemporaryDirectory() as folder:
        library = salicon.compile(
            MODEL,
            Path(folder, "libstep.so"),
            target="cpu",
            shapes={"image": [(1, BATCH), 1, 8, 8]},
            loss="cross-entropy",
            train="adamw",
            split_step=True,
        )
        return salicon.load(library, threads=1)


def work(config: dict[str, Any]) -> None:
    model: salicon.Model = pickle.loads(config["model"])
    rank = train.get_context().get_world_rank()
    if checkpoint := train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            model.load_checkpoint(Path(folder, "digits.safetensors"))
    workers = DataParallel(model)
    images, labels = load_images()
    # A batch follows from its step and its worker, so a resumed run sees what an unbroken one does.
    for step in range(int(model.read_variable("main/steps")), config["steps"]):
        config["before_step"](step)
        rows = np.random.default_rng([step, rank]).integers(len(images), size=BATCH)
        # Shifted by a pixel, which the model has not seen.
        loss = workers.step({"image": np.roll(images[rows], 1, axis=3), "target": labels[rows]})
        if (step + 1) % STEPS_AN_EPOCH == 0:
            with tempfile.TemporaryDirectory() as folder:
                model.save_checkpoint(Path(folder, "digits.safetensors"))
                saved = train.Checkpoint.from_directory(folder) if rank == 0 else None
                train.report({"loss": loss}, checkpoint=saved)


def fit(
    model: salicon.Model,
    workers: int,
    storage: Path,
    epochs: int = 5,
    before_step: Callable[[int], None] = lambda step: None,
) -> Any:
    config = {"model": pickle.dumps(model), "steps": epochs * STEPS_AN_EPOCH}
    return TorchTrainer(
        work,
        train_loop_config=config | {"before_step": before_step},
        scaling_config=train.ScalingConfig(num_workers=workers),
        run_config=train.RunConfig(
            storage_path=str(storage.absolute()), failure_config=train.FailureConfig(max_failures=3)
        ),
    ).fit()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("storage", type=Path, help="a folder that all the machines share")
    parser.add_argument("--address", default="local", help="default: a cluster on this machine")
    parser.add_argument("--workers", type=int, default=2, help="default: 2")
    options = parser.parse_args()
    ray.init(
        options.address,
        include_dashboard=False,
        runtime_env={"working_dir": str(Path(__file__).parent)},
    )
    result = fit(load_step(), options.workers, options.storage)
    print(f"loss {result.metrics['loss']:.3f}, saved in {result.checkpoint.path}")


if __name__ == "__main__":
    main()

"""Trains a generator and a discriminator against each other, until noise becomes a given Gaussian.

One ONNX file has both losses and the samples. One library has a step for each loss, and an entry
that only generates.
"""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

import salicon

BATCH, NOISE, STEPS = 256, 4, 3000
MEAN, DEVIATION = np.array([3.0, -2.0]), np.array([0.5, 1.5])


def perceptron(inputs: int, outputs: int) -> nn.Module:
    layers = nn.Linear(inputs, 32), nn.LeakyReLU(0.2), nn.Linear(32, 32), nn.LeakyReLU(0.2)
    return nn.Sequential(*layers, nn.Linear(32, outputs))


class Pair(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.generator = perceptron(NOISE, 2)
        self.discriminator = perceptron(2, 1)

    def forward(self, noise: Tensor, real: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        samples = self.generator(noise)
        on_samples, on_real = self.discriminator(samples), self.discriminator(real)
        misjudged = softplus(on_samples).mean() + softplus(-on_real).mean()
        return misjudged, softplus(-on_samples).mean(), samples


def build(folder: Path) -> Path:
    path, library = folder / "pair.onnx", folder / "libpair.so"
    torch.manual_seed(0)
    warnings.simplefilter("ignore")  # The exporter warns of its own deprecation.
    torch.onnx.export(
        Pair(),
        (torch.zeros(BATCH, NOISE), torch.zeros(BATCH, 2)),
        path,
        input_names=["noise", "real"],
        output_names=["misjudged", "caught", "samples"],
        dynamo=False,
        do_constant_folding=False,
    )
    adam = "--train=adam:beta1=0.5"
    judge = ["--output=misjudged", adam, "--trainable=discriminator.*"]
    forge = ["--entry=forge", "--output=caught", adam, "--trainable=generator.*"]
    sample = ["--entry=sample", "--output=samples"]
    subprocess.run(["saliconc", path, "-o", library, *judge, *forge, *sample], check=True)
    return library


def main() -> None:
    random = np.random.default_rng(0)

    def noise() -> dict[str, np.ndarray]:
        return {"noise": random.standard_normal((BATCH, NOISE), np.float32)}

    print(f"wanted   : mean {MEAN}, deviation {DEVIATION}")
    with tempfile.TemporaryDirectory() as folder, salicon.load(build(Path(folder))) as model:
        for step in range(STEPS + 1):
            if step % 500 == 0:
                samples = np.concatenate([model.run(noise(), entry="sample")[0] for _ in range(8)])
                mean, deviation = samples.mean(axis=0).round(2), samples.std(axis=0).round(2)
                print(f"step {step:4}: mean {mean}, deviation {deviation}")
            rate = 1e-3 * (1 - step / STEPS)
            model.set_learning_rate(rate)
            model.set_learning_rate(rate / 2, entry="forge")
            real = random.normal(MEAN, DEVIATION, (BATCH, 2)).astype(np.float32)
            model.run(noise() | {"real": real})
            model.run(noise(), entry="forge")


if __name__ == "__main__":
    main()

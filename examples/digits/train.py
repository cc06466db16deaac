"""Trains the digit classifier, and writes digits.onnx and sample.pgm beside this file.

The data is scikit-learn's copy of the test set of "Optical Recognition of Handwritten Digits"
(E. Alpaydin, July 1998), from the UCI Machine Learning Repository: 1,797 images of 8x8 pixels
in 0..16. https://archive.ics.uci.edu/ml/datasets/Optical+Recognition+of+Handwritten+Digits
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

FOLDER = Path(__file__).parent
SIDE = 8
FULL_INK = 16
HELD_OUT = 360
EPOCHS = 20
BATCH = 64


def make_network() -> nn.Module:
    """Ink in 0..1, [N, 1, 8, 8], to a score for each digit."""
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * (SIDE // 2) ** 2, 10),
    )


def train(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(network(images[batch]), labels[batch])
            loss.backward()
            optimiser.step()


def write_sample(path: Path, image: Tensor, label: int) -> None:
    pixels = (image * FULL_INK).round().int().view(SIDE, SIDE).tolist()
    rows = [" ".join(f"{pixel:2}" for pixel in row) for row in pixels]
    comment = f"# A handwritten {label} that training did not see. train.py gives its source."
    path.write_text("\n".join(["P2", comment, f"{SIDE} {SIDE}", str(FULL_INK), *rows, ""]))


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The order of sums, and so the weights, depend on the thread count.
    digits = load_digits()
    order = torch.randperm(len(digits.images))
    images = torch.tensor(digits.images, dtype=torch.float32)[order].unsqueeze(1) / FULL_INK
    labels = torch.tensor(digits.target)[order]

    network = make_network()
    train(network, images[HELD_OUT:], labels[HELD_OUT:])
    network.eval()
    right = int((network(images[:HELD_OUT]).argmax(dim=1) == labels[:HELD_OUT]).sum())
    print(f"held-out accuracy: {right / HELD_OUT:.1%} ({right} of {HELD_OUT})")

    write_sample(FOLDER / "sample.pgm", images[0], int(labels[0]))
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(dim=1)).eval(),
        (images[:1],),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=18,
        dynamo=False,
        do_constant_folding=False,  # Leaves the batch norms for the compiler to fold.
    )


if __name__ == "__main__":
    main()

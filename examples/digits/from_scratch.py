"""Writes what from_scratch.c needs: the untrained network, and the images with their labels.

python examples/digits/from_scratch.py FOLDER
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from train import FULL_INK, SIDE, make_network


def main(folder: Path) -> None:
    torch.manual_seed(0)
    warnings.simplefilter("ignore")  # The exporter warns of its own deprecation.
    torch.onnx.export(
        make_network().eval(),
        (torch.zeros(1, 1, SIDE, SIDE),),
        folder / "untrained.onnx",
        input_names=["image"],
        output_names=["scores"],
        dynamic_axes={"image": {0: "batch"}},
        opset_version=18,
        dynamo=False,
        do_constant_folding=False,  # Keeps the batch norms, which are to be trained.
    )
    digits = load_digits()
    rows = np.column_stack([digits.target, digits.data / FULL_INK])
    np.random.default_rng(0).permutation(rows).astype(np.float32).tofile(folder / "digits.bin")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

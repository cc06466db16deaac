"""Finds peaks between samples, with a custom operator. Its argument is cpu or cuda."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import salicon

here = Path(__file__).parent
with tempfile.TemporaryDirectory() as folder:
    library = salicon.compile(
        here / "peaks.onnx.txt",
        Path(folder, "libpeaks.so"),
        plugin=here / "soft_argmax.c",
        dims={"batch": (1, 64), "length": (1, 4096)},
        target="cuda" if "cuda" in sys.argv else "cpu",
    )
    model = salicon.load(library, simulate="--simulate" in sys.argv)

signal = np.exp(-(((np.arange(100) - np.array([[20.3], [71.6]])) / 4) ** 2), dtype=np.float32)
for position, peak in zip(*model.run({"signal": signal}), strict=True):
    print(f"sample {peak}, position {position:.1f}")

"""Writes what a user of a release may have kept, for test_releases.py to open in later ones.

    python tests/e2e/releases/store.py tests/e2e/releases/COMMIT

That release's saliconc must be on PATH, and its package on PYTHONPATH.
"""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import salicon

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
line (float[batch, 2] x) => (float[batch, 1] y) <float[2, 1] slopes = {2, 3}> {
    y = MatMul (x, slopes)
}"""
FLAGS = ["--arch", "x86-64-v2", "--dim", "batch=1..4"]
TRAINING = ["--loss", "mse", "--train", "sgd:lr=0.25,momentum=0.5", "--trainable", "slopes"]
BATCH = {"x": [[1, 0]], "target": [[0]]}


def compile_line(library, *flags):
    command = ["saliconc", "/dev/stdin", "-o", library, *FLAGS, *flags]
    subprocess.run(command, input=MODEL, text=True, check=True, capture_output=True)
    return library


def main(folder):
    compile_line(folder / "libline.so", "--weights", "external")
    with tempfile.TemporaryDirectory() as scratch:
        model = salicon.load(compile_line(Path(scratch, "libstep.so"), *TRAINING))
        model.run(BATCH)
        model.save_checkpoint(folder / "step.safetensors")
        (folder / "step.pickle").write_bytes(pickle.dumps(model))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

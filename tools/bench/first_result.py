"""Prints the milliseconds from opening a library or an ONNX file to its first result.

Arguments: the file, its pickled inputs, and the threads. Imports are not timed.
"""

import importlib
import pickle
import sys
import time
from pathlib import Path

from bench.engines import load_library, load_onnxruntime


def main(file: str, inputs_file: str, threads: str) -> None:
    is_library = file.endswith(".so")
    importlib.import_module("salicon" if is_library else "onnxruntime")
    inputs = pickle.loads(Path(inputs_file).read_bytes())
    start = time.perf_counter()
    run = (load_library if is_library else load_onnxruntime)(Path(file), inputs, int(threads))
    run()
    print(1e3 * (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])

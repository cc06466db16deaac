"""Loads a model into each engine that the CPU benchmarks compare."""

import importlib.util
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
SALICONC = ROOT / "build/bin/saliconc"

Inputs = dict[str, NDArray[Any]]
# Runs a model, and returns its first output.
Run = Callable[[], Any]


def compile_library(path: Path, library: Path, *flags: str) -> Path:
    command: list[str | Path] = [SALICONC, path, "-o", library, "--target=cpu", *flags]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        raise SystemExit(process.stderr)
    return library


def load_library(library: Path, inputs: Inputs, threads: int) -> Run:
    import salicon

    model = salicon.load(library, threads=threads)
    return lambda: model.run(inputs)[0]


def load_salicon(path: Path, inputs: Inputs, threads: int, *flags: str) -> Run:
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        library = compile_library(path, Path(folder, "libmodel.so"), *flags)
        return load_library(library, inputs, threads)


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def load_onnxruntime(path: Path, inputs: Inputs, threads: int) -> Run:
    session = onnxruntime_session(path, threads)
    return lambda: session.run(None, inputs)[0]


def load_openvino(path: Path, inputs: Inputs, threads: int) -> Run:
    import openvino

    # Left to itself, it computes in bf16 where the processor can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def installed_peers() -> dict[str, Callable[[Path, Inputs, int], Run]]:
    peers = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}
    return {name: load for name, load in peers.items() if importlib.util.find_spec(name)}

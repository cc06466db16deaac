"""Looks for races and stray accesses where blocks share work or runs share memory.

As a program, this is what compute-sanitizer watches: the runs that a job has left in its folder.
"""

import json
import pickle
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

import salicon
from bench.gpu_check.engines import ours
from bench.gpu_check.session import Session, Skipped, run
from bench.gpu_check.workloads import operators
from bench.measure import relative_error

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
REPEATS = 1000
LIMIT = 2e-2

DECODER = """
decoder (float[1, new, 128] x, float[1, 2, past, 64] past_k, float[1, 2, past, 64] past_v)
    => (float[] y, float[] present_k, float[] present_v) {
  q = MatMul (x, wq)
  k = MatMul (x, wk)
  v = MatMul (x, wv)
  mixed, present_k, present_v =
      Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (q, k, v, "", past_k, past_v)
  sum = Add (x, mixed)
  normal = LayerNormalization (sum, gain)
  y = MatMul (normal, wo)
}"""

ATTENDER = """g (float[2,3,tokens,64] x) => (float[2,3,tokens,64] y) {
  q = MatMul (x, wq)  k = MatMul (x, wk)  v = MatMul (x, wv)
  y = Attention <is_causal = 1> (q, k, v)
}"""
CLASSIFIER = """
classifier (float[8, 8, 16, 16] image) => (float[8, 10] logits) {
  first = Conv <pads = [1, 1, 1, 1]> (image, w1)
  normal = BatchNormalization (first, scale, shift, mean, variance)
  hidden = Relu (normal)
  pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (hidden)
  second = Conv <pads = [1, 1, 1, 1]> (pooled, w2)
  flat = Flatten (second)
  logits = Gemm <transB = 1> (flat, w3)
}"""


@dataclass(frozen=True)
class Workload:
    flags: list[str]
    runs: list[dict[str, NDArray[Any]]]
    must_split: bool = False
    # A pattern for the candidate to take, and a helper that its source must call.
    kernel: str | None = None
    helper: str | None = None


def _draw(*shape: int, deviation: float = 1) -> NDArray[Any]:
    return np.random.default_rng(shape).normal(0, deviation, shape).astype(np.float32)


def _split(operator: operators.Operator, path: Path) -> Workload:
    """It runs twice, since the second finds the arrival counters as the first left them."""
    operator.write(path)
    return Workload([], [operator.inputs()] * 2, must_split=True)


def _pinned(operator: operators.Operator, kernel: str, helper: str, path: Path) -> Workload:
    operator.write(path)
    return Workload([], [operator.inputs()] * 2, kernel=kernel, helper=helper)


def _decoding(path: Path) -> Workload:
    matrices = _draw(4, 128, 128, deviation=128**-0.5)
    weights = dict(zip(("wq", "wk", "wv", "wo"), matrices, strict=True)) | {"gain": _draw(128)}
    onnx.save(operators.parse_model(DECODER, weights), path)
    flags = ["--precision=fp16", "--dim=new=1..40", "--dim=past=0..512", "--tune-for=new=1"]
    runs = [{"x": _draw(1, 37, 128)}, *({"x": x} for x in _draw(3, 1, 1, 128))]
    return Workload([*flags, "--state=present_*=past_*"], runs)


def _training(path: Path) -> Workload:
    weights = {
        "w1": _draw(32, 8, 3, 3, deviation=0.1),
        "w2": _draw(16, 32, 3, 3, deviation=0.07),
        "w3": _draw(10, 1024, deviation=0.03),
    }
    statistics = 1 + _draw(4, 32, deviation=0.1)
    weights |= zip(("scale", "shift", "mean", "variance"), statistics, strict=True)
    onnx.save(operators.parse_model(CLASSIFIER, weights), path)
    flags = ["--precision=fp16", "--loss=cross-entropy", "--mode=train", "--clip-norm=1"]
    batch = {"image": _draw(8, 8, 16, 16), "target": np.arange(8)}
    return Workload([*flags, "--train=sgd:lr=0.01,momentum=0.9"], [batch] * 2)


def _attention_step(precision: str, path: Path) -> Workload:
    weights = {name: _draw(64, 64, deviation=1 / 8) for name in ("wq", "wk", "wv")}
    onnx.save(operators.parse_model(ATTENDER, weights), path)
    flags = [f"--precision={precision}", "--dim=tokens=1..200", "--loss=mse", "--trainable=w*"]
    batch = {"x": _draw(2, 3, 150, 64), "target": _draw(2, 3, 150, 64)}
    return Workload([*flags, "--train=adamw"], [batch] * 2)


WORKLOADS: dict[str, Callable[[Path], Workload]] = {
    "split-K": lambda path: _split(operators.Gemm("fp16", 64, 128, 4096), path),
    "split attention": lambda path: _split(operators.Attention("fp16", 1, 4, 2, 1, 2048, 64), path),
    "fp32 attention": lambda path: _split(operators.Attention("fp32", 1, 4, 2, 3, 2048, 64), path),
    "decoding": _decoding,
    "training step": _training,
    "attention's gradient": partial(_attention_step, "bf16"),
    "attention's fp32 gradient": partial(_attention_step, "model"),
    # More tiles than an H100 has multiprocessors, so that a block takes a second.
    "clusters": partial(
        _pinned,
        operators.Gemm("fp16", 128 * 135, 64, 136),
        "warpgroup_tiles.*cluster=2",
        "copyBox<2>",
    ),
    "stream-K": partial(
        _pinned, operators.Gemm("fp16", 200, 128, 4096), "warpgroup_stream", "arrive("
    ),
    "im2col": partial(
        _pinned, operators.Convolution("fp16", 2, 14, 64, 64, 3), "warpgroup_tiles", "copyPixels"
    ),
    "warpgroup attention": partial(
        _pinned,
        operators.Attention("fp16", 1, 4, 2, 600, 600, 64, causal=True),
        "warpgroup_attention",
        "copyBox",
    ),
}


def _pin(session: Session, path: Path, kernel: str) -> str:
    """The flag by which the model's one group takes its first candidate that matches."""
    file = session.folder / "tuning.json"
    run("saliconc", "tune", path, "-o", file, "--budget=0", "--target=cuda", *session.arch_flags)
    tuning = json.loads(file.read_text())
    (group,) = tuning["groups"]
    matches = [each["kernel"] for each in group["candidates"] if re.match(kernel, each["kernel"])]
    if not matches:
        raise AssertionError(f"no candidate is like {kernel}: the case needs another shape")
    group["kernel"] = matches[0]
    file.write_text(json.dumps(tuning))
    return f"--tuning={file}"


def _results(model: salicon.Model, runs: list[dict[str, NDArray[Any]]]) -> list[NDArray[Any]]:
    return [output for inputs in runs for output in model.run(inputs)]


def _repeat(model: salicon.Model, workload: Workload, repeats: int) -> list[NDArray[Any]]:
    rewind = ours.rewinder(model)
    first = None
    for repeat in range(repeats):
        rewind()
        results = _results(model, workload.runs)
        bits = [each.tobytes() for each in (*results, *map(model.read_variable, model.variables))]
        first = first or bits
        if bits != first:
            raise AssertionError(f"repeat {repeat} differs from the first")
    return results


def sanitize(tool: str, folder: Path) -> tuple[bool, str]:
    """Whether the tool found nothing, and its summary."""
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *_watched(folder)]
    process = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    print(process.stdout, process.stderr, file=sys.stderr)
    summary = re.findall(r"SUMMARY: (.*)", process.stdout) or ["no summary"]
    return process.returncode == 0 and summary[-1].startswith("0 "), summary[-1]


def _watched(folder: Path) -> list[str]:
    return [sys.executable, "-m", __name__, str(folder)]


def check(session: Session, name: str) -> None:
    path = session.folder / "model.onnx"
    workload = WORKLOADS[name](path)
    pins = [_pin(session, path, workload.kernel)] if workload.kernel else []
    built = session.compile(path, [*workload.flags, *pins, f"--emit-source={session.folder}"])
    _, kernels = next(session.folder.glob("*.cu")).read_text().split('extern "C"', 1)
    if workload.helper and workload.helper not in kernels:
        raise AssertionError(f"no kernel calls {workload.helper}: the case needs another shape")
    splits = [each["config"].get("splits", 1) for each in built.report["kernels"]]
    if workload.must_split and max(splits) == 1:
        raise AssertionError("no kernel is split on this GPU: the case needs another shape")

    repeats = 2 if session.dry_run else REPEATS
    with salicon.load(built.library) as model, session.first_run():
        _results(model, workload.runs)
    with salicon.load(built.library) as model:
        results = _repeat(model, workload, repeats)
    with salicon.load(session.compile(path, workload.flags, "cpu").library, threads=1) as model:
        error = max(map(relative_error, results, _results(model, workload.runs)))
    session.record(identical_runs=repeats, error=error)
    if error >= LIMIT:
        raise AssertionError(f"it differs from the CPU target by {error:.1e}")

    (session.folder / "runs.pickle").write_bytes(pickle.dumps((built.library, workload.runs)))
    if session.dry_run:  # The simulator's own hazards take the tools' place.
        subprocess.run(_watched(session.folder), check=True)
        return
    if not shutil.which("compute-sanitizer"):
        raise Skipped("compute-sanitizer is not on PATH")
    with ThreadPoolExecutor() as pool:
        verdicts = dict(zip(TOOLS, pool.map(sanitize, TOOLS, [session.folder] * 4), strict=True))
    session.record(tools={tool: summary for tool, (_, summary) in verdicts.items()})
    if failed := [tool for tool, (is_clean, _) in verdicts.items() if not is_clean]:
        raise AssertionError(f"not clean under {', '.join(failed)}")


if __name__ == "__main__":
    library, watched_runs = pickle.loads(Path(sys.argv[1], "runs.pickle").read_bytes())
    with salicon.load(library) as watched:
        _results(watched, watched_runs)

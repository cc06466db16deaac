"""Checks models on the CPU, then times each beside onnxruntime and OpenVINO, in turns."""

import argparse
import importlib.metadata
import importlib.util
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

import onnxruntime  # noqa: E402

import salicon  # noqa: E402
from bench.benchmark_set import BENCHMARK_SET, OTHERS, Inputs  # noqa: E402
from bench.measure import medians_in_turns, relative_error  # noqa: E402

BENCHMARKS = BENCHMARK_SET | OTHERS
RUNS_IN_A_BURST = 5
# An engine's idle threads spin for a while before they sleep, on cores that the next one needs.
PAUSE_SECONDS = 0.25
# In the mean, so that one model cannot carry the rest.
MOST_CREDIT = 2.0

# Runs a model, and returns its first output.
Run = Callable[[], Any]


def load_salicon(path: Path, inputs: Inputs, threads: int) -> Run:
    library = path.with_name("libmodel.so")
    command: list[str | Path] = [ROOT / "build/bin/saliconc", path, "-o", library, "--target=cpu"]
    subprocess.run(command, check=True)
    model = salicon.load(library, threads=threads)
    library.unlink()
    return lambda: model.run(inputs)[0]


def load_onnxruntime(path: Path, inputs: Inputs, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0]


def load_openvino(path: Path, inputs: Inputs, threads: int) -> Run:
    import openvino

    # Left to itself, it computes in bf16 where the processor can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


PEERS = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}


def burst(run: Run) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    run()  # Wakes its threads, and brings its weights back into the caches.
    times = []
    for _ in range(RUNS_IN_A_BURST):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def prepare(name: str, batch: int | None, exports: Path) -> tuple[Path, Inputs]:
    benchmark = BENCHMARKS[name]
    size = batch or benchmark.batch
    folder = exports / f"{name}-{size}"
    path, saved = folder / "model.onnx", folder / "inputs.pickle"
    if not saved.exists():
        folder.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(pickle.dumps(benchmark.write(path, size)))
    return path, pickle.loads(saved.read_bytes())


def compare(name: str, exports: Path, peers: list[str], options: argparse.Namespace) -> float:
    """Prints a row, and returns our speed over the faster peer's. Exits if the results differ."""
    path, inputs = prepare(name, options.batch, exports)
    runs = {"salicon": load_salicon(path, inputs, options.threads)}
    runs |= {peer: PEERS[peer](path, inputs, options.threads) for peer in peers}
    errors = {engine: relative_error(run(), runs[peers[0]]()) for engine, run in runs.items()}
    for engine, error in errors.items():
        if error >= BENCHMARKS[name].limit:
            sys.exit(f"error: on {name}, {engine} differs from {peers[0]} by {error:.1e}")
    bursts = {engine: partial(burst, run) for engine, run in runs.items()}
    ours, *theirs = medians_in_turns(bursts, options.rounds).values()
    times = " | ".join(f"{each:.2f}" for each in (ours, *theirs))
    print(f"| {name} | {errors['salicon']:.1e} | {times} | {min(theirs) / ours:.2f} |", flush=True)
    return min(theirs) / ours


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ", ".join(BENCHMARKS)
    parser.add_argument("models", nargs="*", default=[*BENCHMARK_SET], help=f"any of {known}")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--batch", type=int, help="default: 1, and 50 for sentence")
    parser.add_argument("--rounds", type=int, default=10, help="bursts an engine; default: 10")
    parser.add_argument("--exports", type=Path, help="a folder that keeps the ONNX files")
    options = parser.parse_args(arguments)
    if unknown := set(options.models) - set(BENCHMARKS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}; there are {known}")
    if min(options.threads, options.rounds, options.batch or 1) < 1:
        parser.error("--threads, --batch and --rounds must be at least 1")
    return options


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    peers = [peer for peer in PEERS if importlib.util.find_spec(peer)]
    versions = " and ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in peers)
    runs = options.rounds * RUNS_IN_A_BURST
    print(f"Medians of {runs} runs on {options.threads} threads, in ms, beside {versions}.\n")
    columns = ["Model", "Error", "Salicon", *peers, "Speed over the faster peer"]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        exports = options.exports or Path(folder)
        speeds = [compare(name, exports, peers, options) for name in options.models]
    mean = statistics.geometric_mean(min(speed, MOST_CREDIT) for speed in speeds)
    print(f"\nGeometric mean, counting no model above {MOST_CREDIT:g}: {mean:.2f}")


if __name__ == "__main__":
    main()

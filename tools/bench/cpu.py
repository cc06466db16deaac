"""Checks models on the CPU, then times each beside onnxruntime, in turns, at batch 1."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

import onnxruntime  # noqa: E402

import salicon  # noqa: E402
from bench import models  # noqa: E402
from bench.measure import medians_in_turns, relative_error  # noqa: E402

RUNS_IN_A_BURST = 5
# An engine's idle threads spin for a while before they sleep, on cores that the next one needs.
PAUSE_SECONDS = 0.25


def burst(run: Callable[[], object]) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    run()  # Wakes its threads, and brings its weights back into the caches.
    times = []
    for _ in range(RUNS_IN_A_BURST):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def compare(name: str, folder: Path, threads: int, rounds: int) -> str:
    """One row of the table. Exits if the results differ."""
    workload = models.WORKLOADS[name]
    export = models.export(workload, folder / "model.onnx")
    library = folder / "libmodel.so"
    compiler = ROOT / "build/bin/saliconc"
    subprocess.run([compiler, export.path, "-o", library, "--target", "cpu"], check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(export.path, options, ["CPUExecutionProvider"])

    with salicon.load(library, threads=threads) as model:
        ours, theirs = partial(model.run, export.inputs), partial(session.run, None, export.inputs)
        error = relative_error(ours()[0], theirs()[0])
        if error >= workload.fp32_limit:
            sys.exit(f"error: {name} differs from onnxruntime by {error:.1e}")
        bursts = {"ours": partial(burst, ours), "theirs": partial(burst, theirs)}
        our_time, their_time = medians_in_turns(bursts, rounds).values()
    speed = their_time / our_time
    return f"| {name} | {error:.1e} | {our_time:.2f} | {their_time:.2f} | {speed:.2f} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ", ".join(models.WORKLOADS)
    parser.add_argument("models", nargs="*", default=["resnet50"], help=f"any of {known}")
    parser.add_argument("--threads", type=int, default=2, help="default: 2")
    parser.add_argument("--rounds", type=int, default=20, help="bursts an engine; default: 20")
    options = parser.parse_args(arguments)
    if unknown := set(options.models) - set(models.WORKLOADS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}; there are {known}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    rows = []
    for name in options.models:
        with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
            rows.append(compare(name, Path(folder), options.threads, options.rounds))
    print(
        f"Medians of {options.rounds * RUNS_IN_A_BURST} runs at batch 1 on {options.threads} "
        f"threads, beside onnxruntime {onnxruntime.__version__}.\n\n"
        "| Model | Error | Salicon (ms) | onnxruntime (ms) | Relative speed |\n"
        "| --- | --- | --- | --- | --- |",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()

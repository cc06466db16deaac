"""Prints the peak memory of a process that runs each model, with Salicon and with onnxruntime."""

import json
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

from bench.command_line import CommandLine  # noqa: E402
from bench.engines import Inputs, compile_library, load_library, load_onnxruntime  # noqa: E402
from bench.measure import print_heading, print_row  # noqa: E402
from bench.resident import in_a_new_process, resident_bytes  # noqa: E402

RUNS = 3


@dataclass(frozen=True)
class Figures:
    """Bytes. The last three are resident in a process, Python and NumPy included."""

    total: int
    salicon: int
    onnxruntime: int
    onnxruntime_after: int


def memory_of(file: Path, inputs: Inputs, threads: int) -> tuple[int, int]:
    """Loads and runs the file. Returns this process's peak, and what it holds at the end."""
    run = (load_library if file.suffix == ".so" else load_onnxruntime)(file, inputs, threads)
    for _ in range(RUNS):
        run()
    return resident_bytes()


def measure(name: str, exports: Path, threads: int, batch: int | None = None) -> Figures:
    # The measured processes import this file, and must not get PyTorch with it.
    from bench.benchmark_set import prepare

    path, inputs = prepare(name, batch, exports)
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        report = Path(folder, "report.json")
        library = compile_library(path, Path(folder, "libmodel.so"), f"--report={report}")
        ours, _ = in_a_new_process(memory_of, library, inputs, threads)
        total = json.loads(report.read_text())["total_bytes"]
    return Figures(total, ours, *in_a_new_process(memory_of, path, inputs, threads))


def main() -> None:
    from bench.benchmark_set import BENCHMARK_SET, BENCHMARKS

    line = CommandLine(__doc__, "models", BENCHMARKS, default=BENCHMARK_SET)
    line.add_batch()
    line.add_exports()
    options = line.parse()
    print_heading(
        "Model", "`total_bytes`", "Salicon's peak", "onnxruntime's peak", "onnxruntime at the end"
    )
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        for name in options.models:
            figures = measure(name, options.exports or Path(folder), options.threads, options.batch)
            print_row(name, *(round(each / 2**20) for each in astuple(figures)))


if __name__ == "__main__":
    main()

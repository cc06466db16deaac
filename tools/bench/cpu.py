"""Checks models on the CPU, then times each beside onnxruntime and OpenVINO."""

import argparse
import importlib.metadata
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

from bench import chart  # noqa: E402
from bench.benchmark_set import BENCHMARK_SET, BENCHMARKS, prepare  # noqa: E402
from bench.command_line import CommandLine  # noqa: E402
from bench.engines import installed_peers, load_salicon  # noqa: E402
from bench.measure import (  # noqa: E402
    RUNS_IN_A_BURST,
    mean_speed,
    print_heading,
    print_row,
    relative_error,
    standard,
    time_interleaved,
)
from bench.peak import Peak  # noqa: E402


def speed_over_peers(times: dict[str, float]) -> float:
    ours, *theirs = times.values()
    return min(theirs) / ours


def compare(name: str, exports: Path, options: argparse.Namespace) -> dict[str, float]:
    """Prints a row, and returns each engine's time, ours first. Exits if the results differ."""
    path, inputs = prepare(name, options.batch, exports)
    runs = {"Salicon": load_salicon(path, inputs, options.threads)}
    runs |= {peer: load(path, inputs, options.threads) for peer, load in installed_peers().items()}
    expected = runs["onnxruntime"]()
    errors = {engine: relative_error(run(), expected) for engine, run in runs.items()}
    for engine, error in errors.items():
        if error >= BENCHMARKS[name].limit:
            sys.exit(f"error: on {name}, {engine} differs from onnxruntime by {error:.1e}")
    times = time_interleaved(runs, options.rounds)
    print_row(name, f"{errors['Salicon']:.1e}", *times.values(), speed_over_peers(times))
    return times


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    line = CommandLine(__doc__, "models", BENCHMARKS, default=BENCHMARK_SET)
    line.add_batch()
    line.add_rounds(10)
    line.add_exports()
    line.parser.add_argument(
        "--chart", type=Path, help="an .svg or .png file to draw the speeds in"
    )
    return line.parse(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    peers = list(installed_peers())
    versions = " and ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in peers)
    gigaflops = Peak(options.threads).best_gigaflops(options.rounds)
    setting = f"fp32 on {options.threads} threads, whose peak is {gigaflops:.0f} GFLOP/s"
    runs = options.rounds * RUNS_IN_A_BURST
    print(f"{setting}. Medians of {runs} runs, in ms, beside {versions}.\n")
    print_heading("Model", "Error", "Salicon", *peers, "Speed over the faster peer")
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        exports = options.exports or Path(folder)
        times = {name: compare(name, exports, options) for name in options.models}
    speeds = {name: speed_over_peers(row) for name, row in times.items()}
    if counted := standard(speeds):
        print(f"\nGeometric mean of {', '.join(counted)}: {mean_speed(speeds):.2f}")
    if options.chart:
        chart.draw(times, setting, options.chart)


if __name__ == "__main__":
    main()

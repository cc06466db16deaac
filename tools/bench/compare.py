"""Compares two builds of saliconc on the benchmark's models. A ratio below 1 is a gain.

CPU libraries are checked against each other and timed alternately. CUDA libraries are only built.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "runtime/python")]

from bench.benchmark_set import BENCHMARK_SET, BENCHMARKS, prepare  # noqa: E402
from bench.command_line import CommandLine, count  # noqa: E402
from bench.engines import SALICONC, load_library  # noqa: E402
from bench.measure import print_heading, print_row, relative_error, time_interleaved  # noqa: E402
from bench.process_cost import Cost, cost_of  # noqa: E402

TARGET_FLAGS = {"cpu": ["--target=cpu"], "cuda": ["--target=cuda", "--arch=sm_80"]}
SIDES = ("old", "new")
# Two compilers may round to a narrow type at different points.
NARROW_LIMIT = 1e-1

# Each measure's value with the old compiler and with the new one.
Pairs = dict[str, tuple[float, float]]


def compile_both(model: Path, target: str, folder: Path, options: argparse.Namespace) -> Pairs:
    """Leaves libold.so and libnew.so in the folder. A time is the least of the repeats."""
    flags = [*TARGET_FLAGS[target], f"--precision={options.precision}"]
    model.read_bytes()  # So that the first compiler does not pay for the disk.
    costs: dict[str, list[Cost]] = {side: [] for side in SIDES}
    for _ in range(options.compiles):
        for side in SIDES:
            files = ["-o", f"{folder}/lib{side}.so", f"--report={folder}/{side}.json"]
            costs[side].append(cost_of(getattr(options, side), model, *flags, *files))

    def measures(side: str) -> dict[str, float]:
        report = json.loads((folder / f"{side}.json").read_text())
        return {
            "Kernels": len(report["kernels"]),
            "Arena, MiB": report["arena_bytes"] / 2**20,
            "Compile, s": min(cost.seconds for cost in costs[side]),
            "Compile, processor s": min(cost.processor_seconds for cost in costs[side]),
        }

    old, new = map(measures, SIDES)
    return {measure: (old[measure], new[measure]) for measure in old}


def compare(name: str, target: str, exports: Path, options: argparse.Namespace) -> Pairs:
    model, inputs = prepare(name, options.batch, exports)
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        pairs = compile_both(model, target, Path(folder), options)
        if target != "cpu":
            return pairs
        runs = {
            side: load_library(Path(folder, f"lib{side}.so"), inputs, options.threads)
            for side in SIDES
        }
    error = relative_error(runs["new"](), runs["old"]())
    if error >= (BENCHMARKS[name].limit if options.precision == "model" else NARROW_LIMIT):
        sys.exit(f"error: on {name}, the two compilers' results differ by {error:.1e}")
    old, new = time_interleaved(runs, options.rounds).values()
    return {"Run, ms": (old, new)} | pairs


def cell(old: float, new: float) -> str:
    return f"{old:.4g} to {new:.4g}: {new / old:.3f}"


def print_summary(rows: Mapping[str, Pairs]) -> None:
    means, worst = [], []
    for measure in next(iter(rows.values())):
        ratios = {name: row[measure][1] / row[measure][0] for name, row in rows.items()}
        means.append(f"{statistics.geometric_mean(ratios.values()):.3f}")
        name = max(ratios, key=ratios.__getitem__)
        worst.append(f"{ratios[name]:.3f} ({name})")
    print_row("Geometric mean", *means)
    print_row("Worst", *worst)


def parse() -> argparse.Namespace:
    line = CommandLine(__doc__, "models", BENCHMARKS, default=BENCHMARK_SET)
    line.add_batch()
    line.add_rounds(10)
    line.add_exports()
    add = line.parser.add_argument
    add("--old", type=Path, required=True, metavar="SALICONC")
    add("--new", type=Path, default=SALICONC, metavar="SALICONC", help="default: this checkout's")
    add("--target", choices=TARGET_FLAGS, help="default: both")
    add("--precision", default="model", help="for both compilers; default: model")
    add("--compiles", type=count, default=1, help="times that each is compiled; default: 1")
    options = line.parse()
    for compiler in (options.old, options.new):
        if not compiler.is_file():
            line.parser.error(f"there is no file {compiler}")
    options.old, options.new = options.old.absolute(), options.new.absolute()
    return options


def main() -> None:
    options = parse()
    os.environ["SALICON_KERNEL_CACHE"] = ""  # Both compilers run nvcc on every kernel.
    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        for target in [options.target] if options.target else TARGET_FLAGS:
            print(f"\n{' '.join(TARGET_FLAGS[target])}, from the old compiler to the new:\n")
            rows: dict[str, Pairs] = {}
            for name in options.models:
                pairs = compare(name, target, options.exports or Path(folder), options)
                if not rows:
                    print_heading("Model", *pairs)
                print_row(name, *(cell(*pair) for pair in pairs.values()))
                rows[name] = pairs
            print_summary(rows)


if __name__ == "__main__":
    main()

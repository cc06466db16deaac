"""Prints each kernel's floor on a GPU, and what bounds it. docs/cuda.md gives the method.

Flags that are not listed here are saliconc's, for a model.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import salicon
from bench.command_line import count
from bench.floors.bounds import floor_of
from bench.floors.gpus import Gpu, known_gpus
from bench.floors.profile import Launch, profile_library
from bench.measure import print_heading, print_row
from salicon._command import run_saliconc


def print_floors(launches: Sequence[Launch], gpu: Gpu, cold: bool) -> None:
    """A row for each kernel, which describes its longest launch and sums the floors of all."""
    by_kernel = defaultdict(list)
    by_bound: dict[str, float] = defaultdict(float)
    for launch in launches:
        floor = floor_of(launch, gpu, cold=cold)
        by_kernel[launch.name].append((launch, floor))
        by_bound[floor.bound] += floor.microseconds
    print_heading(
        *("Kernel", "Launches", "Floor, µs", "Bound by", "Then by"),
        *("Blocks", "Waves", "Balance", "Round trips"),
    )
    for name, runs in by_kernel.items():
        launch, floor = max(runs, key=lambda run: run[1].microseconds)
        _, (second, time) = Counter(floor.times).most_common(2)
        print_row(
            *(name, len(runs), f"{sum(each.microseconds for _, each in runs):.1f}", floor.bound),
            f"{second}, {time / floor.microseconds:.0%}",
            *(launch.blocks, f"{floor.waves:.2f}", f"{floor.balance:.0%}", floor.round_trips),
        )
    total = sum(by_bound.values())
    print(f"\nOn the {gpu.name}, {len(launches)} launches in turn take at least {total:.1f} µs.")
    for unit, time in Counter(by_bound).most_common():
        print(f"  {time / total:4.0%} {unit}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.floors", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("file", type=Path, help="an ONNX model, or a CUDA library (.so)")
    parser.add_argument("--gpu", choices=known_gpus(), default="H100", help="default: H100")
    parser.add_argument("--arch", help="for a model; default: the GPU's own")
    parser.add_argument("--run", default="main", metavar="ENTRY", help="default: main")
    parser.add_argument(
        "--input", type=Path, help="a .npz file; default: zeros, at the largest dimensions"
    )
    parser.add_argument("--cold", action="store_true", help="each kernel finds L2 empty")
    parser.add_argument(
        "--counts-only",
        action="store_true",
        help="skips the tensor cores' arithmetic: exact unless their results steer the run",
    )
    parser.add_argument(
        "--stride", type=count, default=1, help="runs every such cluster, to stand for the rest"
    )
    options, flags = parser.parse_known_args(arguments)
    is_library = options.file.suffix == ".so"
    if is_library and (flags or options.arch):
        parser.error(f"{options.file} is compiled already, and takes no flags of saliconc")
    gpu = known_gpus()[options.gpu]
    try:
        given = dict(np.load(options.input)) if options.input else {}
        with tempfile.TemporaryDirectory(prefix="salicon-floors-") as folder:
            library = options.file if is_library else Path(folder, "libmodel.so")
            if not is_library:
                arch = f"--arch={options.arch or gpu.arch}"
                run_saliconc("compile", options.file, "-o", library, arch, *flags)
            launches = profile_library(
                library,
                gpu,
                given,
                entry=options.run,
                counts_only=options.counts_only,
                stride=options.stride,
            )
    except (salicon.Error, OSError) as error:
        sys.exit(f"error: {error}")
    print_floors(launches, gpu, options.cold)


if __name__ == "__main__":
    main()

"""What replaceable weights and a library for several processors cost, beside an ordinary build.

PYTHONPATH=tools python -m bench.deploying resnet50 bert
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import salicon
from bench import benchmark_set
from bench.measure import relative_error, time_interleaved

BUILDS: dict[str, salicon.Options] = {
    "ordinary": {"weights": "external", "target": "cpu"},
    "replaceable": {"weights": "replaceable", "target": "cpu"},
    "fleet": {"weights": "external", "arch": ["x86-64-v2", "x86-64-v3", "x86-64-v4"]},
}


def compare(name: str, exports: Path, threads: int, rounds: int) -> None:
    path, inputs = benchmark_set.prepare(name, None, exports)
    models, sizes = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        for build, options in BUILDS.items():
            library = Path(scratch, build, "libmodel.so")
            salicon.compile(path, library, **options)
            sizes[build] = sum(file.stat().st_size for file in library.parent.iterdir())
            models[build] = salicon.load(library, threads=threads)
    runs = {build: partial(model.run, inputs) for build, model in models.items()}
    times = time_interleaved(runs, rounds)
    for build, model in models.items():
        difference = relative_error(runs[build]()[0], runs["ordinary"]()[0])
        print(
            f"{name:14}{build:13}{model.chosen_arch:11}{times[build]:8.2f} ms"
            f"{times[build] / times['ordinary']:7.3f} of the time"
            f"{sizes[build] / sizes['ordinary']:7.3f} of the size, differs by {difference:.0e}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=benchmark_set.BENCHMARKS)
    parser.add_argument("--exports", type=Path, default=Path("build/exports"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    for name in options.models:
        compare(name, options.exports, options.threads, options.rounds)


if __name__ == "__main__":
    main()

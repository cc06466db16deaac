"""Compiles random graphs and compares each with the float64 evaluator and with onnxruntime."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from fuzz.check import failures_among
from fuzz.generate import generate
from fuzz.trial import choose_trial

GRAPHS_IN_A_MODEL = 20


def main() -> int:
    parser = argparse.ArgumentParser(
        allow_abbrev=False, description=__doc__, epilog="Other flags go to saliconc verify."
    )
    parser.add_argument("--graphs", type=int, default=1000, help="how many (default: 1000)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument(
        "--trial-every",
        type=int,
        default=1,
        metavar="N",
        help="give only every Nth model a trial, which takes most of the time (default: 1)",
    )
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments, flags = parser.parse_known_args()
    seeds = range(arguments.first, arguments.first + arguments.graphs)

    def check(start: int) -> int:
        graphs = [generate(seed) for seed in seeds[start : start + GRAPHS_IN_A_MODEL]]
        has_trial = start % (GRAPHS_IN_A_MODEL * arguments.trial_every) == 0
        failures = failures_among(graphs, flags, choose_trial(seeds[start]) if has_trial else None)
        for failure in failures:
            print(failure, flush=True)
        return len(failures)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        failed = sum(pool.map(check, range(0, len(seeds), GRAPHS_IN_A_MODEL)))
    print(f"{failed} of {len(seeds)} graphs failed (seeds {seeds[0]} to {seeds[-1]})")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

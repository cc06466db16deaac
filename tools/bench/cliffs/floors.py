"""Our floor on a GPU beside the roofline, from the simulator's counts."""

from collections.abc import Sequence

import salicon
from bench.cliffs.subject import compiled
from bench.floors.bounds import floor_of
from bench.floors.gpus import Gpu
from bench.floors.profile import profiling, simulating
from bench.measure import print_heading, print_row

# A floor is a cliff if it is over this many rooflines, and this much more.
ROOFLINES = 5
SLACK_MICROSECONDS = 20


def roofline_microseconds(moved_bytes: int, multiply_adds: int, gpu: Gpu) -> float:
    """To move each input, weight and output through DRAM once, or to multiply on the fp32 lanes."""
    lanes = gpu.multiprocessors * gpu.scalar_rate
    return max(moved_bytes / gpu.gigabytes, multiply_adds / lanes / gpu.gigahertz) / 1e3


def _is_cliff(name: str, gpu: Gpu) -> bool:
    with (
        compiled(name, "--target=cuda", f"--arch={gpu.arch}") as case,
        simulating(gpu),
        salicon.load(case.library, simulate=True) as model,
    ):
        simulator = salicon.Simulator()
        simulator.reset_counters()
        with profiling() as launches:
            outputs = model.run(case.feed)
        waits = simulator.counters()["host_waits"]
    moved = case.weight_bytes + sum(array.nbytes for array in [*case.feed.values(), *outputs])
    roofline = roofline_microseconds(moved, case.multiply_adds, gpu)
    floors = [floor_of(launch, gpu) for launch in launches]
    total = sum(floor.microseconds for floor in floors)
    allowed = ROOFLINES * roofline + SLACK_MICROSECONDS
    longest = max(floors, key=lambda floor: floor.microseconds)
    print_row(
        *(name, len(launches), waits, f"{total:.1f}", f"{roofline:.1f}", total / allowed),
        longest.bound,
    )
    return total > allowed


def print_floors(names: Sequence[str], gpu: Gpu) -> None:
    print_heading(
        *("Case", "Launches", "Host waits", "Floor, µs", "Roofline, µs"),
        *("Of the allowance", "Longest is bound by"),
    )
    cliffs = [name for name in names if _is_cliff(name, gpu)]
    print(
        f"\nOf {len(names)} cases, {len(cliffs)} have a floor on the {gpu.name} over {ROOFLINES}"
        f" times their roofline and {SLACK_MICROSECONDS} µs."
    )

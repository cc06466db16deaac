"""A launch's floor: the longest time that any one unit of a GPU needs for it, at its peak."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.floors.gpus import Gpu
from bench.floors.profile import Launch

# NVIDIA publishes no least time for a launch. One in a graph takes about 1.3 µs, and less where it
# starts before the last has ended.
LAUNCH_MICROSECONDS = 1.0
SCHEDULERS = 4
# A GeForce halves its rate where it sums in fp32, but not where it sums integers.
LEAST_BYTE_RATE = 1024


@dataclass(frozen=True)
class Floor:
    # In microseconds, by unit.
    times: dict[str, float]
    # The blocks over those that the GPU can hold at once.
    waves: float
    # The work of the mean multiprocessor over that of the busiest, in the unit that has the most.
    balance: float
    # Of the busiest warp. Their latency is not published, so they are no part of the floor.
    round_trips: int

    @property
    def microseconds(self) -> float:
        return max(self.times.values())

    @property
    def bound(self) -> str:
        return max(self.times, key=self.times.__getitem__)


def least_makespan(jobs: NDArray[np.float64], machines: int) -> float:
    """No assignment of whole jobs gives the busiest machine less than this.

    Of the (k - 1) * machines + 1 longest jobs, some machine has k, and at best the k shortest.
    """
    totals = np.concatenate([[0], np.cumsum(np.sort(jobs)[::-1])])
    ends = np.arange(1, len(jobs) + 1, machines)
    crowded = totals[ends] - totals[ends - np.arange(1, len(ends) + 1)]
    return float(max(totals[-1] / machines, crowded.max()))


def _tensor_cycles(launch: Launch, gpu: Gpu) -> NDArray[np.float64]:
    count = launch.of_each_block
    rate = gpu.tensor_rate if count("warpgroup_flops").any() else gpu.warp_tensor_rate
    halves = count("tensor_core_flops") - count("byte_flops") - count("tf32_flops")
    of_bytes = count("byte_flops") / max(2 * rate, LEAST_BYTE_RATE)
    return ((halves + 2 * count("tf32_flops")) / rate + of_bytes) / 2


def _cycles_of_blocks(launch: Launch, gpu: Gpu) -> dict[str, NDArray[np.float64]]:
    """By the units that a multiprocessor's blocks share."""
    count = launch.of_each_block
    return {
        "tensor cores": _tensor_cycles(launch, gpu),
        "fp32 lanes": count("wide_scalar_flops") / 2 / gpu.scalar_rate,
        "special functions": count("special_function_operations") / gpu.special_function_rate,
        "issue slots": count("operations") / SCHEDULERS,
        "shared memory": count("shared_wavefronts"),
        "L2": np.maximum(count("l2_bytes_read"), count("l2_bytes_written")) / gpu.l2_port_bytes,
    }


def _dram_bytes(launch: Launch, gpu: Gpu, cold: bool) -> float:
    """L2 may start full of what is read, unless it is cold, and may end full of what is written."""
    held = gpu.l2_mebibytes * 2**20
    read = launch.distinct_bytes_read - (0 if cold else held)
    return max(read, 0) + max(launch.distinct_bytes_written - held, 0)


def floor_of(launch: Launch, gpu: Gpu, *, cold: bool = False) -> Floor:
    """With `cold`, nothing that the launch reads is in L2 when it starts."""
    work = _cycles_of_blocks(launch, gpu)
    cycles = {unit: least_makespan(each, gpu.multiprocessors) for unit, each in work.items()}
    busiest = max(cycles, key=cycles.__getitem__)
    balance = work[busiest].sum() / gpu.multiprocessors / (cycles[busiest] or 1)

    # However well L1 serves a launch, each distinct byte comes through some port once.
    ports = min(launch.blocks, gpu.multiprocessors)
    cycles["L2"] = max(cycles["L2"], launch.distinct_bytes_read / ports / gpu.l2_port_bytes)
    slots = gpu.multiprocessors * gpu.resident_blocks(launch.threads, launch.shared_bytes)
    cycles["serial chain"] = least_makespan(launch.of_each_block("busiest_warp_operations"), slots)

    times = {unit: each / gpu.gigahertz / 1e3 for unit, each in cycles.items()}
    times["DRAM"] = _dram_bytes(launch, gpu, cold) / gpu.gigabytes / 1e3
    times["launch"] = LAUNCH_MICROSECONDS
    round_trips = max(kind["busiest_warp_round_trips"] for kind in launch.kinds)
    return Floor(times, launch.blocks / slots, float(balance), round_trips)

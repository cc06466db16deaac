"""What each launch asks of a GPU, as the simulator counts it."""

import ctypes
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

import salicon
from bench.floors.gpus import Gpu


@dataclass(frozen=True)
class Launch:
    """docs/simulator.md defines each field, under Profiles."""

    name: str
    blocks: int
    threads: int
    shared_bytes: int
    distinct_bytes_read: int
    distinct_bytes_written: int
    kinds: list[dict[str, int]]

    def of_each_block(self, key: str) -> NDArray[np.float64]:
        """Where only a sample ran, each of its blocks stands for an equal share of the grid."""
        counts = [kind["count"] for kind in self.kinds]
        values = np.repeat([float(kind[key]) for kind in self.kinds], counts)
        return values[np.arange(self.blocks) * len(values) // self.blocks]


def simulating(gpu: Gpu) -> Any:
    """A context in which libraries are loaded onto a simulated GPU of that architecture."""
    return mock.patch.dict(os.environ, SALICON_SIM_ARCH=f"sm_{gpu.capability}")


@contextmanager
def profiling(*, counts_only: bool = False, stride: int = 1) -> Iterator[list[Launch]]:
    """Yields a list, which holds the launches made in the context once that has ended.

    `counts_only` skips the tensor cores' arithmetic and the data of bulk copies. With a `stride`,
    only every such cluster runs. Either spoils the results.
    """
    driver = ctypes.CDLL(str(salicon.Simulator().path))
    driver.gpusim_finish_profile.restype = ctypes.c_char_p
    launches: list[Launch] = []
    driver.gpusim_start_profile(counts_only, stride)
    try:
        yield launches
    finally:
        launches += (Launch(**each) for each in json.loads(driver.gpusim_finish_profile()))


def profile_library(
    library: Path,
    gpu: Gpu,
    given: Mapping[str, NDArray[Any]] | None = None,
    *,
    entry: str = "main",
    counts_only: bool = False,
    stride: int = 1,
) -> list[Launch]:
    """Of one run. An input that is not given is zeros, with each dimension at its upper bound."""
    with simulating(gpu), salicon.load(library, simulate=True) as model:
        if model.target != "cuda":
            raise salicon.Error(f"{library} is for the CPU, and floors are of CUDA kernels")
        if entry not in model.entries:
            raise salicon.Error(f"there is no entry '{entry}', only {', '.join(model.entries)}")
        inputs = {
            each.name: np.zeros(
                [n if isinstance(n, int) else n.max for n in each.shape], each.dtype
            )
            for each in model.entries[entry].inputs
        }
        with profiling(counts_only=counts_only, stride=stride) as launches:
            model.run(inputs | dict(given or {}), entry=entry)
    return launches

"""How much memory a process holds."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

_Result = TypeVar("_Result")


def resident_bytes() -> tuple[int, int]:
    """This process's peak, and what it holds now."""
    # Unlike getrusage, this does not count the process that started this one.
    kibibytes = dict(re.findall(r"(Vm\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    return int(kibibytes["VmHWM"]) << 10, int(kibibytes["VmRSS"]) << 10


def in_a_new_process(function: Callable[..., _Result], *arguments: object) -> _Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()

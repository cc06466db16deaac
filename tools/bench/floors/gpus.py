"""The peaks of GPUs, from the compiler's own table."""

import functools
import json
import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    """Rates are for one cycle of one multiprocessor, and those of arithmetic are multiply-adds."""

    name: str
    capability: int
    multiprocessors: int
    gigahertz: float
    scalar_rate: int
    # Of fp16: by the best instruction, and by `mma.sync`.
    tensor_rate: int
    warp_tensor_rate: int
    # A second, from DRAM.
    gigabytes: float
    l2_mebibytes: float
    shared_bytes: int
    reserved_bytes: int
    resident_threads: int

    @property
    def arch(self) -> str:
        """The `--arch` that has all of its instructions that we use."""
        return "sm_90a" if self.capability == 90 else f"sm_{self.capability}"

    @property
    def special_function_rate(self) -> int:
        return 32 if self.capability == 103 else 16

    @property
    def l2_port_bytes(self) -> int:
        return 128 if self.capability >= 100 else 64

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        """At most, for registers may allow fewer."""
        by_shared = self.shared_bytes // max(shared_bytes + self.reserved_bytes, 1)
        return max(1, min(32, self.resident_threads // threads, by_shared))


@functools.cache
def known_gpus() -> dict[str, Gpu]:
    lines = subprocess.check_output(["salicon-estimate", "--peaks"], text=True).splitlines()
    return {gpu.name: gpu for gpu in (Gpu(**json.loads(line)) for line in lines)}

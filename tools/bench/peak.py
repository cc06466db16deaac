"""The most fp32 arithmetic that this machine can do."""

import ctypes
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.measure import burst

ITERATIONS = 10_000_000


class Peak:
    """Calling it keeps `threads` cores' FMA units full for `flops` operations in all."""

    def __init__(self, threads: int, arch: str = "native") -> None:
        with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
            library = Path(folder, "libpeak.so")
            flags = ["-O2", "-shared", "-ffp-contract=fast", f"-march={arch}", "-mtune=generic"]
            source = Path(__file__).with_suffix(".c")
            subprocess.run(["cc", *flags, source, "-o", library], check=True)
            self._function = ctypes.CDLL(str(library)).multiplyAndAdd
        self._function.argtypes, self._function.restype = [ctypes.c_int64], ctypes.c_int64
        self._pool = ThreadPoolExecutor(threads)
        self._shares = [ITERATIONS] * threads
        self.flops = self()

    def __call__(self) -> int:
        return sum(self._pool.map(self._function, self._shares))

    def best_gigaflops(self, bursts: int) -> float:
        """From the fastest call, since anything else that takes a core can only slow one down."""
        return self.flops / min(min(burst(self)) for _ in range(bursts)) / 1e6

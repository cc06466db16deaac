"""The stand-in CUDA driver that runs kernels on the CPU."""

import ctypes
import functools
import json
from typing import Any

from salicon import _abi
from salicon._command import find_saliconc
from salicon.errors import Error, Status


@functools.cache
def has_driver() -> bool:
    """Whether the machine has a driver of its own, which this loads.

    The simulator has the driver's name, and the loader gives that name to whichever came first.
    So this is asked before the simulator is loaded, and the answer is kept.
    """
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


class Simulator:
    """The simulator that was built with saliconc. A process has one."""

    def __init__(self) -> None:
        self.path = find_saliconc().parents[1] / "lib/gpusim/libcuda.so.1"
        has_driver()
        try:
            self._library = ctypes.CDLL(str(self.path))
        except OSError as error:
            raise Error(
                f"cannot load the simulator: {error}\n  it is built only where CUDA is installed",
                Status.UNSUPPORTED,
            ) from None
        self._library.gpusim_last_error.restype = ctypes.c_char_p
        self._library.gpusim_counters_json.restype = ctypes.c_char_p
        self._library.gpusim_reset_counters.restype = None

    def last_error(self) -> str:
        """What the last kernel that failed did wrong."""
        return _abi.decode(self._library.gpusim_last_error() or b"")

    def counters(self) -> dict[str, Any]:
        """What all simulated kernels have done since `reset_counters`."""
        return dict(json.loads(self._library.gpusim_counters_json()))

    def reset_counters(self) -> None:
        """Also turns on the counters of sectors and wavefronts, which slow the simulation."""
        self._library.gpusim_reset_counters()

    def inject_failure(
        self, function: str | None = None, *, calls_to_spare: int = 0, code: int = 999
    ) -> None:
        """Makes one later call of the driver, or of one of its functions, return a CUresult."""
        name = None if function is None else function.encode()
        self._library.gpusim_inject_failure(name, ctypes.c_ulonglong(calls_to_spare), code)

"""How failures are reported."""

import enum
from collections.abc import Iterable

from salicon.diagnostics import Diagnostic


class Status(enum.IntEnum):
    """The status codes of the C interface."""

    OK = 0
    INVALID_ARGUMENT = 1
    INVALID_SHAPE = 2
    BUFFER_TOO_SMALL = 3
    UNSUPPORTED = 4
    OUT_OF_MEMORY = 5
    DEVICE_ERROR = 6
    CHECK_FAILED = 7
    BOUND_EXCEEDED = 8
    INVALID_WEIGHTS = 9
    NOT_FINITE = 10
    WRITE_FAILED = 11
    BUSY = 12
    STATE_LOST = 13


class Error(Exception):
    """Any failure to compile, load or run a library.

    `diagnostics` has the compiler's reasons as data. It is empty for a failure to load or to run.
    """

    def __init__(
        self,
        message: str,
        status: Status = Status.INVALID_ARGUMENT,
        diagnostics: Iterable[Diagnostic] = (),
    ) -> None:
        super().__init__(message)
        self.diagnostics = list(diagnostics)
        self.status = status

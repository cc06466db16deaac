"""Finds and runs saliconc: the one inside this package if a wheel installed it, else PATH's."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from salicon.errors import Error, Status

_BUNDLED = Path(__file__).parent / "_native/bin/saliconc"
_WRONG_USAGE = 2


def find_saliconc() -> Path:
    found = _BUNDLED if _BUNDLED.is_file() else shutil.which("saliconc")
    if found is None:
        raise Error("this needs saliconc: put that on PATH")
    return Path(found).resolve()


def cmake_prefix() -> Path:
    """The folder to put in CMAKE_PREFIX_PATH, for `find_package(Salicon)`."""
    return find_saliconc().parents[1]


def run_saliconc(*arguments: str | os.PathLike[str]) -> "subprocess.CompletedProcess[str]":
    """Raises Error with saliconc's own message if it refuses."""
    command = [find_saliconc(), *arguments]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode == 0:
        return process
    message = process.stderr.strip().removeprefix("error: ")
    raise Error(
        message or f"saliconc ended with status {process.returncode}",
        Status.INVALID_ARGUMENT if process.returncode == _WRONG_USAGE else Status.UNSUPPORTED,
    )


def main() -> None:
    """The wheel's `saliconc` command."""
    # Python ignores this signal, and a program that it becomes would too.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(_BUNDLED, ["saliconc", *sys.argv[1:]])

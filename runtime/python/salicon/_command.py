"""Finds and runs saliconc: the one inside this package if a wheel installed it, else PATH's."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from salicon.diagnostics import Diagnostic
from salicon.errors import Error, Status

_BUNDLED = Path(__file__).parent / "_native/bin/saliconc"


def find_saliconc() -> Path:
    found = _BUNDLED if _BUNDLED.is_file() else shutil.which("saliconc")
    if found is None:
        raise Error("this needs saliconc: put that on PATH")
    return Path(found).resolve()


def cmake_prefix() -> Path:
    """The folder to put in CMAKE_PREFIX_PATH, for `find_package(Salicon)`."""
    return find_saliconc().parents[1]


def run_saliconc(
    *arguments: str | os.PathLike[str], verbose: bool = False, prints_json: bool = False
) -> str:
    """Returns the standard output. Raises Error, with saliconc's diagnostics, if it refuses.

    `verbose` passes on its notes. `prints_json` passes on its errors too, and all as JSON.
    """
    command = [find_saliconc(), *arguments, "--diagnostics=json"]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    errors, stray = [], ""
    for line in process.stderr.splitlines(keepends=True):
        try:
            diagnostic = Diagnostic.from_json(line)
        except json.JSONDecodeError:
            stray += line  # From the dynamic loader, or from a crash.
            continue
        if diagnostic.severity == "error":
            errors.append(diagnostic)
        if prints_json if diagnostic.severity == "error" else verbose:
            sys.stderr.write(line if prints_json else diagnostic.text)
    if process.returncode == 0:
        return process.stdout
    message = "".join(each.text.removeprefix("error: ") for each in errors) + stray
    is_misuse = any(each.code == "usage" for each in errors)
    raise Error(
        message.strip() or f"saliconc ended with status {process.returncode}",
        Status.INVALID_ARGUMENT if is_misuse else Status.UNSUPPORTED,
        errors,
    )


def main() -> None:
    """The wheel's `saliconc` command."""
    # Python ignores this signal, and a program that it becomes would too.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(_BUNDLED, ["saliconc", *sys.argv[1:]])

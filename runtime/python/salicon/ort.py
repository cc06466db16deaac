"""Salicon as an execution provider of onnxruntime's."""

import threading
from pathlib import Path

import onnxruntime

from salicon._command import cmake_prefix
from salicon.errors import Error, Status

PROVIDER = "SaliconExecutionProvider"
_lock = threading.Lock()


def library_path() -> Path:
    """The plug-in, for a program that registers it by itself."""
    path = cmake_prefix() / "lib/libsalicon_ort.so"
    if not path.is_file():
        raise Error("this Salicon was built without onnxruntime's headers", Status.UNSUPPORTED)
    return path


def register() -> None:
    """Lets sessions name `PROVIDER` among their providers. A second call does nothing."""
    with _lock:
        if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(PROVIDER, str(library_path()))

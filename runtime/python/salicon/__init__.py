"""Compiles ONNX models with saliconc, and loads and runs the libraries.

model = salicon.load(salicon.compile("resnet.onnx"))
(logits,) = model.run({"image": image})
"""

from salicon._command import cmake_prefix
from salicon.checkpoints import Skipped
from salicon.compiler import compile, repack
from salicon.diagnostics import Diagnostic, Fix
from salicon.errors import Error, Status
from salicon.model import Model, load
from salicon.options import EntryOptions, Options
from salicon.session import InferenceSession
from salicon.simulator import Simulator
from salicon.tensors import DeviceTensor, Dimension, Entry, TensorInfo

__all__ = [
    "DeviceTensor",
    "Diagnostic",
    "Dimension",
    "Entry",
    "EntryOptions",
    "Error",
    "Fix",
    "InferenceSession",
    "Model",
    "Options",
    "Simulator",
    "Skipped",
    "Status",
    "TensorInfo",
    "cmake_prefix",
    "compile",
    "load",
    "repack",
]

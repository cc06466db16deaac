"""Loads and runs the libraries that saliconc compiles.

model = salicon.load("libresnet.so")
(logits,) = model.run({"image": image})
"""

from salicon.errors import Error, Status
from salicon.model import Model, load
from salicon.simulator import Simulator
from salicon.tensors import DeviceTensor, Dimension, Entry, TensorInfo

__all__ = [
    "DeviceTensor",
    "Dimension",
    "Entry",
    "Error",
    "Model",
    "Simulator",
    "Status",
    "TensorInfo",
    "load",
]

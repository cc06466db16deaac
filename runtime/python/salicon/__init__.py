"""Loads and runs the libraries that saliconc compiles.

model = salicon.load("libresnet.so")
(logits,) = model.run({"image": image})
"""

from salicon.errors import Error, Status
from salicon.model import Model, load
from salicon.simulator import Simulator
from salicon.tensors import DeviceTensor, Dimension, TensorInfo

__all__ = [
    "DeviceTensor",
    "Dimension",
    "Error",
    "Model",
    "Simulator",
    "Status",
    "TensorInfo",
    "load",
]

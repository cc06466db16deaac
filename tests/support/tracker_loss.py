"""The tracker's mean squared error and its gradients, by PyTorch."""

import torch
from torch.nn import functional

from model_zoo.tracker_network import Tracker

# The history, if the model has one, is then state that nothing reads.
LOSS_FLAGS = "--output=boxes", "--loss=mse"


def loss_and_gradients(inputs):
    """The gradients are by the names of the weights."""
    frames, start, wanted = (torch.tensor(inputs[name]) for name in ("frames", "start", "target"))
    network = Tracker()
    loss = functional.mse_loss(network(frames, start), wanted)
    loss.backward()
    return loss.item(), {name: each.grad.numpy() for name, each in network.named_parameters()}

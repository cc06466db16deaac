"""A small network to train, and what tests of training share."""

import warnings

import numpy as np
import torch
from torch import nn

BATCH = 6


def small_network(*middle):
    """A convolution, the given layers on its 4 channels, and a dense layer to 3 classes."""
    torch.manual_seed(0)
    layers = nn.Conv2d(2, 4, 3), *middle, nn.Tanh(), nn.Flatten(), nn.Linear(4 * 3 * 3, 3)
    return nn.Sequential(*layers)


def batch(seed):
    random = np.random.default_rng(seed)
    return {
        "x": random.standard_normal((BATCH, 2, 5, 5), np.float32),
        "target": random.integers(3, size=BATCH),
    }


def export(network, path):
    """In the mode that the network is in."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        state = {name: value.clone() for name, value in network.state_dict().items()}
        torch.onnx.export(
            network,
            (torch.zeros(BATCH, 2, 5, 5),),
            path,
            input_names=["x"],
            output_names=["scores"],
            opset_version=18,
            dynamo=False,
            do_constant_folding=False,
            training=torch.onnx.TrainingMode.PRESERVE,
        )
        network.load_state_dict(state)
    return path


def their_loss(network, data):
    scores = network(torch.from_numpy(data["x"]))
    return nn.functional.cross_entropy(scores, torch.from_numpy(data["target"]))


def variables_of(model):
    """As bytes, so that equality is bit for bit."""
    return {name: model.read_variable(name).tobytes() for name in model.variables}

"""The gradients of whole networks, beside PyTorch's."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from bench import training_set
from bench.benchmark_set import MINILM_SIZES, TextModel
from model_zoo import models
from support import compile_model, relative_error
from support.gradients import compare_with_pytorch

pytestmark = pytest.mark.slow

LOSSES = {
    "mse": functional.mse_loss,
    "bce": functional.binary_cross_entropy,
    "cross-entropy": functional.cross_entropy,
}


def largest(name, errors, prefix=""):
    error, where = max((error, key) for key, error in errors.items() if key.startswith(prefix))
    print(f"{name}: {error:.1e} at {where}")
    return error


def errors_of(network, inputs, loss, target, folder):
    torch.manual_seed(0)
    with torch.no_grad():
        shape = network.eval()(*inputs.values()).shape
    wanted = torch.randint(shape[1], shape[:1]) if loss == "cross-entropy" else torch.rand(shape)
    return compare_with_pytorch(network, inputs, wanted, loss, LOSSES[loss], target, folder)


@pytest.mark.parametrize(
    ("name", "loss", "last", "side"),
    [("resnet18_untrained", "cross-entropy", "fc.", 64), ("generator", "bce", "head.", 32)],
)
def test_deep_relu_networks(target, tmp_path, name, loss, last, side):
    """Below the last layer, rounding switches a few ReLUs in either engine."""
    workload = models.WORKLOADS[name]
    inputs = {"image": workload.inputs(2)["image"][..., :side, :side].contiguous()}
    errors = errors_of(workload.build(), inputs, loss, target, tmp_path)
    assert largest(name, errors, last) < 1e-3
    assert largest(name, errors) < 5e-2


def test_sentence_classifier(target, tmp_path):
    workload = models.WORKLOADS["sentence"]
    errors = errors_of(workload.build(), workload.inputs(4), "mse", target, tmp_path)
    assert largest("sentence", errors) < 1e-3


def test_minilm(target, tmp_path):
    tokens = torch.randint(30_000, (2, 24), generator=torch.Generator().manual_seed(0))
    inputs = {"tokens": tokens, "mask": torch.ones_like(tokens).tril(20)}
    network = TextModel("bert", "AutoModel", **MINILM_SIZES)
    errors = errors_of(network, inputs, "mse", target, tmp_path)
    # A softmax cancels the keys' bias, so that both gradients by it are rounding alone.
    assert (
        largest("minilm", {key: each for key, each in errors.items() if "key.bias" not in key})
        < 1e-3
    )


def test_step_of_resnet18_in_training_mode(target, tmp_path):
    """With a learning rate of 1, a weight moves by its gradient."""
    step = training_set.STEPS["resnet18"]
    image = models.WORKLOADS["resnet18_untrained"].inputs(4)["image"][..., :64, :64].contiguous()
    inputs = {"image": image.numpy(), "target": np.arange(4)}
    network = step.build()
    step.loss(network(image), torch.arange(4)).backward()
    flags = "--loss=cross-entropy", "--train=sgd:lr=1", "--mode=train"
    with compile_model(step.export(tmp_path, inputs), target, *flags) as model:
        model.run(inputs)
        errors = {
            name: relative_error(weight.detach().numpy() - model.read_variable(name), weight.grad)
            for name, weight in network.named_parameters()
        }
    assert largest("step", errors, "fc.") < 1e-3
    assert largest("step", errors) < 5e-2

"""Compares a library's gradients with PyTorch's."""

import warnings

import torch

from support.compiler import compile_model
from support.reference import relative_error


def compare_with_pytorch(network, inputs, wanted, loss, their_loss, target, folder):
    """The relative error of the loss, and of the gradient by each parameter, by name."""
    path = folder / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"input_names": list(inputs), "dynamo": False, "do_constant_folding": False}
        # Left to itself, the exporter merges parameters that are equal.
        for parameter in network.parameters():
            parameter.data += 1e-3 * torch.randn_like(parameter)
        torch.onnx.export(network.eval(), tuple(inputs.values()), path, opset_version=18, **options)
    value = their_loss(network(*inputs.values()), wanted)
    value.backward()
    trained = {
        name: each.grad for name, each in network.named_parameters() if each.grad is not None
    }
    expected = {"loss": value.detach()} | {f"{name}.grad": each for name, each in trained.items()}

    flags = f"--loss={loss}", f"--gradients={','.join(trained)}"
    with compile_model(path, target, *flags) as model:
        results = model.run(
            {name: each.numpy() for name, each in (inputs | {"target": wanted}).items()}
        )
        ours = dict(zip((each.name for each in model.outputs), results, strict=True))
    return {name: relative_error(ours[name], each.numpy()) for name, each in expected.items()}

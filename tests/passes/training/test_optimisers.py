"""Ten steps of each optimiser and option, beside PyTorch's."""

from functools import partial

import pytest
import torch
from torch import nn, optim

from support import compile_model, relative_error
from support.training import batch, export, small_network, their_loss

DEFAULTS = {
    "sgd": optim.SGD,
    "nesterov": partial(optim.SGD, momentum=0.9, nesterov=True),
    "adagrad": optim.Adagrad,
    "adadelta": optim.Adadelta,
    "rmsprop": optim.RMSprop,
    "adam": optim.Adam,
    "adamw": optim.AdamW,
}
SETTINGS = {
    "sgd": {"lr": 0.1, "momentum": 0.8, "weight_decay": 0.1},
    "adagrad": {"initial_accumulator_value": 1e-2, "eps": 0, "weight_decay": 0.1},
    "adadelta": {"rho": 0.95, "weight_decay": 0.1},
    "rmsprop": {"alpha": 0.9, "eps": 1e-3, "momentum": 0.5},
    "adam": {"betas": (0.5, 0.9), "weight_decay": 0.1},
    "adamw": {"lr": 0.01, "weight_decay": 0.5},
}


def assert_trains_alike(target, folder, optimiser, *flags, before=None, after=None, rates=None):
    """Compares how far each weight has moved, which is far less than the weight itself."""
    network = small_network()
    start = {name: each.detach().clone() for name, each in network.named_parameters()}
    optimiser = optimiser(network.parameters())
    first_rate = optimiser.param_groups[0]["lr"]
    path = export(network, folder / "model.onnx")
    with compile_model(path, target, "--loss=cross-entropy", *flags) as model:
        for step in range(10):
            if rates:
                model.set_learning_rate(rates(step))
                for group in optimiser.param_groups:
                    group["lr"] = rates(step) * group.setdefault("share", group["lr"] / first_rate)
            optimiser.zero_grad()
            loss = their_loss(network, batch(step))
            loss.backward()
            if before:
                before(network.parameters())
            optimiser.step()
            if after:
                after(network)
            assert model.run(batch(step))[0] == pytest.approx(loss.item(), rel=1e-4)
        assert model.read_variable("main/steps") == 10
        for name, weight in network.named_parameters():
            moved = model.read_variable(name) - start[name].numpy()
            assert relative_error(moved, (weight.detach() - start[name]).numpy()) < 1e-3, name


@pytest.mark.parametrize("name", DEFAULTS)
def test_defaults_are_pytorchs(target, tmp_path, name):
    assert_trains_alike(target, tmp_path, DEFAULTS[name], f"--train={name}")


@pytest.mark.parametrize("name", SETTINGS)
def test_settings(tmp_path, name):
    ours = dict(SETTINGS[name])
    ours |= zip(("beta1", "beta2"), ours.pop("betas", ()), strict=False)
    flag = f"--train={name}:" + ",".join(f"{key}={value}" for key, value in ours.items())
    assert_trains_alike("cpu", tmp_path, partial(DEFAULTS[name], **SETTINGS[name]), flag)


def test_learning_rate_is_set_at_run_time(target, tmp_path):
    assert_trains_alike(target, tmp_path, optim.Adam, "--train=adam", rates=lambda n: 0.1 / (n + 1))


@pytest.mark.parametrize(
    ("flag", "clip"),
    [
        ("--clip-norm=0.5", partial(nn.utils.clip_grad_norm_, max_norm=0.5)),
        ("--clip-value=0.05", partial(nn.utils.clip_grad_value_, clip_value=0.05)),
    ],
)
def test_clipping(tmp_path, flag, clip):
    optimiser = partial(optim.SGD, lr=0.1)
    assert_trains_alike("cpu", tmp_path, optimiser, "--train=sgd:lr=0.1", flag, before=clip)


@pytest.mark.parametrize(("value", "axis"), [("0.6", 0), ("0.15:1", 1)])
def test_max_norm(tmp_path, value, axis):
    def cap(network):
        weight = network[3].weight
        weight.data = torch.renorm(weight.data, 2, axis, float(value.split(":")[0]))

    flags = "--train=adadelta", f"--max-norm=3.weight={value}"
    assert_trains_alike("cpu", tmp_path, optim.Adadelta, *flags, after=cap)


def test_groups_have_their_own_settings_and_keep_their_share_of_the_rate(target, tmp_path):
    def adamw(weights):
        kernel, bias, matrix, last_bias = weights
        groups = [
            {"params": [kernel]},
            {"params": [bias], "weight_decay": 0},
            {"params": [matrix], "lr": 0.03, "betas": (0.5, 0.999)},
            {"params": [last_bias], "lr": 0.03, "betas": (0.5, 0.999), "weight_decay": 0},
        ]
        return optim.AdamW(groups, lr=0.01, weight_decay=2)

    flags = "--train=adamw:lr=0.01,weight_decay=2", "--group=3.*:lr=0.03,beta1=0.5,weight_decay=2"
    flags += ("--group=0.bias,3.bias:weight_decay=0",)
    assert_trains_alike(target, tmp_path, adamw, *flags, rates=lambda step: 0.02 / (1 + step))


def test_a_weight_and_its_moments_are_updated_by_one_kernel(target, tmp_path):
    path = export(small_network(), tmp_path / "model.onnx")
    report = compile_model(path, target, "--loss=mse", "--train=adam", "--clip-norm=1").report
    update = {"op": "Update", "name": "3.weight"}
    assert sum(update in each["nodes"] and each["flops"] > 100 for each in report["kernels"]) == 1

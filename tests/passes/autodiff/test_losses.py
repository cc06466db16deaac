"""--loss, and the gradients of small networks, beside PyTorch's."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import salicon
from support import compile_model, relative_error, saliconc, to_file
from support.gradients import compare_with_pytorch


def classifier(*last):
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 24, 3, stride=2), nn.GELU(), nn.Flatten(), nn.Linear(96, 10), *last),
    )


def on_probabilities(scores, target):
    return functional.nll_loss(scores.log(), target)


@pytest.mark.parametrize(
    ("loss", "last", "theirs"),
    [
        ("mse", [], functional.mse_loss),
        ("bce", [nn.Sigmoid()], functional.binary_cross_entropy),
        ("cross-entropy", [nn.Softmax(1)], on_probabilities),
    ],
)
def test_a_loss_and_its_gradients_are_those_of_pytorch(target, tmp_path, loss, last, theirs):
    network, image = classifier(*last), torch.randn(5, 3, 12, 12)
    wanted = torch.arange(5) if loss == "cross-entropy" else torch.rand(5, 10)
    errors = compare_with_pytorch(network, {"image": image}, wanted, loss, theirs, target, tmp_path)
    assert len(errors) == 9
    assert max(errors.values()) < 1e-5


def test_logits_of_any_size_give_a_finite_loss_and_gradient():
    model = "g () => (float[4] y) <float[4] w = {-200, 0, 200, 200}> { y = Sigmoid(w) }"
    compiled = compile_model(model, "cpu", "--loss=bce", "--gradients=w")
    loss, _, gradient = compiled.run({"target": np.array([1, 1, 1, 0], np.float32)})
    assert loss == pytest.approx((400 + np.log(2)) / 4)
    assert relative_error(gradient, np.array([-1, -0.5, 0, 1]) / 4) < 1e-6


def test_a_target_that_is_no_class_is_a_status():
    model = compile_model(
        "g (float[N,3] x) => (float[N,3] y) { y = Neg(x) }",
        "cpu",
        "--loss=cross-entropy",
        "--dim=N=1..4",
    )
    x = np.zeros((2, 3), np.float32)
    assert model.run({"x": x, "target": np.array([0, 2])})[0] == pytest.approx(np.log(3))
    with pytest.raises(salicon.Error, match="not one of the classes"):
        model.run({"x": x, "target": np.array([0, 3])})


@pytest.mark.parametrize("moved", ["Squeeze (chances, one)", "Gather <axis = 1> (chances, zero)"])
def test_bce_finds_the_logits_behind_a_rearrangement(moved):
    text = f"""g (float[1, 1] x) => (float[1] y)
      <float[1, 1] w = {{20}}, int64[1] one = {{1}}, int64 zero = {{0}}> {{
      logits = Mul (x, w)
      chances = Sigmoid (logits)
      y = {moved}
    }}"""
    step = compile_model(text, "cpu", "--loss=bce", "--gradients=w")
    loss, _, gradient = step.run({"x": [[1]], "target": [0]})
    assert (loss, gradient.item()) == pytest.approx((20, 1))


@pytest.mark.parametrize(
    ("moved", "shape"),
    [
        ("Unsqueeze (chances, two)", (1, 1, 1)),
        ("Transpose <perm = [2, 1, 0]> (chances)", (1, 1)),
        ("Gather (chances, zero)", (1,)),
    ],
)
def test_cross_entropy_finds_the_softmax_behind_a_rearrangement(moved, shape):
    text = f"""g (float[1, 1, 3] x) => (float[] y) <int64[1] two = {{2}}, int64 zero = {{0}}> {{
      chances = Softmax (x)
      y = {moved}
    }}"""
    step = compile_model(text, "cpu", "--loss=cross-entropy")
    loss, _ = step.run({"x": [[[0, 200, 0]]], "target": np.zeros(shape, np.int64)})
    assert loss == pytest.approx(200)


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
def test_bce_refuses_a_target_that_is_no_probability(last):
    model = compile_model(
        f"g (float[2] x) => (float[2] y) {{ y = {last} (x) }}", "cpu", "--loss=bce"
    )
    model.run({"x": [0.5, 0.5], "target": [0, 1]})
    for wrong in (-1, 255, np.nan):
        with pytest.raises(salicon.Error, match="not between 0 and 1") as error:
            model.run({"x": [0.5, 0.5], "target": [0, wrong]})
        assert error.value.status == salicon.Status.CHECK_FAILED


def logits_of(shape):
    return f"g (float[{shape}] x) => (float[] y) {{ y = Identity (x) }}"


@pytest.mark.parametrize("shape", ["2, 3, 3", "2, 3, 3, 3", "2, 3, n"])
def test_cross_entropy_does_not_guess_between_equal_axes(tmp_path, shape):
    flags = ["--target=cpu", "--loss=cross-entropy", *["--dim=n=1..8"] * shape.count("n")]
    process = saliconc(to_file(logits_of(shape), tmp_path), *flags, status=1, cwd=tmp_path)
    assert "try: --loss cross-entropy:axis=1" in process.stderr


@pytest.mark.parametrize(
    ("shape", "setting", "axis"),
    [("2, 3, 3", ":axis=1", 1), ("2, 3, 3", ":axis=-1", 2), ("2, n, 3", "", 2)],
)
def test_cross_entropy_takes_the_axis_that_is_named_or_plain(shape, setting, axis):
    flags = [f"--loss=cross-entropy{setting}", *["--dim=n=1..8"] * shape.count("n")]
    x, target = torch.randn(2, 3, 3), torch.randint(3, (2, 3))
    loss, _ = compile_model(logits_of(shape), "cpu", *flags).run({"x": x, "target": target})
    assert loss == pytest.approx(
        functional.cross_entropy(x.movedim(axis, 1), target).item(), rel=1e-5
    )


@pytest.mark.parametrize(
    "settings", [{}, {"label_smoothing": 0.2}, {"ignore_index": 3, "label_smoothing": 1}]
)
def test_ignored_targets_and_smoothing_are_pytorchs(target, tmp_path, settings):
    ignored = settings.get("ignore_index", -100)
    wanted = torch.tensor([1, ignored, 9, ignored, 0])
    spelled = ",".join(f"{name}={value}" for name, value in settings.items())
    errors = compare_with_pytorch(
        classifier(),
        {"image": torch.randn(5, 3, 12, 12)},
        wanted,
        f"cross-entropy:{spelled}".rstrip(":"),
        lambda scores, target: functional.cross_entropy(scores, target, **settings),
        target,
        tmp_path,
    )
    assert max(errors.values()) < 1e-5

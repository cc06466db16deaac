"""What a step does besides descending: modes, narrow types, and the steps that it refuses."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import salicon
from support import compile_model, relative_error
from support.training import BATCH, batch, export, small_network, their_loss, variables_of

STEP = "--loss=cross-entropy", "--train=sgd:lr=0.1,momentum=0.5"


@pytest.mark.parametrize("exported_training", [True, False])
def test_batch_normalisation_trains_and_then_evaluates(target, tmp_path, exported_training):
    """The exporter merges a fresh layer's equal tensors, which must still train apart."""
    network = small_network(nn.BatchNorm2d(4))
    export(network.train(exported_training), tmp_path / "model.onnx")
    if exported_training:
        # Tracing has moved the statistics in the file.
        stored = onnx.load(tmp_path / "model.onnx").graph.initializer
        arrays = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in stored}
        network.load_state_dict(arrays, strict=False)
    mode = [] if exported_training else ["--mode=train"]
    optimiser = torch.optim.SGD(network.parameters(), 0.1, 0.5)
    with compile_model(tmp_path / "model.onnx", target, *STEP, *mode, "--entry=eval") as model:
        for step in range(5):
            # ONNX blends in the batch's own variance, and PyTorch an unbiased estimate.
            kept = 0.9 * network[1].running_var
            optimiser.zero_grad()
            loss = their_loss(network.train(), batch(step))
            loss.backward()
            optimiser.step()
            network[1].running_var = kept + (network[1].running_var - kept) * (1 - 1 / (9 * BATCH))
            assert model.run(batch(step))[0] == pytest.approx(loss.item(), rel=1e-4)
        for name in ("1.weight", "1.bias", "1.running_mean", "1.running_var"):
            assert relative_error(model.read_variable(name), network.state_dict()[name]) < 1e-4

        before, x = variables_of(model), batch(9)["x"]
        expected = network.eval()(torch.from_numpy(x)).detach()
        assert relative_error(model.run({"x": x}, entry="eval")[0], expected) < 1e-4
        assert variables_of(model) == before


def test_statistics_stay_when_the_file_evaluates(tmp_path):
    path = export(small_network(nn.BatchNorm2d(4)).eval(), tmp_path / "model.onnx")
    with compile_model(path, "cpu", *STEP) as model:
        assert "1.weight" in model.variables
        assert "1.running_mean" not in model.variables


DROPOUT = """step (float[4096] x) => (float loss, float[4096] y)
  <float[4096] w = {%s}, float ratio = {0.25}, bool training = {%d}> {
  scaled = Mul (x, w)
  y = Dropout (scaled, ratio, training)
  loss = ReduceSum <keepdims = 0> (y)
}"""


@pytest.mark.parametrize(("declared", "mode"), [(1, "model"), (0, "train")])
def test_gradient_passes_through_the_mask_that_dropout_drew(target, declared, mode):
    text = DROPOUT % (",".join(["8"] * 4096), declared)
    flags = "--train=sgd:lr=0.75", "--trainable=w", f"--mode={mode}", "--entry=eval"
    x = {"x": np.ones(4096, np.float32)}
    with compile_model(text, target, *flags) as model:
        masks = [model.run(x)[1] != 0 for _ in range(2)]
        assert np.mean(masks) == pytest.approx(0.75, abs=0.02)
        assert (masks[0] != masks[1]).any()
        weights = model.read_variable("w")
        np.testing.assert_allclose(weights, 8 - np.sum(masks, axis=0), rtol=1e-6)
        np.testing.assert_array_equal(model.run(x, entry="eval")[1], weights)


@pytest.mark.parametrize(
    ("name", "value", "status", "words"),
    [
        ("x", np.nan, salicon.Status.NOT_FINITE, "not finite, so the step has changed no weight"),
        ("target", 3, salicon.Status.CHECK_FAILED, "not one of the classes"),
    ],
)
def test_bad_batch_is_reported_and_changes_nothing(target, tmp_path, name, value, status, words):
    path = export(small_network(nn.BatchNorm2d(4)).eval(), tmp_path / "model.onnx")
    with compile_model(path, target, STEP[0], "--train=adam", "--mode=train") as model:
        model.run(batch(0))
        before, bad = variables_of(model), batch(1)
        bad[name].flat[2] = value
        with pytest.raises(salicon.Error, match=words) as error:
            model.run(bad)
        assert error.value.status == status
        assert variables_of(model) == before
        model.run(batch(1))
        assert model.read_variable("main/steps") == 2


def test_infinite_gradient_of_a_finite_loss_is_reported():
    text = """step (float[2] x) => (float loss) <float[2] w = {0, 1}> {
      product = Mul (x, w)
      roots = Sqrt (product)
      loss = ReduceSum <keepdims = 0> (roots)
    }"""
    with compile_model(text, "cpu", "--train=sgd", "--trainable=w") as model:
        with pytest.raises(salicon.Error, match="not finite"):
            model.run({"x": np.ones(2, np.float32)})
        assert list(model.read_variable("w")) == [0, 1]


def test_bad_batch_does_not_reach_the_state():
    text = """step (float[1] x, float[1] sum) => (float[1] loss, float[1] next) <float[1] w = {1}> {
      next = Add (sum, x)
      loss = Mul (next, w)
    }"""
    with compile_model(
        text, "cpu", "--train=sgd:lr=0", "--trainable=w", "--state=next=sum"
    ) as step:
        step.run({"x": [2]})
        with pytest.raises(salicon.Error, match="not finite"):
            step.run({"x": [np.nan]})
        assert step.run({"x": [3]})[0] == 5


def test_check_that_fails_within_a_loop_changes_nothing(target):
    text = """step (int64[3] ids) => (float loss) <float[4] w = {1, 2, 3, 4}, float zero = {0}> {
      loss = Scan (zero, ids) <num_scan_inputs = 1,
        body = iteration (float sum, int64 id) => (float next) {
          picked = Gather (w, id)
          next = Add (sum, picked)
        }>
    }"""
    with compile_model(text, target, "--train=sgd:lr=1", "--trainable=w") as model:
        with pytest.raises(salicon.Error) as error:
            model.run({"ids": np.array([1, 9, 2])})
        assert error.value.status == salicon.Status.CHECK_FAILED
        assert list(model.read_variable("w")) == [1, 2, 3, 4]
        model.run({"ids": np.array([1, 1, 2])})
        assert list(model.read_variable("w")) == [1, 0, 2, 4]


def dense_pair(dtype="float"):
    """A loss whose gradients, of about `factor`, pass through a product."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 21]>
      step ({dtype}[16, 16] x, float factor) => (float loss) {{
        hidden = MatMul (x, first)
        y = MatMul (hidden, second)
        wide = Cast <to = 1> (y)
        sum = ReduceSum <keepdims = 0> (wide)
        loss = Mul (sum, factor)
      }}""")
    for name in ("first", "second"):
        weight = np.eye(16, dtype=np.float32 if dtype == "float" else np.float16)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


@pytest.mark.parametrize(("dtype", "flags"), [("float", ["--precision=fp16"]), ("float16", [])])
def test_fp16_scales_the_loss_and_keeps_fp32_weights(target, dtype, flags):
    """The gradients are below fp16's range, and the update is below its spacing at 1."""
    with compile_model(dense_pair(dtype), target, "--train=sgd:lr=100", *flags) as model:
        x = np.ones((16, 16), model.inputs[0].dtype)
        model.run({"x": x, "factor": np.float32(2**-26)})
        weights = model.read_variable("first")
        assert weights.dtype == np.float32
        np.testing.assert_allclose(np.eye(16) - weights, 100 * 16 * 2**-26, rtol=0.01)


def test_fp16_overflow_skips_steps_until_the_scale_fits(target):
    with compile_model(dense_pair(), target, "--train=sgd:lr=1e-6", "--precision=fp16") as model:
        inputs = {"x": np.ones((16, 16), np.float32), "factor": np.float32(200)}
        for scale in (512, 256):
            model.run(inputs)
            assert model.read_variable("main/loss_scale") == scale
            assert (model.read_variable("first") == np.eye(16)).all()
        model.run(inputs)
        assert model.read_variable("main/steps") == 1

        model.write_variable("main/steps_at_scale", 1999)
        model.run(inputs)
        assert model.read_variable("main/loss_scale") == 512


def test_batch_may_vary(tmp_path):
    network = small_network()
    model = onnx.load(export(network, tmp_path / "model.onnx"))
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_param = "n"
    with compile_model(model, "cpu", STEP[0], "--train=sgd:lr=1", "--dim=n=1..6") as step:
        data = {name: each[:4] for name, each in batch(0).items()}
        their_loss(network, data).backward()
        step.run(data)
        weight = network[0].weight
        assert (
            relative_error(step.read_variable("0.weight"), (weight - weight.grad).detach()) < 1e-5
        )

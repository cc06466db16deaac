"""Which weights a step trains, and libraries of several entries."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import salicon
from support import compile_model, saliconc, to_file
from support.compiler import to_proto

MIXED = """g (float[2, 4] x, int64[2] ids) => (float loss) {
  centred = Sub (x, pixel_mean)
  turned = Transpose (dense)
  product = MatMul (centred, turned)
  biased = Add (product, bias)
  normal = BatchNormalization (biased, gamma, beta, running_mean, running_var)
  looked_up = Gather (embedding, ids)
  angles = Gather (sines, ids)
  placed = Sum (normal, looked_up, angles)
  masked = MatMul (placed, head)
  shifted = Add (masked, head_bias)
  wide = Mul (shifted, half)
  rows = Gather (mask, ids)
  hidden = Mul (wide, rows)
  loss = ReduceMean <keepdims = 0> (hidden)
}"""
WEIGHTS = ["dense", "bias", "gamma", "beta", "embedding", "head", "head_bias"]


def mixed(**metadata):
    random = np.random.default_rng(0)
    vectors = "pixel_mean", "bias", "gamma", "beta", "running_mean", "running_var"
    shapes = dict.fromkeys(vectors, 4) | {"dense": (4, 4), "embedding": (8, 4), "head": (4, 1)}
    arrays = {name: random.random(shape) for name, shape in (shapes | {"head_bias": 1}).items()}
    arrays["sines"] = np.sin(np.arange(8)[:, None] * [1, 0.5, 0.2, 0.1])
    arrays |= {"mask": np.tri(4), "half": np.array([0.5]), "spare": np.ones(3)}
    model = to_proto(MIXED)
    model.graph.initializer.extend(from_array(np.float32(v), name) for name, v in arrays.items())
    onnx.helper.set_model_props(model, metadata)
    return model


def summary(folder, model, *flags, status=0):
    command = to_file(model, folder), "--target=cpu", "-o", folder / "libx.so", *flags
    return saliconc(*command, status=status).stderr


def listed(text, heading):
    return set(re.search(rf"{heading}.*:\n\s+(.*)\n", text)[1].split(", "))


def test_tensors_in_doubt_are_refused_with_the_flag_for_the_rest(tmp_path):
    text = summary(tmp_path, mixed(), "--train=sgd", status=1)
    assert "learnt or fixed: mask, sines\n" in text
    text = summary(tmp_path, mixed(), "--train=sgd", *re.search(r"try: (.*)", text)[1].split())
    assert listed(text, "trains") == set(WEIGHTS)
    assert listed(text, "leaves +running statistics") == {"running_mean", "running_var"}
    assert listed(text, "fixed tables") == {"pixel_mean"}
    assert listed(text, "other tensors") == {"sines", "mask"}
    assert listed(text, "scalars") == {"half"}


def test_embeddings_are_weights_and_a_losss_own_tables_are_not(tmp_path):
    model = to_proto("""g (int64[3, 2] ids, float[3, 2, 1] mask, int64[2] classes) => (float loss)
      <int64[1] first = {0}> {
      looked_up = Gather (embedding, ids)
      masked = Mul (looked_up, mask)
      all, last = GRU <hidden_size = 2> (masked, inputs, recurrent, "", "", first_state)
      scores = Squeeze (last, first)
      loss = SoftmaxCrossEntropyLoss (scores, classes, class_weights)
    }""")
    shapes = {"embedding": (9, 4), "inputs": (1, 6, 4), "recurrent": (1, 6, 2), "class_weights": 2}
    arrays = {name: np.random.default_rng(0).uniform(-1, 1, each) for name, each in shapes.items()}
    arrays["embedding"][0] = 0
    arrays["first_state"] = np.zeros((1, 2, 2))
    model.graph.initializer.extend(from_array(np.float32(v), name) for name, v in arrays.items())
    text = summary(tmp_path, model, "--train=sgd")
    assert listed(text, "trains") == {"embedding", "inputs", "recurrent"}
    assert listed(text, "fixed tables") == {"class_weights", "first_state"}


def test_layer_that_constant_folding_named_twice_is_one_weight(tmp_path):
    model = to_proto("""g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
      "onnx::MatMul_1" = Identity (w)
      hidden = MatMul (x, w)
      y = MatMul (hidden, "onnx::MatMul_1")
    }""")
    model.producer_name = "pytorch"
    assert listed(summary(tmp_path, model, "--train=sgd", "--loss=mse"), "trains") == {"w"}


def test_flag_comes_before_metadata_and_metadata_before_use(tmp_path):
    model = mixed(trainable="head, bias")
    text = summary(tmp_path, model, "--train=sgd")
    assert listed(text, "trainable metadata") == {"head", "bias"}
    assert listed(text, "other weights") == set(WEIGHTS) - {"head", "bias"}
    text = summary(tmp_path, model, "--train=sgd", "--trainable=head*,half,spare")
    assert listed(text, "named by --trainable") == {"head", "head_bias", "half", "spare"}
    assert listed(text, "does not depend on") == {"spare"}
    assert "--train sgd --trainable" in saliconc("inspect", tmp_path / "libx.so").stdout


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--train=adamax", 2, "--train is one of sgd, nesterov, adagrad"),
        ("--train=adam:rho=0.5", 2, "has no setting 'rho'\n  it has: beta1, beta2, eps, lr"),
        ("--train=adam:beta1=1", 2, "beta1 must be below 1"),
        ("--train=sgd:lr=fast", 2, "lr needs a number"),
        ("--train=sgd --clip-norm=0", 2, "--clip-norm needs a number above 0"),
        ("--clip-norm=1", 2, "--clip-norm requires --train"),
        ("--train=sgd --gradients=head", 2, "excludes"),
        ("--train=sgd --mode=test", 2, "--mode is model, train or eval"),
        ("--train=sgd --trainable=tail", 1, "--trainable 'tail' matches no weight"),
        ("--train=sgd --trainable=spare", 1, "the loss depends on none of the weights"),
        ("--train=sgd --max-norm=bias=3:1", 1, "needs axis 1 of 'bias', which is 4 f32"),
        ("--train=sgd --output=hidden", 1, "gradients need a loss as the first output"),
        ("--entry=main", 2, "which the library already has"),
        ("--entry=a-b", 2, "a name of letters, digits and _"),
    ],
)
def test_wrong_flags_are_refused(tmp_path, flags, status, words):
    assert words in summary(tmp_path, mixed(), *flags.split(), status=status)
    assert not (tmp_path / "libx.so").exists()


def chain(folder, name, first=2, checks=False):
    """x * first * second, summed. With `checks`, x is looked up by an index."""
    text = f"""g (float[n, 1] x, int64[1] row) => (float loss)
      <float[1, 1] first = {{{first}}}, float[1, 1] second = {{3}}> {{
      picked = {"Gather (x, row)" if checks else "Identity (x)"}
      hidden = MatMul (picked, first)
      y = MatMul (hidden, second)
      loss = ReduceSum <keepdims = 0> (y)
    }}"""
    onnx.save(to_proto(text), folder / name)
    return folder / name


def test_steps_from_two_files_and_an_evaluation_share_weights(target, tmp_path):
    other = chain(tmp_path, "other.onnx", checks=True)
    flags = ["--dim=n=1..4", "--train=sgd:lr=0.5", "--trainable=first"]
    flags += [f"--entry=other={other}", "--train=sgd:lr=2", "--trainable=second"]
    flags += ["--entry", "hidden", "--output=hidden", "--dim=n=1", "--precision=model"]
    inputs = {"x": np.ones((1, 1), np.float32), "row": np.array([0])}
    with compile_model(chain(tmp_path, "one.onnx"), target, *flags) as model:
        assert list(model.entries) == ["main", "other", "hidden"]
        assert model.run(inputs)[0] == 6
        assert model.run({"x": inputs["x"]}, entry="hidden")[0] == 0.5
        assert model.run(inputs, entry="other")[0] == 1.5
        with pytest.raises(salicon.Error, match="Gather"):
            model.run(inputs | {"row": np.array([1])}, entry="other")
        assert [model.read_variable(name) for name in ("first", "second")] == [0.5, 2]

        report = model.report
        assert set(report["entries"]) == {"other", "hidden"}
        regions = "weights", "variables", "arena", "state", "staging"
        assert report["total_bytes"] == sum(report[f"{each}_bytes"] for each in regions)
        assert "model_run_hidden(" in model.header.read_text()


def test_files_that_disagree_on_a_weight_are_refused(tmp_path):
    flags = "--dim=n=1", "--train=sgd", f"--entry=other={chain(tmp_path, 'other.onnx', first=5)}"
    text = summary(tmp_path, chain(tmp_path, "one.onnx"), *flags, status=1)
    assert "entries share the weight 'first' by its name, but" in text


def test_memory_limit_counts_what_other_entries_hold(tmp_path):
    """Each entry alone would fit, with its own weights and the hidden layer whole."""
    paths = []
    for seed in range(2):
        model = to_proto("""g (float[512, 64] x) => (float[512, 64] y) {
          hidden = MatMul (x, up)
          y = MatMul (hidden, down)
        }""")
        for name, shape in {"up": (64, 1024), "down": (1024, 64)}.items():
            weight = np.random.default_rng(seed).random(shape, np.float32)
            model.graph.initializer.append(from_array(weight, name))
        paths.append(tmp_path / f"{seed}.onnx")
        onnx.save(model, paths[-1])
    report = tmp_path / "report.json"
    flags = f"--entry=other={paths[1]}", "--memory-limit=2800KiB", f"--report={report}"
    text = summary(tmp_path, paths[0], *flags)
    assert "main: " in text
    assert "other: " in text
    assert json.loads(report.read_text())["total_bytes"] <= 2800 << 10

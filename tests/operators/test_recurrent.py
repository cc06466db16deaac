import numpy as np
import pytest

from support import compile_model
from support.counted import check_counted, random_inputs, with_weights
from support.operator_model import OperatorModel

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, SIZE = 5, 3, 4, 6


def add_layer(model, kind, x, lengths=None, is_full=True, **attributes):
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[kind] * SIZE
    states = 2 if kind == "LSTM" else 1
    operands = [
        x,
        model.random(directions, width, FEATURES),
        model.random(directions, width, SIZE) / 2,
    ]
    if is_full:
        state = (BATCH, directions, SIZE) if attributes.get("layout") else (directions, BATCH, SIZE)
        operands += [model.random(directions, 2 * width), lengths]
        operands += [model.random_input(*state) for _ in range(states)]
        operands += [model.random(directions, 3 * SIZE)] * (kind == "LSTM")
    model.output(kind, *operands, hidden_size=SIZE, results=1 + states, **attributes)


@pytest.mark.parametrize("kind", GATES)
def test_layers_run_in_every_direction_to_each_sequences_length(target, kind):
    model = OperatorModel()
    x = model.input(model.random(STEPS, BATCH, FEATURES), ["steps", "batch", FEATURES])
    lengths = model.input(np.int32([5, 1, 3]), ["batch"])
    add_layer(model, kind, x, is_full=False)
    add_layer(model, kind, x, direction="reverse", clip=0.8)
    add_layer(model, kind, x, lengths, direction="bidirectional")
    model.check(target, "--dim", "steps=1..9", "--dim", "batch=1..4")


def test_layers_take_their_variants_and_activations(target):
    model = OperatorModel()
    x = model.random_input(STEPS, BATCH, FEATURES)
    add_layer(model, "GRU", x, linear_before_reset=1)
    add_layer(model, "LSTM", x, input_forget=1)
    names = ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "Elu", "ScaledTanh"]
    scales = {"activation_alpha": [0.3, 0.1, 0.7, 1.5], "activation_beta": [0.4, 0.6]}
    add_layer(model, "LSTM", x, direction="bidirectional", activations=names, **scales)
    # onnxruntime's RNN aborts without both values for each direction, needed or not.
    scales = {"activation_alpha": [0.2, 0.5], "activation_beta": [0.1, 0.0]}
    for names in [["Affine", "ThresholdedRelu"], ["Relu", "Softplus"]]:
        add_layer(model, "RNN", x, direction="bidirectional", activations=names, **scales)
    model.check(target, tolerance=1e-4)


def test_a_layer_with_the_batch_first_is_the_same_layer_transposed(target):
    source = """g (float[3,5,4] x, float[2,24,4] w, float[2,24,6] r, float[3,2,6] start)
        => (float[3,5,2,6] y, float[3,2,6] c, float[5,2,3,6] usual_y, float[2,3,6] usual_c) {
      y, h, c = LSTM<direction = "bidirectional", layout = 1>(x, w, r, , , start, start)
      steps = Transpose<perm = [1, 0, 2]>(x)
      first = Transpose<perm = [1, 0, 2]>(start)
      usual_y, usual_h, usual_c = LSTM<direction = "bidirectional">(steps, w, r, , , first, first)
    }"""
    model = compile_model(source, target)
    random = np.random.default_rng(0)
    inputs = {each.name: random.standard_normal(each.shape, np.float32) for each in model.inputs}
    y, c, usual_y, usual_c = model.run(inputs)
    np.testing.assert_allclose(y, usual_y.transpose(2, 0, 1, 3), atol=1e-5)
    np.testing.assert_allclose(c, usual_c.transpose(1, 0, 2), atol=1e-5)


def test_a_long_sequence_takes_no_more_kernels_than_a_short_one():
    def kernels(steps):
        source = f"""g (float[{steps},2,4] x, float[1,24,4] w, float[1,24,6] r)
            => (float[{steps},1,2,6] y) {{ y = LSTM(x, w, r) }}"""
        return len(compile_model(source, "cpu").report["kernels"])

    assert kernels(1000) == kernels(3)


def wide_layer(kind, size, batch, shape=None, **attributes):
    model = OperatorModel()
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[kind] * size
    operands = [
        model.input(model.random(3, batch, FEATURES), shape),
        model.random(directions, width, FEATURES),
        model.random(directions, width, size) / np.float32(size**0.5),
        model.random(directions, 2 * width),
        model.input(np.arange(batch, dtype=np.int32) % 3 + 1, shape and shape[1:2]),
    ]
    results = 3 if kind == "LSTM" else 2
    model.output(kind, *operands, hidden_size=size, results=results, **attributes)
    return model


def is_stepwise(compiled):
    (kernel,) = (each for each in compiled.report["kernels"] if each["template"] == "recurrence")
    return kernel["config"]["stepwise"] == 1


@pytest.mark.parametrize(
    ("kind", "size", "batch", "attributes"),
    [
        ("LSTM", 131, 11, {"direction": "bidirectional"}),
        ("GRU", 152, 2, {"direction": "reverse"}),
        ("GRU", 150, 1, {"linear_before_reset": 1}),
        ("RNN", 260, 70, {}),
    ],
)
def test_a_wide_layer_shares_each_step_among_tasks(target, kind, size, batch, attributes):
    model = wide_layer(kind, size, batch, ["steps", "batch", FEATURES], **attributes)
    assert is_stepwise(model.check(target, "--dim=steps=1..5", f"--dim=batch=1..{batch}"))


def test_a_narrow_layer_runs_whole_sequences_in_one_task(target):
    assert not is_stepwise(wide_layer("LSTM", 45, 6, direction="bidirectional").check(target))


@pytest.mark.parametrize("size", [72, 136])
def test_recurrent_weights_take_the_precision(target, size):
    exact = wide_layer("LSTM", size, 2).check(target)
    rounded = wide_layer("LSTM", size, 2).check(target, "--precision=fp16", tolerance=1e-2)
    assert rounded.report["weights_bytes"] < exact.report["weights_bytes"] - 4 * size * size


@pytest.mark.parametrize(("size", "for_a_step"), [(32, 0), (128, 1)])
def test_an_lstm_takes_at_most_one_launch_a_step(cuda, size, for_a_step):
    source = f"""g (float[20,2,4] x) => (float[] y) {{
      y = LSTM<direction = "bidirectional", hidden_size = {size}>(x, w, r)
    }}"""
    model = with_weights(source, w=(2, 4 * size, 4), r=(2, 4 * size, size))
    counts = check_counted(model, random_inputs(x=(20, 2, 4)), limit=1e-5)
    assert counts["launches"] <= 20 * for_a_step + 3

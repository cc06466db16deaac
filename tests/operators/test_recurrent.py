import numpy as np
import pytest

from support import compile_model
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

"""--memory-limit: each trade keeps the results, and each refusal tells the truth."""

import json
import re
import shlex

import numpy as np
import onnx
import pytest

from support import compile_model, reference_outputs, relative_error, saliconc, to_file
from support.compiler import to_proto
from support.random_graphs import RandomGraph

SAME = "Conv<pads = [1, 1, 1, 1]>"
HOURGLASS = f"""
    hourglass (float[N,3,H,16] x, float[16,3,3,3] w1, float[16,16,3,3] w2, float[16,16,3,3] w3,
               float[2,16,3,3] w4) => (float[N,2,H,16] y) <float[4] twice = {{1, 1, 2, 2}}> {{
        a = {SAME}(x, w1)  b = Relu(a)  c = {SAME}(b, w2)  d = Relu(c)
        e = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(d)  f = {SAME}(e, w3)
        g = Resize(f, , twice)  h = Add(g, b)  y = {SAME}(h, w4)
    }}"""
# What a training step does: the gradient of w2 is a sum over the batch.
GRADIENT = """
    gradient (float[N,16] x, float[16,64] w1, float[64,64] w2) => (float loss, float[64,64] dw) {
        a = MatMul(x, w1)  h = Tanh(a)  b = MatMul(h, w2)  y = Tanh(b)
        loss = ReduceSumSquare<keepdims = 0>(y)
        squares = Mul(y, y)  cubes = Mul(squares, y)  dy = Sub(y, cubes)
        flipped = Transpose(h)  dw = MatMul(flipped, dy)
    }"""
# The mean is over the whole batch, so no slice of it can be finished alone.
CENTRED = """
    centred (float[N,4] x, float[4,64] w1, float[64,4] w2) => (float[N,4] y)
            <int64[1] batch = {0}> {
        a = MatMul(x, w1)  h = Tanh(a)  mean = ReduceMean(h, batch)  c = Sub(h, mean)
        t = Tanh(c)  y = MatMul(t, w2)
    }"""
# The sine keeps it from being fused, and so its scores are in memory.
ATTENTION = """
    attention (float[1,N,8] x, float[8,8] w1, float[8,8] w2) => (float[1,N,8] y) {
        q = MatMul(x, w1)  k = MatMul(x, w2)  flipped = Transpose<perm = [0, 2, 1]>(k)
        scores = MatMul(q, flipped)  bent = Sin(scores)  p = Softmax(bent)  y = MatMul(p, x)
    }"""
# Each product mixes all rows or all columns, and `kept` waits for the end.
MIXER = """
    mixer (float[N,N] x) => (float[N,N] y) {
        kept = MatMul(x, x)  a = MatMul(kept, kept)  s = Tanh(a)  b = MatMul(s, s)
        c = MatMul(b, b)  y = MatMul(c, kept)
    }"""


def with_weights(text):
    """The model, with seeded values for its inputs whose names start with w."""
    model, random = to_proto(text), np.random.default_rng(0)
    for info in [each for each in model.graph.input if each.name.startswith("w")]:
        shape = [extent.dim_value for extent in info.type.tensor_type.shape.dim]
        values = random.normal(0, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, info.name))
        model.graph.input.remove(info)
    return model


def inputs_for(model, **extents):
    (info,) = model.graph.input
    shape = [each.dim_value or extents[each.dim_param] for each in info.type.tensor_type.shape.dim]
    return {"x": np.random.default_rng(1).normal(0, 0.5, shape).astype(np.float32)}


def assert_matches(compiled, model, inputs):
    for actual, expected in zip(
        compiled.run(inputs), reference_outputs(model, inputs), strict=True
    ):
        assert relative_error(actual, expected) < 1e-4


def refusal(model, folder, *flags):
    return saliconc(to_file(model, folder), "-o", folder / "libno.so", *flags, status=1).stderr


def least_limit(model, folder, *flags):
    message = refusal(model, folder, *flags, "--memory-limit=1B")
    return re.search(r"--memory-limit (\d\w+)$", message)[1]


def with_room_for_an_arena_of(kibibytes, model, target, *flags):
    with compile_model(model, target, *flags) as free:
        limit = free.report["total_bytes"] - free.report["arena_bytes"] + 1024 * kibibytes
    compiled = compile_model(model, target, *flags, f"--memory-limit={limit}")
    assert compiled.report["total_bytes"] <= compiled.report["memory_limit_bytes"] == limit
    return compiled


@pytest.mark.parametrize(
    ("text", "extents", "kibibytes"),
    [
        pytest.param(HOURGLASS, {"N": 7, "H": 16}, 80, id="batch"),
        pytest.param(HOURGLASS, {"N": 1, "H": 94}, 80, id="rows"),
        pytest.param(GRADIENT, {"N": 1001}, 200, id="sums"),
        pytest.param(ATTENTION, {"N": 200}, 80, id="queries"),
    ],
)
def test_slices_give_the_same_results_in_less_memory(target, text, extents, kibibytes):
    model = with_weights(text)
    flags = [f"--dim={name}={value}" for name, value in extents.items()]
    with with_room_for_an_arena_of(kibibytes, model, target, *flags) as compiled:
        assert any(" slices, " in trade for trade in compiled.report["trades"])
        assert_matches(compiled, model, inputs_for(model, **extents))


def test_open_dimensions_are_sliced_for_every_value():
    model = with_weights(HOURGLASS)
    with with_room_for_an_arena_of(120, model, "cpu", "--dim=N=1..5", "--dim=H=2..128") as compiled:
        for batch, height in [(5, 128), (1, 2), (3, 38), (2, 90)]:
            assert_matches(compiled, model, inputs_for(model, N=batch, H=height))


def test_statistics_of_the_batch_are_not_taken_a_slice_at_a_time(tmp_path):
    model, flags = with_weights(CENTRED), ["--dim=N=512"]
    limit = least_limit(model, tmp_path, "--target=cpu", *flags)
    with compile_model(model, "cpu", *flags, "--memory-limit", limit) as compiled:
        assert compiled.report["arena_bytes"] < 512 * 64 * 4
        assert_matches(compiled, model, inputs_for(model, N=512))


def test_a_value_that_waits_long_is_computed_twice(tmp_path):
    model, flags = with_weights(MIXER), ["--dim=N=64"]
    limit = least_limit(model, tmp_path, "--target=cpu", *flags)
    with compile_model(model, "cpu", *flags, "--memory-limit", limit) as compiled:
        assert "MatMul 'kept': computed twice instead of kept" in compiled.report["trades"]
        inputs = {"x": inputs_for(model, N=64)["x"] / 4}
        assert_matches(compiled, model, inputs)


def test_winograd_is_given_up_where_its_filters_do_not_fit():
    model = with_weights(
        f"deep (float[1,96,16,16] x, float[96,96,3,3] w) => (float[] y) {{ y = {SAME}(x, w) }}"
    )
    with compile_model(model, "cpu", "--memory-limit=500KiB") as compiled:
        assert compiled.report["trades"] == ["1 of 1 convolutions without Winograd's algorithm"]
        assert_matches(compiled, model, inputs_for(model))


def test_a_table_that_is_looked_up_and_multiplied_by_can_be_held_once():
    by_rows = with_weights("""tied (int64[8] x, float[1024,64] w) => (float[8,1024] y) {
        rows = Gather(w, x)  flipped = Transpose(w)  y = MatMul(rows, flipped) }""")
    by_columns = with_weights("""tied (int64[8] x, float[64,1024] w) => (float[8,1024] y) {
        columns = Gather<axis = 1>(w, x)  rows = Transpose(columns)  y = MatMul(rows, w) }""")
    for model, needs_trade in [(by_rows, False), (by_columns, True)]:
        with compile_model(model, "cpu", "--memory-limit=300KiB") as compiled:
            assert ("nothing is packed" in str(compiled.report["trades"])) == needs_trade
            assert_matches(compiled, model, {"x": np.arange(0, 800, 100)})


def test_a_limit_that_is_met_changes_nothing(tmp_path):
    path = to_file(with_weights(GRADIENT), tmp_path)
    reports = [tmp_path / "free.json", tmp_path / "limited.json"]
    common = [path, "--target=cpu", "--dim=N=64", "-o", tmp_path / "libg.so", "--report"]
    saliconc(*common, reports[0])
    assert (
        "1.40 GiB, met at full speed"
        in saliconc(*common, reports[1], "--memory-limit=1.5 GB").stderr
    )
    free, limited = (each.read_text().partition('"trades"')[2] for each in reports)
    assert free == limited


def test_a_variant_is_kept_if_there_is_room_for_it():
    model = with_weights(GRADIENT)
    flags = ["--dim=N=1..1000", "--tune-for=N=1", "--tune-for=N=1000"]
    with with_room_for_an_arena_of(200, model, "cpu", *flags) as compiled:
        assert compiled.report["variants"] == [{"N": 1}]
        assert "no kernels of its own for --tune-for N=1000" in compiled.report["trades"]
        for batch in (1, 333, 1000):
            assert_matches(compiled, model, inputs_for(model, N=batch))


def test_the_simulator_allocates_the_total_and_a_run_allocates_nothing(cuda, tmp_path):
    model, counters = with_weights(GRADIENT), tmp_path / "counters.json"
    with with_room_for_an_arena_of(200, model, cuda, "--dim=N=1001") as compiled:
        saliconc("run", compiled.path, "--simulate", "--counters", counters)
        counted = json.loads(counters.read_text())
        assert counted["allocated_bytes"] == compiled.report["total_bytes"]
        assert counted["allocations_in_run"] == 0


def test_a_refusal_names_the_peak_and_only_flags_that_fit(tmp_path):
    model, given = with_weights(MIXER), {"--dim": "N=1..128", "--memory-limit": "100KiB"}
    message = refusal(model, tmp_path, "--target=cpu", *map("=".join, given.items()))
    assert re.match(r"error: this model needs \d+ KiB, and --memory-limit is 100 KiB\n", message)
    assert re.search(
        r"peak is at \w+ '\w+'.*, which holds\n    '\w+' \(.* f32, 64.0 KiB\)", message
    )
    assert [each.name for each in tmp_path.iterdir()] == ["model.onnx"]

    remedies = dict(map(shlex.split, message.partition("try: ")[2].split(", or ")))
    assert {"--dim", "--memory-limit"} <= set(remedies)
    for flag, value in remedies.items():
        flags = map("=".join, (given | {flag: value}).items())
        saliconc(tmp_path / "model.onnx", "--target=cpu", "-o", tmp_path / "libyes.so", *flags)


@pytest.mark.parametrize("size", ["", "0", "-1GiB", "2X", "lots", "nan", "1e3", "9999999TiB"])
def test_a_limit_that_is_no_size_is_wrong_usage(size):
    message = saliconc("model.onnx", "--memory-limit", size, status=2).stderr
    assert "--memory-limit" in message


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 4)) for seed in range(60)]
)
def test_a_random_graph_runs_in_the_least_that_its_refusal_names(seed, tmp_path):
    graph = RandomGraph(seed, chains=2, length=8)
    limit = least_limit(graph.model(), tmp_path, "--target=cpu")
    with compile_model(graph.model(), "cpu", "--memory-limit", limit) as compiled:
        for actual, expected in zip(compiled.run(graph.inputs), graph.expected(), strict=True):
            assert relative_error(actual, expected) < 1e-4

"""--assume and --tune-for."""

import itertools

import numpy as np
import pytest

import salicon
from support import compile_model, saliconc, to_file
from support.compiler import to_proto

SCORES = """
scores (float[batch, seq, 4] x) => (float[batch, seq, 4] y) {
    keys = Transpose <perm = [0, 2, 1]> (x)
    weights = MatMul(x, keys)
    y = MatMul(weights, x)
}"""
BOUNDS = ("--dim", "batch=1..8", "--dim", "seq=1..64")


def assert_runs(model, batch, seq):
    x = np.random.default_rng(0).integers(-2, 3, (batch, seq, 4)).astype(np.float32)
    np.testing.assert_array_equal(model.run({"x": x})[0], x @ x.transpose(0, 2, 1) @ x)


def refusal(folder, *flags, status):
    arguments = (to_file(SCORES, folder), "--target", "cpu", *BOUNDS, *flags)
    return saliconc(*arguments, status=status, cwd=folder).stderr


def test_an_assumption_shrinks_the_plan_and_is_checked(target):
    model = compile_model(SCORES, target, *BOUNDS, "--assume", "batch*seq<=128")
    assert model.report["arena_bytes"] < 3 * 64 * 64 * 4  # The bounds alone allow 8 such squares.
    assert model.report["caller_bytes"] == 2 * 128 * 4 * 4
    assert_runs(model, 8, 16)
    assert_runs(model, 2, 64)
    with pytest.raises(salicon.Error, match=r"--assume 'batch\*seq<=128'\n.*batch=3, seq=43"):
        assert_runs(model, 3, 43)
    assert "y: 1x1x4" in saliconc("run", model.path, "--simulate").stdout


@pytest.mark.parametrize(
    ("names", "text", "holds"),
    [
        ("a b", "a + 2 * b - 1 < 9", lambda a, b: a + 2 * b - 1 < 9),
        ("a b", "2<=(a - b)%4<=a/2, b != 2", lambda a, b: 2 <= (a - b) % 4 <= a // 2 and b != 2),
        ("a b", "max(a,b)>3 and -min(a,b)>=-2", lambda a, b: max(a, b) > 3 and min(a, b) <= 2),
        ("a a+1", "a+1 == a + 1", lambda a, b: b == a + 1),
        ("a a+1", '"a"+1 > a+1 && a > 2', lambda a, b: a + 1 > b and a > 2),
        ("2d min(x,y)", "2*2d > min(x,y)", lambda a, b: 2 * a > b),
    ],
)
def test_a_run_is_accepted_just_where_the_condition_holds(names, text, holds):
    proto = to_proto("grid (float[a, b] x) => (float[?, ?] y) { y = Neg(x) }")
    flags = ["--assume", text]
    for extent, name in zip(
        proto.graph.input[0].type.tensor_type.shape.dim, names.split(), strict=True
    ):
        extent.dim_param = name
        flags += ["--dim", f"{name}=1..6"]
    model = compile_model(proto, "cpu", *flags)
    for shape in itertools.product(range(1, 7), repeat=2):
        if holds(*shape):
            assert model.output_shapes({"x": shape}) == [shape]
        else:
            with pytest.raises(salicon.Error, match="--assume"):
                model.output_shapes({"x": shape})


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--assume", "batch*seq"], 2, "a comparison"),
        (["--assume", "batch*<=4"], 2, "batch*<=4\n        ^"),
        (["--assume", "(batch<=4"], 2, "expects ')'"),
        (["--assume", "batch<=4 seq"], 2, "an operator or the end"),
        (["--assume", "(" * 5000], 2, "less nesting"),
        (["--assume", "sequence<=4"], 1, "the dimensions are batch=1..8, seq=1..64"),
        (["--assume", "batch/(seq-1)<=4"], 1, "not always positive"),
        (["--assume", "seq<99999999999999999999"], 1, "too large"),
        (["--assume", "batch*seq>512"], 1, "never holds\n"),
        (["--assume", "batch>seq", "--assume", "seq>=8"], 1, "never holds together with"),
        (["--tune-for", "batch"], 2, "NAME=N"),
        (["--tune-for", "batch=1,"], 2, "NAME=N"),
        (["--tune-for", "batch=1,batch=2"], 2, "'batch' twice"),
        (["--tune-for", "size=1"], 1, "names 'size'"),
        (["--tune-for", "batch=9"], 1, "the model has batch=1..8"),
        (["--tune-for", "batch=8,seq=64", "--assume", "batch*seq<=64"], 1, "rule out"),
    ],
)
def test_a_wrong_flag_is_explained(tmp_path, flags, status, message):
    assert message in refusal(tmp_path, *flags, status=status)


def test_tuned_shapes_take_their_own_kernels_and_all_others_still_run(target):
    requests = ["batch=1", "seq=1, batch=1", "batch=1"]
    flags = [word for request in requests for word in ("--tune-for", request)]
    model = compile_model(SCORES, target, *BOUNDS, *flags)
    assert model.report["variants"] == [{"batch": 1, "seq": 1}, {"batch": 1}]
    tasks = {variant: [] for variant in (0, 1, None)}
    for kernel in model.report["kernels"]:
        tasks[kernel.get("variant")].append(str(kernel["tasks"]))
    assert all(each.isdigit() for each in tasks[0])
    assert not any("batch" in each for each in tasks[1])
    for variant, shape in [(0, (1, 1)), (1, (1, 37)), (None, (5, 1)), (None, (8, 64))]:
        if model.simulator:
            model.simulator.reset_counters()
        assert_runs(model, *shape)
        if model.simulator:
            assert model.simulator.counters()["launches"] == len(tasks[variant])

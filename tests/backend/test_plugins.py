"""Custom operators: their declarations, their place among other kernels, and their failures."""

import json
from pathlib import Path

import numpy as np
import pytest

import salicon
from support import compile_library, compile_model, reference_outputs, saliconc, to_file
from support.counted import random_inputs, with_weights
from support.processors import ForeignModel, needs_qemu

PREAMBLE = '<ir_version: 10, opset_import: ["" : 21, "test" : 1]>\n'
SOURCE = r"""
#include <salicon/plugin.h>

#define EACH(i, n) for (int64_t i = call->thread; i < (n); i += call->threads)
#define IN(type, i) ((const type*)call->inputs[i].data)
#define OUT(type, i) ((type*)call->outputs[i].data)

// Each element plus its position, which tells any other layout, and each row's first element.
SALICON_OPERATOR(number, "operator test.Number; input f32[outer..., n];"
                         "output f32[outer..., n]; output f32[outer...];"
                         "tasks outer; failure it met 13; failure it met 14;") {
  const int64_t n = call->inputs[0].shape[call->inputs[0].rank - 1];
  const int64_t start = call->task * n;
  EACH(i, n) OUT(float, 0)[start + i] = IN(float, 0)[start + i] + (float)(start + i);
  if (call->thread == 0) OUT(float, 1)[call->task] = IN(float, 0)[start];
  const float first = IN(float, 0)[start];
  return first == 13 ? 1 : first == 14 ? 2 : first == 15 ? -7 : 0;
}

// Each row's sum as a share of all: the second phase needs every task of the first.
SALICON_OPERATOR(shares, "operator test.Shares; input f32[m, n]; output f32[m];"
                         "workspace 4 * m; tasks m, 1; threads 1;") {
  const int64_t m = call->inputs[0].shape[0], n = call->inputs[0].shape[1];
  float* sums = (float*)call->workspace;
  float sum = 0;
  if (call->phase == 0) {
    EACH(i, n) sum += IN(float, 0)[call->task * n + i];
    sums[call->task] = sum;
    return 0;
  }
  EACH(i, m) sum += sums[i];
  EACH(i, m) OUT(float, 0)[i] = sums[i] / sum;
  return 0;
}

SALICON_OPERATOR(settings, "operator test.Settings; type T = f32, i32; input T[n]; optional T[n];"
                           "attribute int repeats; attribute float gain = 0.5;"
                           "attribute ints steps = [1, 2]; attribute floats gains = [];"
                           "attribute string mode = plain; require n % 2 == 0;"
                           "output f32[7]; output T[n / 2, repeats]; threads 1;") {
  const salicon_attribute* given = call->attributes;
  float* out = OUT(float, 0);
  out[0] = (float)given[0].integer;
  out[1] = given[1].real;
  out[2] = (float)given[2].integers[given[2].count - 1];
  out[3] = given[3].count > 0 ? given[3].reals[0] : 0;
  out[4] = given[4].text[0];
  out[5] = (float)call->input_count;
  out[6] = (float)call->inputs[0].type;
  EACH(i, call->outputs[1].size) OUT(int32_t, 1)[i] = 0;
  return 0;
}
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("a $plugin's folder") / "operators.c"
    path.write_text(SOURCE)
    return f"--plugin={path}"


def number(x):
    return x + np.arange(x.size, dtype=np.float32).reshape(x.shape), x[..., 0]


NUMBER = PREAMBLE + "m (float[N, 3, 5] x) => (float[] y, float[] z) { y, z = test.Number(x) }"


def test_one_launch_gives_both_outputs_at_any_size(target, plugin):
    with compile_model(NUMBER, target, plugin, "--dim=N=0..9", "--tune-for=N=2") as model:
        assert len(model.report["kernels"]) == 2, "one for the variant, and one for the rest"
        for count in (9, 2, 0, 1):
            inputs = random_inputs(x=(count, 3, 5))
            for actual, expected in zip(model.run(inputs), number(inputs["x"]), strict=True):
                np.testing.assert_array_equal(actual, expected)


def test_a_failure_is_a_status_with_its_message(target, plugin):
    with compile_model(NUMBER, target, plugin, "--dim=N=1") as model:
        for value, message in {13: "it met 13", 14: "it met 14", 15: "returned an error"}.items():
            with pytest.raises(salicon.Error, match=f"Number 'y': .*{message}") as failure:
                model.run({"x": np.full((1, 3, 5), value, np.float32)})
            assert failure.value.status == salicon.Status.CHECK_FAILED
        assert model.run({"x": np.ones((1, 3, 5), np.float32)})[1].sum() == 3


@pytest.mark.parametrize(("precision", "limit"), [("model", 1e-5), ("fp16", 1e-2)])
def test_it_gets_dense_fp32_between_convolutions(target, plugin, precision, limit):
    text = """m (float[2, 16, 6, 6] x) => (float[] y) {{
        a = Conv(x, w)
        {}
        joined = Concat <axis = 1> (b, a)
        y = Conv(joined, v)
    }}"""
    shapes = {"w": (16, 16, 3, 3), "v": (8, 32, 1, 1)}
    twin = with_weights(text.format("b = Add(a, positions)"), **shapes, positions=(2, 16, 4, 4))
    twin.graph.initializer[2].raw_data = np.arange(512, dtype=np.float32).tobytes()
    custom = with_weights(PREAMBLE + text.format("b, unread = test.Number(a)"), **shapes)
    inputs = random_inputs(x=(2, 16, 6, 6))
    with compile_model(custom, target, plugin, f"--precision={precision}") as model:
        (expected,) = reference_outputs(twin, inputs)
        assert np.abs(model.run(inputs)[0] - expected).max() < limit * np.abs(expected).max()


def test_phases_share_a_planned_workspace(target, plugin):
    text = PREAMBLE + "m (float[M, 7] x) => (float[M] y) { y = test.Shares(x) }"
    with compile_model(text, target, plugin, "--dim=M=1..1000") as model:
        x = np.abs(random_inputs(x=(300, 7))["x"])
        np.testing.assert_allclose(model.run({"x": x})[0], x.sum(1) / x.sum(), rtol=1e-4)
        assert "workspace of shares" in json.dumps(model.report)


def test_it_runs_in_a_loop_and_on_state(target, plugin):
    text = """m (int64 n, float[2, 3] past, float[2, 3] x) => (float[2, 3] present, float[] rows) {
        start = Add(past, x)
        last, rows = Loop(n, , start) <body = b (int64 i, bool go, float[2, 3] carried)
                => (bool again, float[2, 3] next, float[2] firsts) {
            again = Identity(go)
            next, firsts = test.Number(carried)
        }>
        present, unread = test.Number(last)
    }"""
    flags = plugin, "--state=present=past", "--dim=n=0..3000"
    with compile_model(PREAMBLE + text, target, *flags) as model:
        state = np.zeros((2, 3), np.float32)
        for count in (3, 0, 2):
            (rows,) = model.run({"n": np.array(count), "x": np.full((2, 3), 0.25, np.float32)})
            state += 0.25
            assert len(rows) == count
            for row in rows:
                state, firsts = number(state)
                np.testing.assert_array_equal(row, firsts)
            state = number(state)[0]


def test_attributes_types_and_optional_inputs_reach_the_kernel(target, plugin):
    text = """m (float[4] x, int32[6] i) => (float[] a, float[] b, float[] c, int32[] d) {
        a, b = test.Settings <repeats = 3> (x)
    c, d = test.Settings <repeats = 1, gain = 2.0, steps = [9], gains = [0.25], mode = "z"> (i, i)
    }"""
    with compile_model(PREAMBLE + text, target, plugin) as model:
        a, b, c, d = model.run({"x": np.zeros(4, np.float32), "i": np.zeros(6, np.int32)})
    assert a.tolist() == [3, 0.5, 2, 0, ord("p"), 1, 1]
    assert c.tolist() == [1, 2, 9, 0.25, ord("z"), 2, 6]
    assert (b.shape, b.dtype, d.shape, d.dtype) == ((2, 3), np.float32, (3, 1), np.int32)


def test_it_joins_the_cuda_graph(cuda, plugin):
    text = "m (float[4, 7] x) => (float[] y) { a = Relu(x) b = test.Shares(a) y = Exp(b) }"
    with compile_model(PREAMBLE + text, cuda, plugin, simulate=True) as model:
        model.simulator.reset_counters()
        model.run({"x": np.ones((4, 7), np.float32)})
        counters = model.simulator.counters()
    assert (counters["graph_launches"], counters["launches"]) == (1, 4)


def test_a_cu_file_takes_the_place_of_a_c_file_on_cuda(target, plugin, tmp_path):
    path = tmp_path / "fast.cu"
    path.write_text("""#include <salicon/plugin.h>
    SALICON_OPERATOR(shares, "operator test.Shares; input f32[m, n]; output f32[m]; threads 2;") {
          static_cast<float*>(call->outputs[0].data)[threadIdx.x] = 7;
          return 0;
        }""")
    text = "m (float[2, 2] x) => (float[] y) { a, b = test.Number(x) y = test.Shares(a) }"
    with compile_model(PREAMBLE + text, target, f"--plugin={path}", plugin) as model:
        (y,) = model.run({"x": np.full((2, 2), 0.5, np.float32)})
    assert y.tolist() == ([7, 7] if target == "cuda" else [0.25, 0.75])


@needs_qemu
@pytest.mark.parametrize("arch", ["aarch64", "x86-64-v2,x86-64-v3"])
def test_it_is_compiled_for_each_processor(plugin, arch):
    inputs = random_inputs(x=(2, 3, 5))
    outputs = ForeignModel(NUMBER, arch, plugin, "--dim=N=2").run(inputs)
    np.testing.assert_array_equal(outputs[0], number(inputs["x"])[0])


def test_a_changed_header_of_the_plugin_is_seen(target, tmp_path):
    (tmp_path / "one.c").write_text("""#include <salicon/plugin.h>
        #include "value.h"
        SALICON_OPERATOR(one, "operator test.One; input f32[1]; output f32[]; threads 1;") {
          *(float*)call->outputs[0].data = VALUE;
          return 0;
        }""")
    text = PREAMBLE + "m (float[1] x) => (float y) { y = test.One(x) }"
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}\n")
        flags = "--plugin", tmp_path / "one.c", "--depfile", tmp_path / "rule.d"
        with compile_model(text, target, *flags) as model:
            assert model.run({"x": np.zeros(1, np.float32)})[0] == value
    assert "value.h" in (tmp_path / "rule.d").read_text()


@pytest.mark.parametrize(
    ("node", "flags", "message"),
    [
        ("y = test.Shares(x)", [], 'input 0 is 3 f32\n  that is at "input f32[m, n]"'),
        ("y = test.Number(i)", [], "input 0 is 4 i64"),
        ("y = test.Number(x, x)", [], "input 1 is not supported"),
        ("y = test.Number <gain = 1.0> (x)", [], "attribute 'gain' is not supported"),
        ("y = test.Settings(x)", [], "attribute 'repeats' is missing"),
        ("y = test.Settings <repeats = 1> (x)", [], "it requires n % 2 == 0"),
        ("y = test.Missing(x)", [], "--plugin FILE"),
        ("y = test.Missing(x)", [], "an ONNX function"),
        ("a = Mul(x, w) y = test.Number(a)", ["--loss=mse", "--gradients=w"], "Number 'y'"),
    ],
)
def test_a_node_that_does_not_fit_is_refused(tmp_path, plugin, node, flags, message):
    text = f"m (float[3] x, int64[4] i) => (float[3] y) <float[3] w = {{1, 2, 3}}> {{ {node} }}"
    model = to_file(PREAMBLE + text, tmp_path)
    assert message in saliconc(model, plugin, *flags, "--target=cpu", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("declaration", "body", "message"),
    [
        ("input f32[n];", "return 0;", 'must start with "operator DOMAIN.NAME;"'),
        ("operator test.A; inputs f32[n];", "return 0;", "no statement starts with that word"),
        ("operator test.A; input f32[n]; output f32[m];", "return 0;", "declared as m"),
        ("operator test.A; input f32[n; output f32[n];", "return 0;", "expected ','"),
        ("operator test.A; input f32[n];", "return 0;", "declares no output"),
        ("operator test.A; input f32[n]; output f32[n / 0];", "return 0;", "must be positive"),
        ("operator test.A; input f32[n]; attribute int n = 2;", "return 0;", "a meaning already"),
        (
            "operator\ttest.A; input f32[3]; output f32[3];",
            "int gettid(); return gettid();",
            "2.28",
        ),
        ("operator test.A; input f32[n]; output f32[n];", "return missing;", "bad.c:2"),
    ],
)
def test_a_faulty_plugin_is_refused(tmp_path, declaration, body, message):
    source = f'#include <salicon/plugin.h>\nSALICON_OPERATOR(a, "{declaration}") {{ {body} }}\n'
    (tmp_path / "bad.c").write_text(source)
    model = to_file(PREAMBLE + "m (float[3] x) => (float[3] y) { y = test.A(x) }", tmp_path)
    refusal = saliconc(model, "--plugin=bad.c", "--target=cpu", cwd=tmp_path, status=1)
    assert message in refusal.stderr
    assert not list(tmp_path.glob("*.so"))


def test_a_plugin_may_be_saved_as_windows_saves_it(tmp_path, plugin):
    path = tmp_path / "windows.c"
    path.write_bytes(b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode())
    libraries = [
        compile_library(NUMBER, "cpu", tmp_path / name / "libm.so", flag, "--dim=N=2")
        for name, flag in {"clean": plugin, "windows": f"--plugin={path}"}.items()
    ]
    assert len(set(map(Path.read_bytes, libraries))) == 1

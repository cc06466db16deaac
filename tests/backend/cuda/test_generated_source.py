"""The CUDA C++ that `--emit-source` writes."""

import re
import subprocess

import numpy as np
import onnx
import pytest

from support import compile_library, compile_model
from support.compiler import to_proto
from support.operator_model import OperatorModel

pytestmark = pytest.mark.usefixtures("cuda")
KERNEL = re.compile(r'((?:^//.*\n)*)^extern "C" .* (\w+)\(\n((?:.*,\n)*.*)\) \{$', re.MULTILINE)
# A declaration with no value, or the left of an assignment.
DEFINITION = re.compile(r"(?<=[\w>)]) (\w+)(?:\[\d+\])?;|(\w+)(?=(?:\[[^\]]*\])? = )")


def kernels_in(folder):
    """The comment lines and the parameters' names of each kernel."""
    source = (folder / "model.cu").read_text()
    return [
        (comment.splitlines(), [each.split()[-1] for each in parameters.split(",")])
        for comment, _, parameters in KERNEL.findall(source)
    ]


def every_kind_of_kernel():
    m = OperatorModel(opset=23)
    x = m.random_input(64, 256)
    m.output("Relu", m.node("MatMul", x, m.random(256, 64)))
    m.output("MatMul", m.random_input(16, 4096), m.random(4096, 33))
    m.output("MatMul", m.random_input(1, 256), m.random(256, 64))
    m.output("Conv", m.random_input(1, 64, 52, 52), m.random(64, 1, 3, 3), group=64, pads=[1] * 4)
    m.output("Conv", m.random_input(1, 64, 28, 28), m.random(64, 64, 3, 3), pads=[1] * 4)
    for operator in ("Softmax", "LogSoftmax", "Transpose", "ReduceSum"):
        m.output(operator, x)
    m.output("Softmax", m.random_input(2, 40_000))
    m.output("LayerNormalization", x, m.random(256))
    m.output("RMSNormalization", x, m.random(256))
    m.output("CumSum", x, 1)
    m.output("Concat", x, m.random_input(64, 1), axis=1)
    indices = m.input(np.zeros((1, 256), np.int64))
    m.output("GatherElements", x, indices)
    m.output("ScatterElements", x, indices, m.random_input(1, 256), reduction="add")
    m.output("Neg", m.random_input(1))
    m.output("Neg", m.input(m.random(5), ["n"]))
    q, k = m.random_input(1, 2, 64, 16), m.random_input(1, 1, 2000, 16)
    m.output("Attention", q, q, q, is_causal=1)
    m.output("Attention", m.random_input(1, 1, 4, 16), k, k)
    return m.proto()


def test_a_kernel_says_what_it_computes_and_names_its_tensors(tmp_path):
    model = to_proto("""g (float[batch, 96] x, float[96, 80] w) => (float[] y) {
      [up] product = MatMul (x, w)
      [activation] y = Relu (product)
    }""")
    flags = "--precision=fp16", "--dim=batch=1..64", f"--emit-source={tmp_path}"
    compile_library(model, "cuda", tmp_path / "libmodel.so", *flags)
    (comment,), parameters = kernels_in(tmp_path)[-1]
    assert re.fullmatch(
        r"// MatMul 'up', Relu 'activation': f16 \[batch, 96\] x \[96, 80\], tensor_cores.*",
        comment,
    )
    assert {"in_x", "out_y", "dimension_batch"} < set(parameters)


def test_steps_that_differ_only_in_names_share_a_kernel_that_lists_them(tmp_path):
    text = """g (float[8] a, float[8] b) => (float[] c, float[] d) {
      [first] c = Neg (a)
      [second] d = Neg (b)
    }"""
    compile_library(text, "cuda", tmp_path / "libmodel.so", f"--emit-source={tmp_path}")
    comment = [f"// Neg '{name}': f32 [8] -> f32 [8], general." for name in ("first", "second")]
    assert kernels_in(tmp_path) == [(comment, ["in_a", "out_c"])]


def test_any_bytes_in_a_name_stay_inside_the_comment(tmp_path):
    escapes = {
        b"\n#error": r"\n#error",
        b"\r#error": r"\r#error",
        b"\\": r"\\",
        b"??/": "??/",
        b"*/ /*": "*/ /*",
        b"\xff\xc3": r"\xff\xc3",
        b"\0": r"\x00",
        "é层".encode(): "é层",
    }
    dimension = "n\n#error \\"
    m = OperatorModel()
    for _ in escapes:
        m.output("Neg", m.input(m.random(4), [dimension]))
    model = m.proto()
    # Protobuf's Python takes only UTF-8, so the bytes go in once the model is serialised.
    for index, (node, name) in enumerate(zip(model.graph.node, escapes, strict=True)):
        node.name = f"@{index}" + "@" * len(name)
    data = model.SerializeToString()
    for index, name in enumerate(escapes):
        data = data.replace(b"@%d" % index + b"@" * len(name), b"@%d" % index + name)
    path = tmp_path / "model.onnx"
    path.write_bytes(data)

    flags = f"--dim={dimension}=1..4", f"--emit-source={tmp_path}"
    compiled = compile_model(path, "cuda", *flags)
    results = compiled.run({port.name: np.ones(3, "f") for port in model.graph.input})
    assert np.array_equal(results, -np.ones((len(escapes), 3)))
    ((comment, parameters),) = kernels_in(tmp_path)
    shape = r"f32 [n\n#error \\]"
    assert comment == [
        f"// Neg '@{index}{name}': {shape} -> {shape}, general."
        for index, name in enumerate(escapes.values())
    ]
    assert parameters[-1] == "dimension_n_error"


def test_parameters_are_distinct_and_never_keywords_or_macros(tmp_path):
    names = ["float", "NAN", "lane", "a.b", "a_b", "a__b", "7", "层", "/", "x" * 99]
    ports = [onnx.helper.make_tensor_value_info(name, 1, [4]) for name in [*names, "threadIdx"]]
    node = onnx.helper.make_node("Sum", names, ["threadIdx"])
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", ports[:-1], ports[-1:]))
    compiled = compile_model(model, "cuda", f"--emit-source={tmp_path}")
    (y,) = compiled.run({name: np.full(4, 2**i, "f") for i, name in enumerate(names)})
    assert (y == 2 ** len(names) - 1).all()
    ((_, parameters),) = kernels_in(tmp_path)
    expected = f"in_float in_NAN in_lane in_a_b in_a_b_2 in_a_b_3 in_7 in in_2 in_{'x' * 48}"
    assert sorted(parameters) == sorted([*expected.split(), "out_threadIdx"])

    headers = "-include", "cuda_fp16.h", "-include", "cuda_bf16.h"
    command = ["nvcc", "-E", "-Xcompiler=-dM", *headers, tmp_path / "model.cu"]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "#define NAN" in macros
    assert not re.findall(
        r"#define (?:in|out|weights|workspace|status|dim|dimension)[_ (].*", macros
    )


@pytest.mark.parametrize(("precision", "arch"), [("model", "sm_75"), ("fp16", "sm_80")])
def test_no_kernel_has_an_empty_block_or_a_variable_that_it_never_reads(precision, arch, tmp_path):
    flags = (
        f"--precision={precision}",
        f"--arch={arch}",
        "--dim=n=1..9",
        f"--emit-source={tmp_path}",
    )
    compile_library(every_kind_of_kernel(), "cuda", tmp_path / "libmodel.so", *flags)
    _, *functions = (tmp_path / "model.cu").read_text().split('\nextern "C" ')
    assert len(functions) > 20
    for function in functions:
        signature, body = function.split(") {\n", 1)
        defined = {declared or assigned for declared, assigned in DEFINITION.findall(body)}
        read = re.findall(r"\w+", signature + DEFINITION.sub(" ", body))
        assert defined
        assert not defined - set(read), signature
        assert not re.search(r"\{\s*\}\n", body), signature

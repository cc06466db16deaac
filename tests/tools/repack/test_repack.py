"""New weights for a built library are right, or are refused by a tensor's name."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import salicon
from support import (
    compile_library,
    compile_model,
    reference_outputs,
    relative_error,
    saliconc,
    to_file,
    training,
)
from support.compiler import to_proto
from support.counted import random_inputs, with_weights
from support.random_graphs import RandomGraph
from support.replacing import (
    compile_replaceable,
    error_after_repack,
    repack_into,
    retrained,
    with_values,
)

NETWORK = with_weights(
    """network (float[N, 8, 9, 9] x) => (float[N, 1] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w)
        positive = Abs(variance)
        b = BatchNormalization(a, scale, shift, mean, positive)
        c = PRelu(b, slope)
        d = Conv <pads = [1, 1, 1, 1]> (c, v, bias)
        e = Conv <pads = [1, 1, 1, 1]> (d, twin, twin_bias)
        f = Mul(e, gain)
        g = Flatten(f)
        y = Gemm(g, dense, last)
    }""",
    w=(32, 8, 3, 3),
    **dict.fromkeys(["scale", "shift", "mean", "variance", "bias", "twin_bias"], (32,)),
    **dict.fromkeys(["slope", "gain", "last"], (1,)),
    **dict.fromkeys(["v", "twin"], (32, 32, 3, 3)),
    dense=(32 * 81, 1),
)
# As a network starts: with ones, zeros and equal layers, which an ordinary build would rely on.
FRESH = with_values(NETWORK, scale=1, shift=0, mean=0, variance=1, gain=1, last=0, bias=0)
FRESH = with_values(FRESH, twin_bias=0, v=0.01, twin=0.01)
IMAGES = random_inputs(x=(2, 8, 9, 9))


def refusal(compiled, *sources):
    with pytest.raises(salicon.Error) as error:
        repack_into(compiled, *sources)
    assert error.value.diagnostics[0].code == "weights-mismatch"
    assert not compiled.path.with_name("new.weights").exists()
    return str(error.value)


@pytest.fixture(scope="module")
def fresh():
    with compile_replaceable(FRESH, "cpu", "--dim=N=2") as compiled:
        yield compiled


@pytest.mark.parametrize(
    ("flag", "limit"),
    [("--tune-for=N=2", 1e-4), ("--precision=fp16", 1e-2), ("--memory-limit=1GiB", 1e-4)],
)
def test_a_fresh_network_takes_trained_weights(target, flag, limit):
    with compile_replaceable(FRESH, target, "--dim=N=1..4", flag) as compiled:
        before = compiled.path.read_bytes()
        assert error_after_repack(compiled, NETWORK, IMAGES) < limit
        assert compiled.path.read_bytes() == before


def test_every_plan_takes_them(target):
    arch = {"cpu": "x86-64-v2,x86-64-v3,x86-64-v4", "cuda": "sm_75,sm_80"}[target]
    with compile_replaceable(FRESH, target, "--dim=N=2", f"--arch={arch}") as compiled:
        assert error_after_repack(compiled, NETWORK, IMAGES) < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_take_other_weights(seed):
    graph = RandomGraph(seed)
    with compile_replaceable(graph.model(), "cpu") as compiled:
        assert error_after_repack(compiled, retrained(graph.model(), least=2), graph.inputs) < 1e-3


@pytest.mark.parametrize("library", ["libnet.so", "libnet.a"])
def test_the_same_model_gives_the_same_file_with_no_other_program(tmp_path, library):
    flags = "--dim=N=2", "--weights=replaceable"
    compile_library(NETWORK, "cpu", tmp_path / library, *flags)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/saliconc").symlink_to(shutil.which("saliconc"))
    original = (tmp_path / "net.weights").rename(tmp_path / "original").read_bytes()
    command = "repack", library, to_file(NETWORK, tmp_path), "-o", "again.weights"
    summary = saliconc(*command, cwd=tmp_path, env={"PATH": str(tmp_path / "bin")})
    assert "0 of its 13 tensors have changed" in summary.stdout + summary.stderr
    assert (tmp_path / "again.weights").read_bytes() == original


def test_names_do_not_count_nor_where_the_exporter_put_a_weight():
    renamed = onnx.compose.add_prefix(NETWORK, "other/", rename_inputs=False, rename_outputs=False)
    tensor = renamed.graph.initializer.pop(0)
    renamed.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
    with compile_replaceable(FRESH, "cpu", "--dim=N=2") as compiled:
        assert error_after_repack(compiled, renamed, IMAGES) < 1e-4


def test_branches_may_use_one_name_for_two_weights():
    text = """m (bool c, float[2] x) => (float[2] y) {{
        y = If(c) <then_branch = t () => (float[2] a) <float[2] w = {{{}}}> {{ a = Mul(x, w) }},
                   else_branch = e () => (float[2] b) <float[2] w = {{{}}}> {{ b = Mul(x, w) }}>
    }}"""
    with compile_replaceable(text.format("1, 1", "1, 1"), "cpu") as compiled:
        repack_into(compiled, to_proto(text.format("2, 3", "4, 5")))
        runs = [{"c": np.array(c), "x": np.ones(2, np.float32)} for c in (True, False)]
        assert [compiled.run(each)[0].tolist() for each in runs] == [[2, 3], [4, 5]]


def test_another_graph_is_refused_by_name(fresh):
    other = with_values(NETWORK)
    other.graph.node[3].op_type = "Mul"
    assert "at Mul, which makes 'c'\n  there the library has PRelu" in refusal(fresh, other)

    other = with_values(NETWORK)
    other.graph.node[0].attribute[0].ints[:] = [2, 2, 0, 0]
    assert "at Conv, which makes 'a'" in refusal(fresh, other)

    other = with_values(NETWORK)
    other.graph.node[7].input[0] = "d"
    assert "at Flatten, which makes 'g'" in refusal(fresh, other)

    other = with_values(NETWORK)
    other.graph.initializer[-1].CopyFrom(numpy_helper.from_array(np.zeros((2592, 3), "f"), "dense"))
    assert "'dense' is 2592x3 f32, and the library takes 2592x1 f32" in refusal(fresh, other)


def test_a_folded_scale_must_be_finite(fresh):
    assert "'gain': a scale that is folded" in refusal(fresh, with_values(FRESH, gain=np.inf))


@pytest.mark.parametrize(
    ("nodes", "initializer", "new"),
    [
        ("y = Reshape(x, k)", "int64[2] k = {2, 2}", [1, 4]),
        ("y = Resize(x, , k)", "float[2] k = {1, 2}", [2, 1]),
        ("y = Pow(x, k)", "float k = {2}", 2.5),
        ("s = Cast <to = 7> (k) y = Reshape(x, s)", "int32[2] k = {2, 2}", [1, 4]),
    ],
)
def test_a_value_that_shaped_the_kernels_is_refused(nodes, initializer, new):
    text = f"m (float[4, 1] x) => (float[] y) <{initializer}> {{ {nodes} }}"
    with compile_replaceable(text, "cpu") as compiled:
        assert "'k' has changed" in refusal(compiled, with_values(text, k=new))


ATTENTION = """m (float[2, 40, 8] q) => (float[] y) <float scale = {0.5}> {
    k = Transpose <perm = [0, 2, 1]> (q)
    scores = MatMul(q, k)
    scaled = Mul(scores, scale)
    masked = Add(scaled, mask)
    p = Softmax(masked)
    y = MatMul(p, q)
}"""


def test_a_bias_of_zeros_can_be_learnt_and_a_causal_mask_cannot(target):
    learnt = with_weights(ATTENTION, mask=(40, 40))
    with compile_replaceable(with_values(learnt, mask=0), target) as compiled:
        assert "'scale' has changed" in refusal(compiled, with_values(learnt, scale=2))
        assert error_after_repack(compiled, learnt, random_inputs(q=(2, 40, 8))) < 1e-5
    causal = with_values(learnt, mask=np.triu(np.full((40, 40), -np.inf), 1))
    with compile_replaceable(causal, target) as compiled:
        assert "'mask' has changed" in refusal(compiled, learnt)


def quantised(most, seed):
    model = to_proto("""m (float[8, 64] x) => (float[] y)
        <float step = {0.02}, uint8 offset = {120}, float unit = {0.01}, int8 zero = {0}> {
        codes = QuantizeLinear(x, step, offset)
        a = DequantizeLinear(codes, step, offset)
        b = DequantizeLinear(w, unit, zero)
        y = MatMul(a, b)
    }""")
    codes = np.random.default_rng(seed).integers(-most, most, (64, 32), np.int8)
    model.graph.initializer.append(numpy_helper.from_array(codes, "w"))
    return model


def test_quantised_weights_keep_their_range_and_their_zero_point():
    inputs = random_inputs(x=(8, 64))
    with compile_replaceable(quantised(64, 0), "cpu", "--arch=x86-64-v2") as compiled:
        assert "'w': weights that were from -64 to 64" in refusal(compiled, quantised(127, 1))
        assert "'zero': a zero point" in refusal(compiled, with_values(quantised(64, 1), zero=3))
        recalibrated = with_values(quantised(64, 1), step=0.03, offset=100, unit=0.5)
        assert error_after_repack(compiled, recalibrated, inputs) < 1e-5


@pytest.mark.parametrize("accuracy", [0, 4])
def test_int4_weights_are_replaced(target, accuracy):
    def model(seed):
        text = f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        m (float[3, 64] x) => (float[] y) {{ y = com.microsoft.MatMulNBits
            <K = 64, N = 48, bits = 4, block_size = 32, accuracy_level = {accuracy}> (x, w, s) }}"""
        proto = retrained(with_weights(text, s=(96,)), seed=seed)
        codes = np.random.default_rng(seed).integers(256, size=(48, 2, 16), dtype=np.uint8)
        proto.graph.initializer.append(numpy_helper.from_array(codes, "w"))
        return proto

    with compile_replaceable(model(0), target) as compiled:
        error = error_after_repack(compiled, model(1), random_inputs(x=(3, 64)))
    assert error < (2e-2 if accuracy else 1e-5)


def test_tied_weights_are_stored_once_and_must_stay_equal():
    text = "m (int64[3] i) => (float[] y) { rows = Gather(table, i) y = MatMul(rows, head) }"
    apart = with_weights(text, table=(256, 32), head=(32, 256))

    def tied(seed):
        table = np.random.default_rng(seed).normal(size=(256, 32))
        return with_values(apart, table=table, head=table.T)

    with compile_replaceable(tied(0), "cpu") as compiled:
        assert compiled.path.with_name("model.weights").stat().st_size < 1.5 * 4 * 256 * 32
        assert "'table' and 'head': a table and the layer" in refusal(compiled, apart)
        assert error_after_repack(compiled, tied(1), {"i": np.array([0, 7, 255])}) < 1e-5


def test_a_weight_that_was_shared_cannot_become_two():
    text = "m (float[2, 4] x) => (float[] y) {{ a = MatMul(x, w) y = MatMul(a, {}) }}"
    with compile_replaceable(with_weights(text.format("w"), w=(4, 4)), "cpu") as compiled:
        parted = with_weights(text.format("v"), w=(4, 4), v=(4, 4))
        assert "'w' and 'v' differ" in refusal(compiled, parted)


def train(path, folder, *flags):
    """Returns a checkpoint, and the model with its weights."""
    with compile_model(path, "cpu", "--loss=cross-entropy", "--train=adam:lr=0.1", *flags) as step:
        for seed in range(3):
            step.run(training.batch(seed))
        step.save_checkpoint(folder / "trained.safetensors")
    saliconc("export", path, folder / "trained.safetensors", "-o", folder / "trained.onnx")
    return folder / "trained.safetensors", folder / "trained.onnx"


def test_a_checkpoint_gives_what_its_export_gives(target, tmp_path):
    network = training.small_network(training.nn.BatchNorm2d(4)).eval()
    path = training.export(network, tmp_path / "network.onnx")
    checkpoint, exported = train(path, tmp_path, "--mode=train")
    inputs = {"x": training.batch(9)["x"]}
    with compile_replaceable(path, target) as compiled:
        before = compiled.run(inputs)[0]
        repack_into(compiled, checkpoint)
        (expected,) = reference_outputs(exported, inputs)
        assert relative_error(compiled.run(inputs)[0], expected) < 1e-5
        assert relative_error(before, expected) > 0.1


def test_a_training_step_starts_from_the_new_weights(tmp_path):
    path = training.export(training.small_network(), tmp_path / "network.onnx")
    other = retrained(onnx.load(path))
    with compile_replaceable(path, "cpu", "--loss=cross-entropy", "--train=adam") as compiled:
        repack_into(compiled, other)
        for tensor in other.graph.initializer:
            assert (compiled.read_variable(tensor.name) == numpy_helper.to_array(tensor)).all()


def test_what_a_checkpoint_lacks_stays_as_it_was_compiled(tmp_path):
    def checkpoint_of(*names):
        flags = "--dim=N=2", "--loss=mse", "--train=sgd:lr=0.01", "--trainable", ",".join(names)
        with compile_model(NETWORK, "cpu", *flags) as step:
            step.run(IMAGES | {"target": np.ones((2, 1), np.float32)})
            step.save_checkpoint(tmp_path / "some")
            return with_values(NETWORK, **{name: step.read_variable(name) for name in names})

    def error_from(*sources):
        repack_into(compiled, *sources)
        compiled.path.with_name("new.weights").unlink()
        return relative_error(compiled.run(IMAGES)[0], reference_outputs(trained, IMAGES)[0])

    with compile_replaceable(NETWORK, "cpu", "--dim=N=2") as compiled:
        trained = checkpoint_of("dense", "scale")
        assert error_from(tmp_path / "some") < 1e-4
        # A file that has replaced the library's own is no source for the rest.
        salicon.repack(compiled.path, FRESH, compiled.path.with_name("model.weights"))
        assert "no file gives 'v'" in refusal(compiled, tmp_path / "some")
        trained = checkpoint_of("gain")
        assert error_from(NETWORK, tmp_path / "some") < 1e-4


def test_a_checkpoint_of_another_model_is_refused(fresh, tmp_path):
    checkpoint, _ = train(training.export(training.small_network(), tmp_path / "m.onnx"), tmp_path)
    assert "has no weight '0.bias'" in refusal(fresh, checkpoint)


SCALE = "m (float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {1}> { y = MatMul(x, w) }"


def test_a_source_that_fits_two_entries_must_name_one(tmp_path):
    other = to_file(with_values(SCALE, w=2), tmp_path)
    with compile_model(SCALE, "cpu", "--train=sgd:lr=4") as step:
        step.run({"x": [[1]]})
        step.save_checkpoint(tmp_path / "trained")

    with compile_replaceable(SCALE, "cpu", f"--entry=other={other}") as compiled:
        assert "its graph fits both 'main' and 'other'" in refusal(compiled, to_proto(SCALE))
        assert "'w' fits both 'main' and 'other'" in refusal(compiled, tmp_path / "trained")
        sources = {"other": with_values(SCALE, w=20), "main": tmp_path / "trained"}
        compiled.load_weights(salicon.repack(compiled.path, sources, tmp_path / "new.weights"))
        assert [compiled.run({"x": [[1]]}, entry=each)[0] for each in sources] == [20, -3]


def test_a_variable_comes_from_either_of_its_files(tmp_path):
    flags = f"--entry=step={to_file(SCALE, tmp_path)}", "--train=sgd"
    with compile_replaceable(SCALE, "cpu", *flags) as compiled:
        sources = {"step": with_values(SCALE, w=9)}
        compiled.load_weights(salicon.repack(compiled.path, sources, tmp_path / "new.weights"))
        assert compiled.run({"x": [[1]]})[0] == 9


def test_a_name_with_slashes_is_not_taken_for_an_optimisers(tmp_path):
    with compile_model(
        onnx.compose.add_prefix(to_proto(SCALE), "dense/"), "cpu", "--train=adam"
    ) as step:
        step.save_checkpoint(tmp_path / "trained")
    with compile_replaceable(SCALE, "cpu") as compiled:
        assert "has no weight 'dense/w'" in refusal(compiled, tmp_path / "trained")


def test_weights_in_a_functions_branch_and_in_no_node_are_replaced():
    text = """<ir_version: 10, opset_import: ["" : 21, "own" : 1]>
    m (bool c, float[2] x) => (float[2] y) <float[2] w = {{1, 2}}, float[2] unread = {{{0}}}> {{
        a = Mul(x, w)
        y = own.Scale(c, a)
    }}
    <domain: "own", opset_import: ["" : 21]>
    Scale (c, a) => (b) {{
        b = If(c) <then_branch = t () => (float[2] r) <float[2] w = {{{0}}}> {{ r = Mul(a, w) }},
                   else_branch = e () => (float[2] s) {{ s = Neg(a) }}>
    }}"""
    with compile_replaceable(
        text.format("3, 4"), "cpu", "--output=y", "--output=unread"
    ) as compiled:
        repack_into(compiled, to_proto(text.format("10, 20")))
        outputs = compiled.run({"c": np.array(True), "x": np.ones(2, np.float32)})
        assert np.concatenate(outputs).tolist() == [10, 40, 10, 20]


def test_recipes_of_format_1_still_pack_the_same_bytes(tmp_path):
    """The file has only the two sections that `repack` reads, of a library for this model."""
    text = """m (float[1, 2, 1] x) => (float[] y) <float[1, 2, 1] w = {3, 5}, float s = {2}> {
        a = Conv(x, w)
        y = Mul(a, s)
    }"""
    packed = salicon.repack(
        Path(__file__).with_name("recipes-1.elf"), to_proto(text), tmp_path / "a.weights"
    )
    assert np.frombuffer(packed.read_bytes(), np.float32, 2, 4096).tolist() == [6, 10]


def test_a_library_takes_only_its_own_weights(fresh, tmp_path):
    other = compile_library(
        FRESH, "cpu", tmp_path / "libother.so", "--dim=N=2", "--weights=external"
    )
    before = fresh.run(IMAGES)[0]
    with pytest.raises(salicon.Error, match="another library's"):
        fresh.load_weights(tmp_path / "other.weights")
    assert (fresh.run(IMAGES)[0] == before).all()
    with pytest.raises(salicon.Error, match="another library's"):
        salicon.load(other, weights=fresh.path.with_name("model.weights"))
    with pytest.raises(salicon.Error, match="--weights replaceable"):
        salicon.repack(other, NETWORK, tmp_path / "new.weights")


def test_a_pickle_has_the_new_weights():
    with compile_replaceable(FRESH, "cpu", "--dim=N=2") as compiled:
        repack_into(compiled, NETWORK)
        assert (
            pickle.loads(pickle.dumps(compiled)).run(IMAGES)[0] == compiled.run(IMAGES)[0]
        ).all()


def test_quantising_is_refused(tmp_path):
    flags = "--dim=N=2", "--weights=replaceable", "--quantize=int8"
    refused = saliconc(to_file(NETWORK, tmp_path), *flags, cwd=tmp_path, status=1)
    assert "cannot be replaceable" in refused.stderr

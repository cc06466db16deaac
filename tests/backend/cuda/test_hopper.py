"""Matmuls and convolutions for sm_90a: `wgmma`, bulk tensor copies, clusters and stream-K."""

import re

import numpy as np
import pytest
from onnx import numpy_helper

from support import compile_model, reference_outputs
from support.counted import random_inputs, run_counted, with_weights
from support.machine_code import check_machine_code
from support.tuning import listed_groups, pinned, pinned_at_random

pytestmark = pytest.mark.usefixtures("cuda")
HOPPER = ("--target=cuda", "--arch=sm_90a")
FP16 = "--precision=fp16"
slow = pytest.mark.slow


def tiles(tile, teams=1, cluster=1):
    return rf"warpgroup_tiles block_tile={tile}x.* teams={teams} cluster={cluster}"


def stream(tile, cluster=1):
    return rf"warpgroup_stream block_tile={tile}x.* cluster={cluster}"


class Layers:
    """A model of independent layers, so that one run of nvcc serves many kernels."""

    def __init__(self):
        self.inputs, self.weights, self.lines, self.patterns = {}, {}, [], {}

    def add(self, pattern, text, x, **weights):
        """`text` makes `y` of `x`. Its node `z` is pinned, and reads a value that is stored."""
        own = len(self.patterns)
        self.inputs[f"x{own}"] = x
        self.weights |= {f"{name}{own}": shape for name, shape in weights.items()}
        names = "|".join(["x", "y", "z", "a", "b", *weights])
        self.lines.append(re.sub(rf"\b({names})\b", rf"\g<1>{own}", text))
        self.patterns[f"z{own}"] = pattern

    def gemm(self, pattern, m, n, k):
        text = "a = Softsign (x)  z = Gemm (a, w, c)  y = Relu (z)"
        self.add(pattern, text, (m, k), w=(k, n), c=(n,))

    def conv(self, pattern, image, filters, attributes=""):
        attributes = f"<{attributes}>" if attributes else ""
        text = f"a = Softsign (x)  z = Conv {attributes} (a, w)  y = Relu (z)"
        self.add(pattern, text, image, w=filters)

    def check(self, folder, *flags, limit=1e-3, sizes=({},), random=None):
        """Returns the generated source, and the counts of a run at the last of `sizes`."""
        inputs = ", ".join(
            f"float[{', '.join(map(str, shape))}] {name}" for name, shape in self.inputs.items()
        )
        outputs = ", ".join(f"float[] y{i}" for i in range(len(self.lines)))
        body = "\n".join(self.lines)
        model = with_weights(f"g ({inputs}) => ({outputs}) {{ {body} }}", **self.weights)
        if random:
            flags = pinned_at_random(model, folder, "warpgroup", random, *HOPPER, *flags)[1:]
        else:
            flags = pinned(model, folder, self.patterns, *HOPPER, *flags)[1:]
        with compile_model(model, "cuda", *flags, "--emit-source", folder, simulate=True) as ours:
            check_machine_code(ours.path)
            for values in sizes:
                shapes = {
                    name: [values.get(extent, extent) for extent in shape]
                    for name, shape in self.inputs.items()
                }
                arrays = random_inputs(**shapes)
                counts = run_counted(ours, arrays, reference_outputs(model, arrays), limit)
                # The arrival counters are left as they were found, and the sums have one order.
                first, second = ours.run(arrays), ours.run(arrays)
                assert all(map(np.array_equal, first, second))
        return (folder / "model.cu").read_text().split('extern "C"', 1)[1], counts


def test_each_schedule_is_right_on_ragged_shapes(tmp_path):
    layers = Layers()
    layers.gemm(tiles("128x64", cluster=2), 300, 72, 200)
    layers.gemm(tiles("128x32", teams=2), 128 * 270 - 5, 8, 72)
    layers.gemm(stream("64x32"), 70, 41, 4104)
    layers.conv(tiles("64x32"), (2, 64, 9, 7), (24, 64, 3, 3), "pads = [1, 1, 1, 1]")
    source, counts = layers.check(tmp_path, FP16)
    assert "copyPixels" in source
    assert "asyncCopy" not in source
    assert counts["warpgroup_flops"] == counts["tensor_core_flops"]


@slow
@pytest.mark.parametrize("result", ["fp16", "fp32"])
def test_every_tile_is_right(tmp_path, result):
    text = "g (float16[999, 520] x) => (float[] y) { a = Cast <to = 1> (x) y = MatMul (a, w) }"
    sample = with_weights(text, w=(520, 600))
    (group,) = listed_groups(sample, tmp_path, *HOPPER, FP16)[1]["groups"]
    kernels = [each["kernel"] for each in group["candidates"]]
    layers = Layers()
    for i, kernel in enumerate(each for each in kernels if each.startswith("warpgroup_tiles")):
        layers.gemm(re.sub(r"stages=\d", "stages=.", kernel), 270 + i, 280, 712)
    assert len(layers.lines) > 25
    types = [f"--io-type=y{i}={result}" for i in range(len(layers.lines))]
    _, counts = layers.check(tmp_path, FP16, *types)
    assert counts.shared_excess == 1


@slow
def test_a_block_takes_tile_after_tile(tmp_path):
    layers = Layers()
    layers.gemm(tiles("128x256", cluster=2), 128 * 135, 256, 136)
    layers.gemm(tiles("128x128", teams=2, cluster=2), 128 * 135, 384, 72)
    layers.gemm(tiles("64x128", teams=2), 64 * 133, 120, 712)
    layers.gemm(tiles("128x128", teams=2), 128 * 70, 257, 64)
    layers.check(tmp_path, FP16)


@slow
def test_stream_k_evens_out_a_ragged_wave(tmp_path):
    layers = Layers()
    layers.gemm(stream("128x64", cluster=2), 128 * 142, 64, 3000)
    layers.gemm(stream("64x64"), 64 * 50, 64, 9000)
    layers.gemm(stream("128x256"), 100, 250, 20000)
    _, counts = layers.check(tmp_path, FP16)
    kernel = next(
        each for each in counts["kernels"] if each["blocks"] == 132 and "Gemm" in each["name"]
    )
    assert kernel["busiest_block_tensor_core_flops"] < 1.1 * kernel["tensor_core_flops"] / 132


@slow
@pytest.mark.parametrize(("precision", "limit"), [("bf16", 1e-2), ("tf32", 6e-4)])
def test_each_precision(tmp_path, precision, limit):
    layers = Layers()
    layers.gemm(tiles("128x256", cluster=2), 200, 300, 200)
    layers.gemm(tiles("128x128"), 100, 136, 201)
    layers.conv(tiles("128x64"), (1, 64, 9, 9), (64, 64, 3, 3), "pads = [1, 1, 1, 1]")
    _, counts = layers.check(tmp_path, f"--precision={precision}", limit=limit)
    assert counts["warpgroup_flops"] == counts["tensor_core_flops"] > 0


CONVOLUTIONS = [
    ((3, 64, 11, 10), (64, 64, 3, 3), "pads = [1, 1, 1, 1], strides = [2, 2]"),
    ((2, 64, 12, 13), (40, 64, 3, 2), "pads = [0, 3, 2, 1], strides = [1, 3], dilations = [2, 3]"),
    ((2, 72, 9, 9), (64, 72, 1, 1), "strides = [2, 2]"),
    ((1, 96, 9, 20), (64, 96, 1, 7), "pads = [0, 3, 0, 3]"),
    ((2, 128, 8, 8), (96, 64, 3, 3), "group = 2"),
    ((5, 64, 3, 30), (32, 64, 3, 3), ""),
    ((2, 64, 150), (40, 64, 5), "pads = [4, 1], dilations = [2]"),
    ((2, 64, 4, 5, 6), (16, 64, 3, 2, 3), "pads = [1, 0, 1, 1, 1, 1], strides = [1, 2, 1]"),
]


@slow
def test_convolutions_read_their_images_by_bulk_copies(tmp_path):
    layers = Layers()
    for i, convolution in enumerate(CONVOLUTIONS):
        layers.conv(tiles("64x64", cluster=1 + i % 2), *convolution)
    source, _ = layers.check(tmp_path, FP16)
    assert source.count("copyPixels") == len(CONVOLUTIONS)


@slow
def test_operands_that_are_not_boxes_go_through_the_producer(tmp_path):
    layers = Layers()
    layers.conv(
        tiles("128x256", cluster=2), (2, 24, 12, 12), (256, 24, 3, 3), "pads = [1, 1, 1, 1]"
    )
    layers.conv(tiles("128x128", teams=2), (1, 3, 40, 40), (64, 3, 7, 7), "strides = [2, 2]")
    layers.conv(tiles("64x64"), (1, 64, 30, 30), (64, 64, 2, 2), "strides = [9, 9]")
    layers.gemm(tiles("128x64"), 130, 64, 77)
    layers.add(tiles("128x256"), "z = MatMul (x, w)  y = Relu (z)", (150, 264), w=(264, 200))
    source, counts = layers.check(tmp_path, FP16)
    assert source.count("holdForCopies") == len(layers.lines)
    assert counts.shared_excess < 1.05


@slow
def test_transposed_and_batched_operands(tmp_path):
    layers = Layers()
    for pattern, shape in [(tiles("256x64"), (200, 264)), (tiles("128x64"), (136, 72))]:
        text = "a = Softsign (x)  z = Gemm <transA = 1> (a, w)  y = Relu (z)"
        layers.add(pattern, text, shape, w=(shape[0], 64))
    text = (
        "a = Softsign (x)  b = Transpose <perm = [0, 2, 1, 3]> (a)  z = MatMul (b, w)  y = Relu (z)"
    )
    layers.add(tiles("64x64", cluster=2), text, (2, 70, 3, 72), w=(2, 3, 72, 40))
    text = "a = Softsign (x)  b = Transpose <perm = [0, 2, 1]> (a)  z = MatMul (a, b)  y = Relu (z)"
    layers.add(tiles("128x96"), text, (3, 100, 136))
    layers.check(tmp_path, FP16, limit=2e-3)


@slow
def test_open_shapes(tmp_path):
    layers = Layers()
    text = "a = Softsign (x)  z = MatMul (a, w)  y = Relu (z)"
    layers.add(tiles("128x128", teams=2, cluster=2), text, ("n", "h", 136), w=(136, 200))
    layers.add(stream("64x64", cluster=2), text, ("n", "h", 4096), w=(4096, 64))
    strided = "pads = [1, 1, 1, 1], strides = [2, 2]"
    layers.conv(tiles("128x64", cluster=2), ("n", 64, "h", "v"), (64, 64, 3, 3), strided)
    text = "a = Softsign (x)  b = Transpose (a)  z = MatMul (a, b)  y = Relu (z)"
    layers.add(tiles("64x32"), text, ("h", "v"))
    sizes = [{"n": 1, "h": 1, "v": 1}, {"n": 3, "h": 37, "v": 8}, {"n": 4, "h": 64, "v": 29}]
    bounds = ("--dim=n=1..4", "--dim=h=1..64", "--dim=v=1..80")
    source, _ = layers.check(tmp_path, FP16, *bounds, sizes=sizes, limit=2e-3)
    assert "copyPixels" in source


def add_random_convolution(layers, random):
    axes = random.integers(1, 4)
    taps, strides, dilations = random.integers(1, [[4], [4], [3]], (3, axes))
    pads = random.integers(0, 3, 2 * axes)
    sides = (taps - 1) * dilations + random.integers(1, [90, 14, 5][axes - 1], axes)
    groups = random.choice([1, 1, 2])
    channels, filters = random.choice([5, 24, 32, 64, 96, 128]), random.choice([8, 21, 64, 136])
    lists = {"strides": strides, "dilations": dilations, "pads": pads}
    attributes = ", ".join(f"{name} = {each.tolist()}" for name, each in lists.items())
    image = (random.choice(["n", "2"]), groups * channels, *sides)
    image = tuple(each if each == "n" else int(each) for each in image)
    layers.conv("", image, (groups * filters, channels, *taps), f"{attributes}, group = {groups}")


def add_random_matmul(layers, random):
    m, n, k = (int(random.choice([8, 40, 64, 77, 128, 200, 264])) for _ in range(3))
    extents = {"p": 2, "q": "n", "m": m, "k": k, "j": 3}
    lhs = "".join(random.permutation(list(random.choice(["qmk", "pqmk", "qmkj"]))))
    rhs = "".join(random.permutation([*sorted(set(lhs) & set("pkj")), "o"]))
    result = "".join(random.permutation([*sorted(set(lhs) & set("pqm")), "o"]))
    text = f'a = Softsign (x)  z = Einsum <equation = "{lhs},{rhs}->{result}"> (a, w)  y = Relu (z)'
    layers.add("", text, [extents[it] for it in lhs], w=[extents.get(it, n) for it in rhs])


@slow
@pytest.mark.parametrize(("seed", "precision"), [(0, "fp16"), (1, "tf32")])
def test_random_layers_on_random_tiles(tmp_path, seed, precision):
    random, layers = np.random.default_rng(seed), Layers()
    for _ in range(8):
        add_random_convolution(layers, random)
        add_random_matmul(layers, random)
    flags = (f"--precision={precision}", "--dim=n=1..3")
    _, counts = layers.check(
        tmp_path, *flags, sizes=[{"n": 1}, {"n": 3}], random=random, limit=2e-3
    )
    assert counts["warpgroup_flops"] == counts["tensor_core_flops"] > 0


@slow
def test_bytes_are_multiplied_exactly(tmp_path):
    random = np.random.default_rng(0)
    model = with_weights("""g (uint8[200, 400] x, uint8[2, 128, 9, 9] image)
        => (int32[] y, int32[] z) {
      y = MatMulInteger (x, w)
      z = ConvInteger <pads = [1, 1, 1, 1]> (image, filters)
    }""")
    for name, shape in {"w": (400, 136), "filters": (64, 128, 3, 3)}.items():
        weights = random.integers(-64, 64, shape, np.int8)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    inputs = {
        "x": random.integers(0, 256, (200, 400), np.uint8),
        "image": random.integers(0, 256, (2, 128, 9, 9), np.uint8),
    }
    patterns = {"y": tiles("128x192", cluster=2), "z": tiles("64x64")}
    flags = pinned(model, tmp_path, patterns, *HOPPER)[1:]
    with compile_model(model, "cuda", *flags, simulate=True) as ours:
        check_machine_code(ours.path)
        counts = run_counted(ours, inputs, reference_outputs(model, inputs), 1e-12)
    assert counts["warpgroup_flops"] == counts["tensor_core_flops"] > 0

"""Cases that multiply and add: convolutions, matmuls, recurrent layers, transforms, attention."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from bench.cliffs.builder import F32, F64, Builder, Case, single

Shape = Sequence[int]


def _conv(
    shape: Shape,
    out: int,
    window: int,
    *,
    transposed: bool = False,
    group: int = 1,
    stride: int = 1,
    dilation: int = 1,
    pad: int | None = None,
    live: bool = False,
) -> Case:
    """Live filters are an input. Padding keeps the image's size unless it is given."""
    rank = len(shape) - 2
    channels = (shape[1], out // group) if transposed else (out, shape[1] // group)
    filters = (*channels, *[window] * rank)

    def build(b: Builder) -> str:
        positions = shape[0] * math.prod(shape[2:]) // (1 if transposed else stride**rank)
        b.multiply_adds = positions * math.prod(filters)
        return b.op(
            "ConvTranspose" if transposed else "Conv",
            b.input(*shape),
            b.input(*filters) if live else b.weight(*filters),
            group=group,
            strides=[stride] * rank,
            dilations=[dilation] * rank,
            pads=[(window - 1) * dilation // 2 if pad is None else pad] * 2 * rank,
        )

    return build


def _transposed(shape: Shape, out: int, window: int, stride: int, pad: int, group: int = 1) -> Case:
    return _conv(shape, out, window, transposed=True, stride=stride, pad=pad, group=group)


def _depthwise(shape: Shape, window: int) -> Case:
    return _conv(shape, shape[1], window, group=shape[1])


def _between_layers(shape: Shape, middle: Callable[[Builder, str], str]) -> Case:
    """As in a network, where the compiler chooses the layouts on both sides."""

    def pointwise(b: Builder, image: str) -> str:
        b.multiply_adds += math.prod(shape) * shape[1]
        return b.op("Conv", image, b.weight(shape[1], shape[1], *[1] * (len(shape) - 2)))

    def build(b: Builder) -> str:
        inner = b.op("Relu", middle(b, pointwise(b, b.input(*shape))))
        return b.op("GlobalAveragePool", pointwise(b, inner))

    return build


def _inner_depthwise(shape: Shape, window: int) -> Case:
    rank = len(shape) - 2

    def middle(b: Builder, image: str) -> str:
        b.multiply_adds += math.prod(shape) * window**rank
        filters = b.weight(shape[1], 1, *[window] * rank)
        return b.op("Conv", image, filters, group=shape[1], pads=[window // 2] * 2 * rank)

    return _between_layers(shape, middle)


def _counted(multiply_adds: int, case: Case) -> Case:
    def build(b: Builder) -> str | list[str]:
        b.multiply_adds = multiply_adds
        return case(b)

    return build


def _matmul(left: Shape, right: Shape, dtype: DTypeLike = F32) -> Case:
    return _counted(
        math.prod(left) * right[-1],
        lambda b: b.op("MatMul", b.input(*left, dtype=dtype), b.input(*right, dtype=dtype)),
    )


def _einsum(equation: str, multiply_adds: int, *shapes: Shape) -> Case:
    return _counted(
        multiply_adds,
        lambda b: b.op("Einsum", *(b.input(*shape) for shape in shapes), equation=equation),
    )


def _recurrent(kind: str, steps: int, batch: int, width: int, hidden: int, ways: int = 1) -> Case:
    gates = {"LSTM": 4, "GRU": 3}[kind] * hidden
    return _counted(
        ways * steps * batch * gates * (width + hidden),
        lambda b: b.op(
            kind,
            b.input(steps, batch, width),
            *(b.weight(ways, gates, width), b.weight(ways, gates, hidden)),
            b.weight(ways, 2 * gates),
            hidden_size=hidden,
            direction="forward" if ways == 1 else "bidirectional",
        ),
    )


def _open_transform(b: Builder) -> str:
    b.bound(16, n=4096)
    return b.op("DFT", b.input(4, 2048, 1, declared=[4, "n", 1]))


def attention(heads: int, queries: int, keys: int, *, causal: bool = False, bound: int = 0) -> Case:
    """Spelled out as exporters do, unless it is causal."""
    width = 64

    def operand(b: Builder, name: str, length: int) -> str:
        declared: list[int | str] = [1, heads, name if bound else length, width]
        return b.input(1, heads, length, width, declared=declared)

    def build(b: Builder) -> str:
        b.multiply_adds = heads * queries * keys * width * (1 if causal else 2)
        if bound:
            b.bound(q=bound, k=bound)
        q, k, v = operand(b, "q", queries), operand(b, "k", keys), operand(b, "k", keys)
        if causal:
            b.opset = 23
            return b.op("Attention", q, k, v, is_causal=1)
        scores = b.op("MatMul", q, b.op("Transpose", k, perm=[0, 1, 3, 2]))
        scaled = b.op("Mul", scores, b.constant(width**-0.5, F32))
        return b.op("MatMul", b.op("Softmax", scaled), v)

    return build


CASES: dict[str, Case] = {
    "convt_4x4_s2": _transposed((1, 128, 32, 32), 64, 4, 2, 1),
    "convt_2x2_s2": _transposed((1, 128, 64, 64), 64, 2, 2, 0),
    "convt_to_rgb": _transposed((1, 64, 128, 128), 3, 4, 2, 1),
    "convt_1d_k16_s8": _transposed((1, 256, 400), 128, 16, 8, 4),
    "convt_1d_istft": _transposed((1, 1026, 200), 1, 1024, 256, 0),
    "convt_depthwise": _transposed((1, 64, 64, 64), 64, 4, 2, 1, group=64),
    "convt_3d": _transposed((1, 64, 16, 16, 16), 32, 2, 2, 0),
    "conv_groups32": _conv((1, 128, 56, 56), 128, 3, group=32),
    "conv_dilated12": _conv((1, 256, 33, 33), 256, 3, dilation=12),
    "conv_1d_dilated": _conv((1, 64, 16000), 64, 7, dilation=3),
    "conv_1d_stft": _conv((1, 1, 160000), 402, 400, stride=160, pad=0),
    "conv_1d_fir": _conv((1, 1, 160000), 1, 127),
    "conv_1d_depthwise31": _depthwise((1, 512, 500), 31),
    "conv_3d": _conv((1, 32, 16, 32, 32), 32, 3),
    "conv_3d_depthwise": _depthwise((1, 64, 16, 28, 28), 3),
    "conv_depthwise7": _depthwise((1, 96, 56, 56), 7),
    "conv_depthwise31": _depthwise((1, 128, 28, 28), 31),
    "conv_depthwise13": _depthwise((1, 128, 28, 28), 13),
    "conv_depthwise31_c96": _depthwise((1, 96, 28, 28), 31),
    "conv_blur_rgb": _depthwise((1, 3, 512, 512), 11),
    "conv_to_one_channel": _conv((1, 64, 256, 256), 1, 3),
    "conv_sobel": _conv((1, 1, 1024, 1024), 2, 3),
    "conv_live_filters": _conv((1, 128, 32, 32), 128, 3, live=True),
    **{f"inner_depthwise{k}": _inner_depthwise((1, 128, 28, 28), k) for k in (7, 9, 13, 31)},
    "inner_depthwise_1d_31": _inner_depthwise((1, 256, 499), 31),
    "inner_maxpool_3_s2": _between_layers(
        (1, 64, 112, 112),
        lambda b, x: b.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
    ),
    "inner_nearest_x2": _between_layers(
        (1, 64, 64, 64),
        lambda b, x: b.op("Resize", x, "", b.constant([1, 1, 2, 2], F32), mode="nearest"),
    ),
    "col2im": single("Col2Im", (1, 32 * 9, 64 * 64), [64, 64], [3, 3], pads=[1] * 4),
    "matmul_live_1024": _matmul((1024, 1024), (1024, 1024)),
    "matmul_live_vector": _matmul((1, 4096), (4096, 4096)),
    "matmul_live_matvec": _matmul((4096, 4096), (4096, 1)),
    "matmul_live_deep": _matmul((16, 100000), (100000, 16)),
    "matmul_batched_4x4": _matmul((100000, 4, 4), (100000, 4, 4)),
    "matmul_batched_3x3x1": _matmul((100000, 3, 3), (100000, 3, 1)),
    "matmul_batched_49x32": _matmul((192, 49, 32), (192, 32, 49)),
    "matmul_f64": _matmul((512, 512), (512, 512), F64),
    "matmul_f64_weights": _counted(
        2**28,
        lambda b: b.op("MatMul", b.input(256, 1024, dtype=F64), b.weight(1024, 1024, dtype=F64)),
    ),
    "matmul_f64_500": _matmul((500, 500), (500, 500), F64),
    "matmul_i32": _counted(
        2**24, lambda b: b.op("MatMul", *(b.indices(9, 256, 256, dtype=np.int32) for _ in "ab"))
    ),
    "gemm_search": _counted(
        4 * 384 * 50000, lambda b: b.op("Gemm", b.input(4, 384), b.input(50000, 384), transB=1)
    ),
    "einsum_attention": _einsum("bqhd,bkhd->bhqk", 2**26, (2, 256, 8, 64), (2, 256, 8, 64)),
    "einsum_bilinear": _counted(
        2**27,
        lambda b: b.op(
            "Einsum",
            *(b.input(128, 128), b.weight(64, 128, 128), b.input(128, 128)),
            equation="bi,oij,bj->bo",
        ),
    ),
    "einsum_chain": _einsum("ij,jk,kl->il", 2**21, (256, 16), (16, 256), (256, 256)),
    "einsum_masks": _einsum("bqc,bchw->bqhw", 100 * 2**22, (1, 100, 256), (1, 256, 128, 128)),
    "det_3x3": single("Det", (20000, 3, 3)),
    "det_128": lambda b: b.op(
        "Det", b.given((np.eye(128) + b.rng.normal(0, 0.01, (4, 128, 128))).astype(F32))
    ),
    "lstm_b1_h256": _recurrent("LSTM", 200, 1, 256, 256, ways=2),
    "lstm_b32_h256": _recurrent("LSTM", 50, 32, 256, 256),
    "lstm_long_h32": _recurrent("LSTM", 10000, 1, 16, 32),
    "gru_b1_h512": _recurrent("GRU", 100, 1, 128, 512),
    "dft_64x1024": single("DFT", (64, 1024, 1)),
    "dft_65536": single("DFT", (1, 65536, 1)),
    "dft_prime_4099": single("DFT", (2, 4099, 1)),
    "dft_dynamic_2048": _open_transform,
    "stft_400": single("STFT", (1, 48000, 1), 160, np.hanning(400).astype(F32)),
    "stft_1024": single("STFT", (1, 160000, 1), 256, np.hanning(1024).astype(F32)),
    "attention_4k": attention(1, 4096, 4096),
    "attention_8k": attention(1, 8192, 8192),
    "attention_8k_causal": attention(1, 8192, 8192, causal=True),
    "attention_decode_4k": attention(12, 1, 4096),
    "attention_decode_8k": attention(12, 1, 8192),
}

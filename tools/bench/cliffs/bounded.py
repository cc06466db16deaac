"""Cases that run a library far below the upper bounds of its dimensions."""

from collections.abc import Callable

from bench.cliffs.builder import F32, Builder, Case
from bench.cliffs.contractions import attention


def _bounded(
    shape: list[int | str],
    body: Callable[[Builder, str], str | list[str]],
    **sizes: tuple[int, int],
) -> Case:
    """Each size is that of the run, and then the bound."""

    def build(b: Builder) -> str | list[str]:
        b.bound(**{name: most for name, (_, most) in sizes.items()})
        actual = [sizes[each][0] if isinstance(each, str) else each for each in shape]
        return body(b, b.input(*actual, declared=shape))

    return build


def _perceptron(b: Builder, x: str) -> str:
    return b.op("MatMul", b.op("Relu", b.op("MatMul", x, b.weight(512, 2048))), b.weight(2048, 512))


def _convolutions(b: Builder, x: str) -> str:
    for _ in range(3):
        x = b.op("Relu", b.op("Conv", x, b.weight(32, 32, 3, 3), pads=[1] * 4))
    return x


_THOUSAND_OF_16M = (1000, 2**24)

CASES: dict[str, Case] = {
    "bound_attention_4k_at_1x128": attention(12, 1, 128, bound=4096),
    "bound_attention_8k_at_64": attention(2, 64, 64, bound=8192),
    "bound_attention_20k_at_1x128": attention(1, 1, 128, bound=20000),
    "bound_mlp_4096_at_1": _bounded(["n", 512], _perceptron, n=(1, 4096)),
    "bound_conv_1024_at_16": _bounded([1, 32, "h", "w"], _convolutions, h=(16, 1024), w=(16, 1024)),
    "bound_topk_1M_at_1000": _bounded(
        [1, "n"], lambda b, x: b.results(2, "TopK", x, b.constant([1])), n=(1000, 10**6)
    ),
    "bound_sort_1M_at_1000": _bounded(
        [1, "n"], lambda b, x: b.results(2, "TopK", x, b.op("Shape", x, start=1)), n=(1000, 10**6)
    ),
    "bound_sum_16M_at_1000": _bounded(["n"], lambda b, x: b.op("ReduceSum", x), n=_THOUSAND_OF_16M),
    "bound_cumsum_16M_at_1000": _bounded(
        ["n"], lambda b, x: b.op("CumSum", x, b.constant(0)), n=_THOUSAND_OF_16M
    ),
    "bound_nonzero_16M_at_1000": _bounded(
        ["n"],
        lambda b, x: b.op("NonZero", b.op("Greater", x, b.constant(0, F32))),
        n=_THOUSAND_OF_16M,
    ),
    "bound_softmax_1M_at_100": _bounded([8, "n"], lambda b, x: b.op("Softmax", x), n=(100, 10**6)),
    "bound_instancenorm_2048_at_32": _bounded(
        [1, 8, "h", "w"],
        lambda b, x: b.op("InstanceNormalization", x, b.weight(8), b.weight(8)),
        h=(32, 2048),
        w=(32, 2048),
    ),
    "bound_waveform_norm_10min_at_1s": _bounded(
        [1, "n"], lambda b, x: b.op("MeanVarianceNormalization", x, axes=[1]), n=(16000, 9600000)
    ),
    "bound_mean_pool_128k_at_32": _bounded(
        [1, "n", 256], lambda b, x: b.op("ReduceMean", x, b.constant([1])), n=(32, 131072)
    ),
}

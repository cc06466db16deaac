"""Cases that pass over their data once or twice: reductions, pools, movement and arithmetic."""

import numpy as np

from bench.cliffs.builder import F32, F64, Case, single

MILLION = (10**6,)

CASES: dict[str, Case] = {
    "cumsum_1M": single("CumSum", MILLION, 0),
    "cumsum_rows": single("CumSum", (1000, 1000), 1),
    "cumsum_columns": single("CumSum", (1000, 1000), 0),
    "maxpool_13_s1": single("MaxPool", (1, 256, 20, 20), kernel_shape=[13, 13], pads=[6] * 4),
    "maxpool_3_s2": single(
        "MaxPool", (1, 64, 112, 112), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]
    ),
    "maxpool_indices": single(
        "MaxPool", (1, 64, 112, 112), kernel_shape=[2, 2], strides=[2, 2], results=2
    ),
    "avgpool_31_s1": single("AveragePool", (1, 4, 256, 256), kernel_shape=[31, 31], pads=[15] * 4),
    "lrn": single("LRN", (1, 96, 55, 55), size=5),
    "pad_reflect": single("Pad", (1, 64, 256, 256), [0, 0, 3, 3] * 2, mode="reflect"),
    "instancenorm": lambda b: b.op(
        "InstanceNormalization", b.input(1, 64, 256, 256), b.weight(64), b.weight(64)
    ),
    "groupnorm": lambda b: b.op(
        "GroupNormalization", b.input(2, 320, 64, 64), b.weight(320), b.weight(320), num_groups=32
    ),
    "layernorm_width4": lambda b: b.op("LayerNormalization", b.input(500000, 4), b.weight(4)),
    "softmax_channels": single("Softmax", (1, 21, 256, 256), axis=1),
    "softmax_middle": single("Softmax", (64, 512, 64), axis=1),
    "softmax_width2": single("Softmax", (500000, 2)),
    "softmax_150k": single("Softmax", (4, 150000)),
    "softmax_f64": single("Softmax", (512, 2048), dtype=F64),
    "reducesum_columns": single("ReduceSum", (4096, 1024), [0]),
    "reducemax_rows": single("ReduceMax", (4096, 1024), [1]),
    "reducemean_width3": single("ReduceMean", (10**6, 3), [1]),
    "transpose_2048": single("Transpose", (2048, 2048)),
    "transpose_2000": single("Transpose", (2000, 2000)),
    "transpose_to_nhwc": single("Transpose", (1, 64, 256, 256), perm=[0, 2, 3, 1]),
    "transpose_to_nchw": single("Transpose", (1, 256, 256, 64), perm=[0, 3, 1, 2]),
    "transpose_rgb_u8": lambda b: b.op(
        "Transpose", b.indices(255, 1, 1080, 1920, 3, dtype=np.uint8), perm=[0, 3, 1, 2]
    ),
    "depth_to_space": single("DepthToSpace", (1, 48, 256, 256), blocksize=4, mode="CRD"),
    "concat_last_axis": lambda b: b.op("Concat", *(b.input(300000, 1) for _ in range(4)), axis=1),
    "tile": single("Tile", (256, 250), [8, 8]),
    **{
        f"{kind.lower()}_f32": single(kind, MILLION)
        for kind in ("Tanh", "Exp", "Sin", "Erf", "Atan", "Softplus")
    },
    **{
        f"{kind.lower()}_f64": single(kind, MILLION, dtype=F64)
        for kind in ("Tanh", "Exp", "Sigmoid")
    },
    "pow_f32": lambda b: b.op("Pow", b.op("Abs", b.input(*MILLION)), b.constant(2.2, F32)),
    "random_normal": single("RandomNormalLike", MILLION),
}

"""Cases that select, index or sample by their data."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.cliffs.builder import F32, I64, Builder, Case, single

ML = "ai.onnx.ml"


def _boxes(b: Builder, shape: Sequence[int], field: int, sides: tuple[int, int]) -> NDArray[Any]:
    corner = b.rng.uniform(0, field, (*shape, 2))
    return np.concatenate([corner, corner + b.rng.uniform(*sides, corner.shape)], -1).astype(F32)


def _suppression(boxes: int, classes: int, most: int, threshold: float, power: int) -> Case:
    """The higher the power, the fewer scores pass the threshold."""
    return lambda b: b.op(
        "NonMaxSuppression",
        b.given(_boxes(b, (1, boxes), 600, (20, 120))),
        b.given((b.rng.random((1, classes, boxes)) ** power).astype(F32)),
        *(b.constant([most]), b.constant([0.5], F32), b.constant([threshold], F32)),
    )


def _top(shape: Sequence[int], k: int) -> Case:
    return single("TopK", shape, [k], results=2)


def _resize(shape: Sequence[int], scale: float, mode: str = "linear", **attributes: Any) -> Case:
    scales = np.array([1, 1] + [scale] * (len(shape) - 2), F32)
    return single("Resize", shape, None, scales, mode=mode, **attributes)


def _resize_open(b: Builder) -> str:
    b.bound(32, h=2160, w=3840)
    image = b.input(1, 3, 480, 640, declared=[1, 3, "h", "w"])
    return b.op("Resize", image, "", "", b.constant([1, 3, 224, 224]), mode="linear", antialias=1)


def _grid_sample(mode: str) -> Case:
    def build(b: Builder) -> str:
        image = b.input(1, 32, 128, 128)
        grid = b.given(b.rng.uniform(-1, 1, (1, 128, 128, 2)).astype(F32))
        return b.op("GridSample", image, grid, mode=mode)

    return build


def _roi_align(ratio: int) -> Case:
    def build(b: Builder) -> str:
        regions = b.given(_boxes(b, (200,), 60, (4, 30)))
        operands = b.input(1, 256, 100, 100), regions, b.given(np.zeros(200, I64))
        return b.op("RoiAlign", *operands, output_height=7, output_width=7, sampling_ratio=ratio)

    return build


def _forest(rows: int, trees: int, depth: int, lopsided: bool = False, classes: int = 0) -> Case:
    """Each split of a lopsided tree has a leaf on one side."""
    splits = depth if lopsided else 2**depth - 1

    def children(node: int) -> tuple[int, int] | None:
        if lopsided:
            return (node + 1, node + 2) if node % 2 == 0 and node < 2 * splits else None
        return (2 * node + 1, 2 * node + 2) if node < splits else None

    def build(b: Builder) -> str | list[str]:
        table: dict[str, list[Any]] = defaultdict(list)
        leaf = "class" if classes else "target"
        for tree, node in np.ndindex(trees, 2 * splits + 1):
            below = children(node)
            row = {
                "nodes_treeids": tree,
                "nodes_nodeids": node,
                "nodes_featureids": int(b.rng.integers(50)),
                "nodes_values": b.rng.normal(),
                "nodes_modes": "BRANCH_LEQ" if below else "LEAF",
                "nodes_truenodeids": below[0] if below else 0,
                "nodes_falsenodeids": below[1] if below else 0,
            }
            if not below:
                row |= {f"{leaf}_treeids": tree, f"{leaf}_nodeids": node}
                row |= {f"{leaf}_ids": tree % max(classes, 1), f"{leaf}_weights": b.rng.normal()}
            for key, value in row.items():
                table[key].append(value)
        features = b.input(rows, 50)
        if not classes:
            return b.op("TreeEnsembleRegressor", features, domain=ML, n_targets=1, **table)
        table["classlabels_int64s"] = [*range(classes)]
        return b.results(2, "TreeEnsembleClassifier", features, domain=ML, **table)[::-1]

    return build


def _support_vectors(b: Builder) -> str:
    b.multiply_adds = 500 * 2000 * 50
    return b.op(
        "SVMRegressor",
        b.input(500, 50),
        domain=ML,
        kernel_type="RBF",
        kernel_params=[0.02, 0.0, 3.0],
        n_supports=2000,
        support_vectors=b.rng.normal(size=100000).tolist(),
        coefficients=b.rng.normal(size=2000).tolist(),
        rho=[0.0],
    )


_FULL_HD = (1, 3, 1080, 1920)

CASES: dict[str, Case] = {
    "topk_50k_k50": _top((1, 50257), 50),
    "topk_1M_k100": _top((1, 10**6), 100),
    "topk_1M_k1": _top((1, 10**6), 1),
    "topk_sort_50k": _top((1, 50257), 50257),
    "topk_sort_1M": _top((1, 10**6), 10**6),
    "topk_4096x64_k2": _top((4096, 64), 2),
    "topk_1024x1024_k20": _top((1024, 1024), 20),
    "argmax_8x150k": single("ArgMax", (8, 150000), axis=1),
    "argmax_channels": single("ArgMax", (1, 21, 512, 512), axis=1),
    "hardmax": single("Hardmax", (512, 1000)),
    "nms_8400x80_sparse": _suppression(8400, 80, 100, 0.25, 2000),
    "nms_8400x80_dense": _suppression(8400, 80, 100, 0.25, 8),
    "nms_5000x1_unlimited": _suppression(5000, 1, 2**62, 0.0, 1),
    "nms_25200x1_unlimited_sparse": _suppression(25200, 1, 2**62, 0.25, 200),
    "nonzero_1M": lambda b: b.op("NonZero", b.given(b.rng.random((1000, 1000)) < 0.05)),
    "compress_100kx16": lambda b: b.op(
        "Compress", b.input(100000, 16), b.given(b.rng.random(100000) < 0.1), axis=0
    ),
    "unique_100k": lambda b: b.results(4, "Unique", b.indices(1000, 100000)),
    "multinomial_50k": single("Multinomial", (4, 50257), sample_size=100),
    "scatternd_rows": lambda b: b.op(
        "ScatterND",
        b.input(50000, 64),
        b.given(b.rng.permutation(50000)[:10000, None]),
        b.input(10000, 64),
    ),
    "scatternd_points": lambda b: b.op(
        "ScatterND",
        *(b.input(1000, 1000), b.indices(1000, 200000, 2), b.input(200000)),
        reduction="add",
    ),
    "scatter_elements_gnn": lambda b: b.op(
        "ScatterElements",
        b.input(10000, 64),
        b.op("Expand", b.indices(10000, 100000, 1), b.constant([100000, 64])),
        b.input(100000, 64),
        reduction="add",
    ),
    "gather_rows": lambda b: b.op("Gather", b.weight(30000, 256), b.indices(30000, 32, 256)),
    "gather_last_axis": lambda b: b.op("Gather", b.input(512, 4096), b.indices(4096, 2048), axis=1),
    "gather_elements": lambda b: b.op(
        "GatherElements", b.input(512, 4096), b.indices(4096, 512, 2048), axis=1
    ),
    "embedding_bag": lambda b: b.op(
        "ReduceSum",
        b.op("Gather", b.weight(100000, 64), b.indices(100000, 1024, 40)),
        b.constant([1]),
    ),
    "onehot": lambda b: b.op(
        "OneHot", b.indices(1000, 4096), b.constant(1000), b.constant([0, 1], F32)
    ),
    "resize_nearest_x2": _resize(
        (1, 64, 128, 128),
        2,
        "nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    "resize_linear_x2": _resize((1, 64, 128, 128), 2),
    "resize_linear_x8": _resize((1, 21, 64, 64), 8),
    "resize_linear_down": _resize(_FULL_HD, 0.25),
    "resize_cubic_x2": _resize((1, 3, 256, 256), 2, "cubic"),
    "resize_linear_antialias": _resize(_FULL_HD, 0.25, antialias=1),
    "resize_cubic_antialias": _resize(_FULL_HD, 0.25, "cubic", antialias=1),
    "resize_trilinear": _resize((1, 8, 32, 32, 32), 2),
    "resize_dynamic_antialias": _resize_open,
    "resize_u8_nhwc": lambda b: b.op(
        "Resize",
        b.indices(255, 1, 720, 1280, 3, dtype=np.uint8),
        *("", "", b.constant([1, 640, 640, 3])),
        mode="linear",
    ),
    "gridsample_linear": _grid_sample("linear"),
    "gridsample_cubic": _grid_sample("cubic"),
    "roialign_ratio2": _roi_align(2),
    "roialign_adaptive": _roi_align(0),
    "trees_500xd6_b1000": _forest(1000, 500, 6),
    "trees_500xd6_b1": _forest(1, 500, 6),
    "trees_500_lopsided40_b1000": _forest(1000, 500, 40, lopsided=True),
    "trees_500xd5_50classes": _forest(1000, 500, 5, classes=50),
    "svm_rbf": _support_vectors,
    "label_encoder_20k": lambda b: b.op(
        "LabelEncoder",
        b.indices(60000, 5000),
        domain=ML,
        keys_int64s=range(0, 60000, 3),
        values_int64s=range(20000),
    ),
}

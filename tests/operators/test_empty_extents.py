"""Operators built of loops, scatters and computed extents, at empty axes and in rarer types.

`saliconc verify` compares each with the evaluator, with n and m from 0 up.
"""

import re

import pytest

from support import has_gpu, saliconc

UNIQUE = "y, firsts, inverse, counts = Unique"
SUPPRESS = "y = NonMaxSuppression"
STUMP = """n_targets = 1, nodes_treeids = [0], nodes_nodeids = [0], nodes_modes = ["LEAF"],
  nodes_featureids = [0], nodes_values = [0.0], nodes_truenodeids = [0], nodes_falsenodeids = [0],
  target_treeids = [0], target_nodeids = [0], target_ids = [0], target_weights = [2.0]"""
GRAMS = """mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 2,
  pool_int64s = [1, 0, 1], ngram_counts = [0, 1], ngram_indexes = [0, 1]"""

# The inputs, then the nodes. The last node's results are the outputs.
CASES = [
    ("float[n,m] x", f"{UNIQUE}<axis = 0, sorted = 0>(x)"),
    ("int8[n,m] x", f"{UNIQUE}(x)"),
    ("bool[n,m] x", f"{UNIQUE}<axis = 1>(x)"),
    ("float[0,3] x", f"{UNIQUE}(x)"),
    ("bool x", "y = NonZero(x)"),
    (
        "float[4] x",
        "c = Constant<value_ints = [0, 3, 0, 1]>()",
        "i = NonZero(c)",
        "y = Gather(x, i)",
    ),
    ("float[n,m] x, bool[m] c", "y = Compress(x, c)"),
    ("float16[n,m] x", "k = Shape<start = 1>(x)", "y, i = TopK(x, k)"),
    ("uint8[n,300] x", "k = Constant<value_ints = [0]>()", "y, i = TopK(x, k)"),
    ("int8[n,300] x", "k = Shape<end = 1>(x)", "y, i = TopK<largest = 0>(x, k)"),
    (
        "float[n,m] x",
        "a = Constant<value_int = 1>()",
        "y = CumSum<exclusive = 1, reverse = 1>(x, a)",
    ),
    ("float16[n,m] x", "a = Constant<value_int = 0>()", "y = CumProd(x, a)"),
    ("float[n,0,4] b, float[n,2,0] s, int64 k, float t", f"{SUPPRESS}(b, s, k, t, t)"),
    ("float[n,1,4] b, float[n,m,1] s, int64 k, float t", f"{SUPPRESS}(b, s, k, t, t)"),
    ("float[n,m,4] b, float[n,2,m] s", f"{SUPPRESS}(b, s)"),
    ("float[n,m,4] b, float[n,2,m] s", "k = Shape<start = 2>(s)", f"{SUPPRESS}(b, s, k)"),
    (
        "float[n,m,3] x, float[1,8,3] w, float[1,8,2] r",
        'y, h, c = LSTM<direction = "reverse">(x, w, r)',
    ),
    ("float16[n,m,3] x, float16[1,6,3] w, float16[1,6,2] r", "y, h = GRU(x, w, r)"),
    ("double[1,1,3] x, double[1,2,3] w, double[1,2,2] r, int32[1] l", "y = RNN(x, w, r, , l)"),
    ("float[2,3,5,5] x, float[n,4] r, int64[n] i", "y = RoiAlign<spatial_scale = 6.0>(x, r, i)"),
    ("float16[2,3,5,5] x, float16[n,5] r", "y = MaxRoiPool<pooled_shape = [2, 2]>(x, r)"),
    ("int32[n,3,1,5] x, float[n,m,2,2] g", 'y = GridSample<mode = "nearest">(x, g)'),
    ("float16[n,3,5] x, float16[n,m,1] g", 'y = GridSample<mode = "cubic">(x, g)'),
    ("bool[2,m] x, int64[n,1] i, bool[n,m] u", 'y = ScatterND<reduction = "add">(x, i, u)'),
    ("float[2,m] x, int64[1,0] i, float[1,2,m] u", "y = ScatterND(x, i, u)"),
    ("int8[2,m] x, int64[n,m] i, int8[n,m] u", 'y = ScatterElements<reduction = "max">(x, i, u)'),
    ("float[n,m] x, int64[m] lengths", "y = ReverseSequence(x, lengths)"),
    ("double[n,m,m] x", "y = Det(x)"),
    ("float16[n,12,1] x", "y = DFT<onesided = 1>(x)"),
    ("float[n,m] x", "y = RandomNormalLike<dtype = 10>(x)"),
    ("float[n,2] x", f"y = ai.onnx.ml.TreeEnsembleRegressor<{STUMP}>(x)"),
    ("int64[n,m] x", f"y = TfIdfVectorizer<{GRAMS}>(x)"),
]


@pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES, ids=lambda case: re.search(r"= ([\w.]+)", case[-1])[1])
def test_the_library_agrees_with_the_evaluator(case, kind, tmp_path, request):
    inputs, *nodes = case
    path = tmp_path / "model.onnxtxt"
    path.write_text(
        '<ir_version: 10, opset_import: ["" : 26, "ai.onnx.ml" : 3]>\n'
        f"g ({inputs}) => ({nodes[-1].partition(' = ')[0]}) {{ {' '.join(nodes)} }}"
    )
    flags = [f"--dim={name}=0..6" for name in "nm" if re.search(rf"\b{name}\b", inputs)]
    if kind == "cuda":
        request.getfixturevalue("cuda")
        flags += [] if has_gpu() else ["--simulate"]
    saliconc("verify", path, "--target", kind, "--no-onnxruntime", *flags)

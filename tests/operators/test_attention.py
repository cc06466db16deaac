"""Attention and the layers around it, ONNX's and onnxruntime's, against onnxruntime."""

import numpy as np
import pytest

import salicon
from support import compile_model, reference_outputs, relative_error, saliconc, to_file
from support.operator_model import OperatorModel

BATCH, QUERIES, PAST, HEADS, SIZE = 2, 5, 3, 4, 16
WIDTH, KEYS = HEADS * SIZE, PAST + QUERIES


def ints(values):
    return np.array(values, np.int32)


def padding(*lengths, keys):
    return (np.arange(keys) < np.array(lengths)[:, None]).astype(np.int32)


def test_standard_attention(target):
    model = OperatorModel(opset=23)
    q = model.random_input(BATCH, HEADS, QUERIES, SIZE)
    k, v = (model.random_input(BATCH, 2, QUERIES, size) for size in (SIZE, 6))
    past = [model.random_input(BATCH, 2, PAST, size) for size in (SIZE, 6)]
    bias = model.random_input(BATCH, HEADS, QUERIES, KEYS)
    model.output("Attention", q, k, v, is_causal=1)
    model.output("Attention", q, k, v, model.input(model.random(QUERIES, QUERIES) > -1), scale=0.1)
    model.output("Attention", q, k, v, bias, *past, results=3, is_causal=1)
    flat = [model.random_input(BATCH, QUERIES, width) for width in (WIDTH, SIZE, SIZE)]
    model.output("Attention", *flat, q_num_heads=HEADS, kv_num_heads=1, softcap=1.5)
    model.check(target)


def test_rotary_embeddings(target):
    model = OperatorModel(opset=23)
    heads = model.random_input(BATCH, HEADS, QUERIES, SIZE)
    flat = model.random_input(BATCH, QUERIES, WIDTH)
    positions = model.input(np.array([[0, 1, 2, 3, 4], [9, 7, 7, 0, 2]]))
    whole, part = ([model.random(10, pairs) for _ in range(2)] for pairs in (SIZE // 2, 2))
    partly = {"num_heads": HEADS, "rotary_embedding_dim": 4}
    for order in ({}, {"interleaved": 1}):
        model.output("RotaryEmbedding", heads, *whole, positions, **order)
        model.output("RotaryEmbedding", flat, *part, positions, **partly, **order)
        model.output("com.microsoft.RotaryEmbedding", flat, positions, *whole, **order)
        model.output("com.microsoft.RotaryEmbedding", heads, [3], *part, **partly, **order)
    model.check(target)


def test_attention_with_its_own_projection(target):
    model = OperatorModel()
    x = model.random_input(BATCH, QUERIES, 24)
    layer = (x, model.random(24, 3 * WIDTH) / 5, model.random(3 * WIDTH))
    square = (model.random(BATCH, QUERIES, QUERIES) > -1).astype(np.int32)
    for mask in (ints([5, 2]), ints([5, 4, 2, 0]), padding(3, 5, keys=QUERIES), square):
        model.output("com.microsoft.Attention", *layer, model.input(mask), num_heads=HEADS)
    past, mask = model.random_input(2, BATCH, HEADS, PAST, SIZE), padding(8, 6, keys=KEYS)
    causal = {"num_heads": HEADS, "unidirectional": 1, "results": 2}
    model.output("com.microsoft.Attention", *layer, mask, past, **causal)
    bias = model.random_input(1, HEADS, QUERIES, QUERIES)
    uneven = {"num_heads": HEADS, "qkv_hidden_sizes": [80, 80, 32], "scale": 0.1}
    model.output("com.microsoft.Attention", *layer, None, None, bias, **uneven)
    model.check(target)


def test_multi_head_attention(target):
    model = OperatorModel()

    def attention(*operands, **attributes):
        model.output("com.microsoft.MultiHeadAttention", *operands, num_heads=HEADS, **attributes)

    q, k, v = (model.random_input(BATCH, QUERIES, WIDTH) for _ in range(3))
    cache = [model.random_input(BATCH, HEADS, PAST, SIZE) for _ in range(2)]
    attention(q, k, v, model.random(3 * WIDTH), ints([5, 3]), scale=0.3)
    attention(q, *cache, model.random(3 * WIDTH))
    mask, bias = padding(8, 7, keys=KEYS), model.random_input(BATCH, 1, QUERIES, KEYS)
    attention(q, k, v, None, mask, bias, *cache, results=3, unidirectional=1)
    attention(q, k, v, None, padding(0, 2, keys=QUERIES), mask_filter_value=-2.0)
    # The last query sees every key, even where there are more keys than queries.
    for count in (1, 3):
        attention(model.random_input(BATCH, count, WIDTH), k, v, unidirectional=1)
    model.check(target)


def test_packed_multi_head_attention_equals_the_unpacked(target):
    """onnxruntime has no CPU kernel for packed operands."""
    signature = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]> g '
    node = "com.microsoft.MultiHeadAttention<num_heads = 4>"
    qkv = np.random.default_rng(0).standard_normal((2, 5, 4, 3, 8), np.float32)
    q, k, v = (qkv[:, :, :, index].reshape(2, 5, 32) for index in range(3))
    plain = "(float[2,5,32] q, float[2,5,32] k, float[2,5,32] v) => (y)"
    (expected,) = reference_outputs(
        f"{signature}{plain} {{ y = {node}(q, k, v) }}", {"q": q, "k": k, "v": v}
    )
    packed = "(float[2,5,4,3,8] qkv, float[2,5,32] q, float[2,5,4,2,8] kv) => (a, b)"
    model = compile_model(f"{signature}{packed} {{ a = {node}(qkv) b = {node}(q, kv) }}", target)
    for actual in model.run({"qkv": qkv, "q": q, "kv": qkv[:, :, :, 1:]}):
        assert relative_error(actual, expected) < 1e-6


def test_group_query_attention(target):
    model = OperatorModel()

    def attention(*operands, **attributes):
        attributes |= {"num_heads": HEADS, "kv_num_heads": 2, "results": 3}
        model.output("com.microsoft.GroupQueryAttention", *operands, **attributes)

    prompt = [model.random_input(BATCH, QUERIES, heads * SIZE) for heads in (HEADS, 2, 2)]
    token = [model.random_input(BATCH, 1, (HEADS + 4) * SIZE), None, None]
    cache = [model.random_input(BATCH, 2, PAST, SIZE) for _ in range(2)]
    first = (*prompt, None, None, model.input(ints([QUERIES - 1] * BATCH)), ints(QUERIES))
    later = (*token, *cache, model.input(ints([PAST] * BATCH)), ints(PAST + 1))
    tables = [model.random(10, SIZE // 2) for _ in range(2)]
    attention(*first, *tables, do_rotary=1, rotary_interleaved=1)
    attention(*first, local_window_size=2, softcap=2.0)
    attention(*first, smooth_softmax=1, scale=0.5)
    attention(*later, *tables, do_rotary=1)
    # In the first prompt only the first position counts.
    attention(*first, *tables, model.input(np.array([[2, 0, 0, 1, 1]] * BATCH)), do_rotary=1)
    # A cache with room to spare, which the samples fill to different lengths.
    attention(*token, *cache, model.input(ints([2, 1])), model.input(ints(3)), *tables, do_rotary=1)
    bias = model.random_input(BATCH, 1, 1, PAST + 1)
    attention(*later, *tables, np.array([[7], [2]]), bias, model.random(HEADS), do_rotary=1)
    model.check(target)


def test_group_query_attention_normalizes_each_head(target):
    """onnxruntime has no CPU kernel for that, so the reference spells it out."""
    start = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[1,3,32] q, float[1,3,16] k, float[1,3,16] v, float[16] wq, float[16] wk,
       float[3,8] c, float[3,8] s) => (y, keys)
      <int32[1] last = {2}, int32 total = {3}, int64[4] heads = {1, 3, 2, 16},
       int64[3] flat = {1, 3, 32}> {"""
    node = "y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1"
    fused = f"""{start} {node}, do_rotary = 1, qk_norm_epsilon = 0.5, k_norm_epsilon = 2.0>
      (q, k, v, "", "", last, total, c, s, "", "", "", "", "", wq, wk) }}"""
    spelled = f"""{start}
      split = Reshape (q, heads)
      unit = SimplifiedLayerNormalization <epsilon = 0.5> (split, wq)
      nq = Reshape (unit, flat)
      nk = SimplifiedLayerNormalization <epsilon = 2.0> (k, wk)
      {node}, do_rotary = 1> (nq, nk, v, "", "", last, total, c, s) }}"""
    model, random = compile_model(fused, target), np.random.default_rng(0)
    inputs = {each.name: random.standard_normal(each.shape, np.float32) for each in model.inputs}
    for actual, expected in zip(model.run(inputs), reference_outputs(spelled, inputs), strict=True):
        assert relative_error(actual, expected) < 1e-5


def test_a_query_that_sees_no_key_leaves_the_gradients_finite():
    text = """<ir_version: 10, opset_import: ["" : 23]>
    g (float[1,1,2,2] x, float[2,2] bias) => (y) <float[1,1,2,2] w = {1, 2, 3, 4}> {
      y = Attention (x, w, w, bias)
    }"""
    model = compile_model(text, "cpu", "--loss", "mse", "--gradients", "w")
    inputs = {each.name: np.ones(each.shape, np.float32) for each in model.inputs}
    inputs["bias"][0] = -np.inf
    gradient = model.run(inputs)[-1]
    assert np.isfinite(gradient).all()
    assert gradient.any()


def test_padding_after_a_prompt_stays_finite_and_unseen(target):
    """With a window, a padded query is further from every real key than it can see."""
    text = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[2,6,64] packed, int32[2] last) => (y) <int32 total = {6}> {
      y, keys, values = com.microsoft.GroupQueryAttention
          <num_heads = 2, kv_num_heads = 1, local_window_size = 2>
          (packed, "", "", "", "", last, total)
    }"""
    packed = np.random.default_rng(0).standard_normal((2, 6, 64), np.float32)
    inputs = {"packed": packed, "last": ints([5, 1])}
    (actual,), (expected,) = (
        compile_model(text, target).run(inputs),
        reference_outputs(text, inputs),
    )
    real = padding(6, 2, keys=6) == 1
    assert np.isfinite(actual).all()
    assert relative_error(actual[real], expected[real]) < 1e-5


def test_half_precision_layers_round_like_onnxruntime(target):
    model, half = OperatorModel(), np.float16
    q, k, v = (model.random_input(BATCH, QUERIES, WIDTH, dtype=half) for _ in range(3))
    lengths = (model.input(ints([QUERIES - 1] * BATCH)), ints(QUERIES))
    tables = [model.random(QUERIES, SIZE // 2, dtype=half) / 2 for _ in range(2)]
    heads = {"num_heads": HEADS, "kv_num_heads": HEADS, "do_rotary": 1, "results": 3}
    model.output(
        "com.microsoft.GroupQueryAttention", q, k, v, None, None, *lengths, *tables, **heads
    )
    scale = model.random(WIDTH, dtype=half)
    model.output("com.microsoft.SkipSimplifiedLayerNormalization", q, k, scale)
    model.output("com.microsoft.FastGelu", q, scale)
    # Squares of these are beyond half precision.
    large = model.input(300 * model.random(3, WIDTH, dtype=half))
    model.output("SimplifiedLayerNormalization", large, scale)
    model.check(target, tolerance=4e-3)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Attention<num_heads = 2, past_present_share_buffer = 1>(x, w)", "--state"),
        ("Attention<num_heads = 0>(x, w)", "'num_heads' is 0"),
        ("MultiHeadAttention<num_heads = 5>(x, x, x)", "cannot be reshaped"),
        ("RotaryEmbedding(x, i, w, w)", "no heads of the tables' size"),
        ("MatMulNBits<K = 12, N = 4, bits = 3, block_size = 16>(x, q, s)", "not 2, 4 or 8"),
        ("MatMulNBits<K = 12, N = 4, block_size = 16, weight_prepacked = 1>(x, q, s)", "prepacked"),
        ("MatMulNBits<K = 32, N = 4, block_size = 16>(x, q, s)", "too small"),
    ],
)
def test_what_cannot_be_computed_is_refused(node, message, tmp_path):
    text = f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[1,3,12] x, float[12,36] w, int64[1] i, uint8[4,1,8] q, float[4,2] s) => (y) {{
      y = com.microsoft.{node}
    }}"""
    flags = ("-o", tmp_path / "libmodel.so", "--target", "cpu")
    assert message in saliconc(to_file(text, tmp_path), *flags, status=1).stderr


DECODER = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
decoder (float[2,new,64] packed, int32[2] last, int32 total,
         float[2,1,past,16] past_key, float[2,1,past,16] past_value)
    => (y, present_key, present_value) {
  y, present_key, present_value = com.microsoft.GroupQueryAttention
      <num_heads = 2, kv_num_heads = 1> (packed, "", "", past_key, past_value, last, total)
}
"""


def test_group_query_attention_keeps_its_cache_as_state(target):
    flags = ("--dim", "new=1..4", "--dim", "past=0..8", "--state", "present_*=past_*")
    model, random = compile_model(DECODER, target, *flags), np.random.default_rng(0)
    cache, total = [np.zeros((2, 1, 0, 16), np.float32)] * 2, 0
    for count in (4, 1, 1):
        total += count
        packed = random.standard_normal((2, count, 64), np.float32)
        inputs = {"packed": packed, "last": ints([total - 1] * 2), "total": ints(total)}
        past = {"past_key": cache[0], "past_value": cache[1]}
        expected, *cache = reference_outputs(DECODER, inputs | past)
        assert relative_error(model.run(inputs)[0], expected) < 1e-5
    with pytest.raises(salicon.Error, match="every sample must fill the cache"):
        model.run(inputs | {"last": ints([total, 2])})


def test_fused_normalizations(target):
    model = OperatorModel(opset=23)
    x, skip = (model.random_input(BATCH, QUERIES, 40) for _ in range(2))
    scale, shift, bias = (model.random(40) for _ in range(3))
    model.output("RMSNormalization", x, model.random(QUERIES, 40), axis=1, epsilon=0.1)
    model.output("SimplifiedLayerNormalization", x, scale, epsilon=0.1)
    with_sum = {"results": [True, False, False, True], "epsilon": 0.1}
    model.output("com.microsoft.SkipLayerNormalization", x, skip, scale, shift, bias, **with_sum)
    model.output("com.microsoft.SkipLayerNormalization", x, model.random(QUERIES, 40), scale)
    for name in ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"]:
        model.output(f"com.microsoft.{name}", x, skip, scale, results=4, epsilon=0.1)
    model.output("com.microsoft.SkipSimplifiedLayerNormalization", x, skip, scale, bias, **with_sum)

    tokens = model.input(ints([[3, 10, 0, 7, 7], [1, 2, 9, 0, 0]]))
    segments, mask = (model.input(padding(*ends, keys=QUERIES)) for ends in ((2, 1), (5, 3)))
    words, places, kinds = (model.random(rows, 40) for rows in (11, 8, 2))
    embed = "com.microsoft.EmbedLayerNormalization"
    model.output(embed, tokens, segments, words, places, kinds, scale, shift, mask, results=3)
    order = ints([[7, 0, 1, 2, 2]])
    model.output(embed, tokens, None, words, places, None, scale, shift, None, order, results=2)
    model.check(target)


def test_fused_activations_and_products(target):
    model = OperatorModel()
    x, bias = model.input(3 * model.random(3, 4, 5, 6)), model.random(6)
    model.output("com.microsoft.Gelu", x)
    model.output("com.microsoft.BiasGelu", x, bias)
    model.output("com.microsoft.FastGelu", x)
    model.output("com.microsoft.FastGelu", x, bias)
    model.output("com.microsoft.QuickGelu", x)
    model.output("com.microsoft.QuickGelu", x, alpha=1.0)
    product = "com.microsoft.FusedMatMul"
    model.output(product, x, model.random(7, 6), transB=1, alpha=0.25)
    model.output(product, x, model.random_input(4, 5, 3, 2), transA=1, transBatchA=1)
    model.output(product, x, model.random_input(6, 3, 4, 2), transBatchB=1)
    model.check(target)

"""A decoder's run of one token, on the simulator."""

import numpy as np
import pytest

from support import compile_model, relative_error
from support.tiny_decoder import TinyDecoder, logits_by_steps, random_tokens

FLAGS = "--decoder=256", "--dim=tokens=1..64", "--no-size-classes"
MODELS = {
    "grouped": TinyDecoder(),
    "odd": TinyDecoder(1, 42, 50, heads=3, shared=3, size=48, norm="LayerNormalization"),
    "window": TinyDecoder(
        normalises_after=True, attributes=", local_window_size = 40, softcap = 2.0"
    ),
    "sinks": TinyDecoder(1, heads=8, shared=1, size=256, has_sinks=True),
}


def counted_token(model, **slots):
    model.simulator.reset_counters()
    model.run({"input_ids": [[1]] * len(slots.get("slots", "1"))} | slots)
    return model.simulator.counters()


@pytest.mark.parametrize("name", MODELS)
def test_a_token_is_right_in_five_kernels_a_layer_and_five_more(cuda, name):
    tiny, tokens = MODELS[name], random_tokens(70)
    model = compile_model(tiny.model(), cuda, *FLAGS, simulate=True)
    expected = tiny.logits(tokens)
    # One block has all the keys, and then several share them.
    assert relative_error(logits_by_steps(model, tokens[:3], 1), expected[:3]) < 1e-5
    assert relative_error(logits_by_steps(model, tokens[3:], 60), expected[62:]) < 1e-5
    counts = counted_token(model)
    assert counts["launches"] <= 5 * tiny.layers + 5
    assert counts["graph_launches"] == 1


@pytest.mark.parametrize("kind", ["int4", "int8"])
def test_quantised_weights_give_what_the_prompts_kernels_give(cuda, kind):
    tiny, tokens = TinyDecoder(1, hidden=160), random_tokens(6)
    model = compile_model(tiny.model(), cuda, *FLAGS, f"--quantize={kind}", simulate=True)
    in_steps = logits_by_steps(model, tokens, 1)[-1]
    assert counted_token(model)["launches"] <= 10
    model.reset()
    assert relative_error(in_steps, logits_by_steps(model, tokens, 6)[-1]) < 1e-5


@pytest.mark.parametrize("arch", ["sm_75", "sm_90a"])
def test_a_token_in_fp16_reads_the_tensor_cores_weights(cuda, arch):
    tiny, tokens = TinyDecoder(1, size=64), random_tokens(36)
    flags = *FLAGS, "--precision=fp16", "--cache=fp16", f"--arch={arch}", "--slots=2"
    model = compile_model(tiny.model(), cuda, *flags, simulate=True)
    model.run({"input_ids": [tokens[:-1]], "slots": [1]})
    (logits,) = model.run({"input_ids": [tokens[-1:], tokens[:1]], "slots": [1, 0]})
    assert relative_error(logits[:, 0], tiny.logits(tokens)[[-1, 0]]) < 1e-2
    matrices = sum(np.prod(it.dims) for it in tiny.model().graph.initializer)
    assert model.report["weights_bytes"] < 3.2 * matrices


def test_each_row_of_the_cache_is_read_once_by_blocks_that_share_it_out(cuda):
    tiny = TinyDecoder(1, size=64)
    model = compile_model(tiny.model(), cuda, *FLAGS, simulate=True)
    model.run({"input_ids": [random_tokens(255)]})
    kernels = counted_token(model)["kernels"]
    (attention,) = (
        it
        for it in kernels
        if "GroupQueryAttention" in it["name"] and it["blocks"] > 1 and "MatMul" not in it["name"]
    )
    cache = 2 * tiny.shared * 256 * tiny.size * 4
    assert attention["blocks"] >= tiny.shared * 256 // 16
    # The rest is each block's queries and its partial results.
    assert cache < attention["global_bytes_requested"] < 1.5 * cache


def test_slots_take_the_same_kernels_and_keep_their_lengths_on_the_device(cuda):
    model = compile_model(TinyDecoder().model(), cuda, *FLAGS, "--slots=4", simulate=True)
    model.run({"input_ids": [random_tokens(30)], "slots": [2]})
    counted_token(model, slots=[0, 1, 2, 3])
    counts = counted_token(model, slots=[3, 2, 0, 1])
    assert counts["launches"] <= 15
    assert (counts["graph_launches"], counts["graph_updates"]) == (1, 0)


@pytest.mark.parametrize(
    ("keys", "result"), [("Mul(all, swapped)", "Identity(a)"), ("Identity(all)", "Add(a, newest)")]
)
def test_a_row_of_another_head_is_read_only_after_it_is_appended(cuda, keys, result):
    text = f"""<ir_version: 10, opset_import: ["" : 23]>
    g (float[1, 2, 1, 8] x, float[1, 2, n, 8] past) => (float[] y, float[] all)
        <int64[1] back = {{-1}}, int64[1] low = {{-99}}, int64[1] high = {{99}},
         int64[1] heads = {{1}}, int64[1] rows = {{2}}> {{
      all = Concat<axis = 2>(past, x)
      swapped = Slice(all, back, low, heads, back)
      newest = Slice(swapped, back, high, rows)
      keys = {keys}
      a = Attention(x, keys, all)
      y = {result}
    }}"""
    flags = "--state=all=past", "--dim=n=0..7"
    on_cpu = compile_model(text, "cpu", *flags)
    on_gpu = compile_model(text, cuda, *flags, simulate=True)
    for x in np.random.default_rng(0).standard_normal((3, 1, 2, 1, 8), np.float32):
        assert relative_error(on_gpu.run({"x": x})[0], on_cpu.run({"x": x})[0]) < 1e-5

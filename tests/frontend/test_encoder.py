"""`--encoder`, on models that are small enough to follow by hand."""

import numpy as np
import pytest

import salicon
from support import compile_model, saliconc, to_file

ENCODER = """g (float[batch, frames] audio, int64[batch, frames] attention_mask) => (float[] states)
    <int64[1] two = {2}> {
  mask = Cast<to = 1>(attention_mask)
  heard = Mul(audio, mask)
  states = Unsqueeze(heard, two)
}"""
# The logit is the sum of the tokens, ten times the sum of the encoder's results, and a thousand
# times their count.
STEP = """
  tokens = Cast<to = 1>(input_ids)
  rows = Unsqueeze(tokens, two)
  present = Concat<axis = 1>(past_key_values, rows)
  own = ReduceSum(present)
  crossed = ReduceSum<keepdims = 0>(keys)
  mask = Cast<to = 1>(encoder_attention_mask)
  count = ReduceSum<keepdims = 0>(mask)
  seen = Mul(count, thousand)
  logits = Sum(own, crossed, seen)
"""
INPUTS = """int64[batch, n] input_ids, float[batch, length, 1] encoder_hidden_states,
    int64[batch, length] encoder_attention_mask, float[batch, before, 1] past_key_values"""
CONSTANTS = (
    "<int64[1] one = {1}, int64[1] two = {2}, float[1, 1] ten = {10}, float thousand = {1e3}>"
)
PLAIN = f"""g ({INPUTS}) => (float[] logits, float[] present) {CONSTANTS} {{
  keys = MatMul(encoder_hidden_states, ten)
  {STEP}
}}"""
MERGED = f"""g ({INPUTS}, bool[1] use_cache_branch,
    float[batch, 1, length, 1] "past_key_values.encoder.key")
    => (float[] logits, float[] present, float[] "present.encoder.key") {CONSTANTS} {{
  keys = If(use_cache_branch) <
    then_branch = t () => (float[] kept) {{ kept = Identity("past_key_values.encoder.key") }},
    else_branch = e () => (float[] made) {{
      product = MatMul(encoder_hidden_states, ten)
      made = Unsqueeze(product, one)
    }}>
  "present.encoder.key" = Identity(keys)
  {STEP}
}}"""


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "encoder").mkdir()
    return "--decoder=8", "--dim=frames=1..5", f"--encoder={to_file(ENCODER, tmp_path / 'encoder')}"


@pytest.mark.parametrize("decoder", [PLAIN, MERGED], ids=["plain", "merged"])
def test_the_decoder_attends_to_what_was_last_encoded(decoder, flags, target):
    model = compile_model(decoder, target, *flags)
    assert {name: [each.name for each in it.inputs] for name, it in model.entries.items()} == {
        "main": ["input_ids"],
        "encode": ["audio"],
    }
    with pytest.raises(salicon.Error, match="run the entry 'encode' first"):
        model.run({"input_ids": [[1]]})
    assert model.run({"audio": [[1.0, 2.0, 3.0]]}, entry="encode") == []
    assert model.run({"input_ids": [[1, 2]]})[0].item() == 3063
    model.truncate(1)
    assert model.run({"input_ids": [[4]]})[0].item() == 3065
    model.run({"audio": [[7.0]]}, entry="encode")
    assert model.run({"input_ids": [[4]]})[0].item() == 1074
    assert not any("MatMul" in each["name"] for each in model.report["kernels"])


def test_each_slot_attends_to_its_own(flags, target, tmp_path):
    model = compile_model(MERGED, target, *flags, "--slots=3")
    model.run({"audio": [[1.0, 2.0], [3.0, 4.0]], "slots": [2, 0]}, entry="encode")
    model.run({"audio": [[5.0]], "slots": [1]}, entry="encode")
    step = {"input_ids": [[1], [2], [3]], "slots": [0, 1, 2]}
    assert model.run(step)[0].ravel().tolist() == [2071, 1052, 2033]
    model.save_slot(tmp_path / "slot", 2)
    model.load_slot(tmp_path / "slot", 1)
    assert model.run(step)[0].ravel().tolist() == [2072, 2035, 2036]


def test_a_decoder_without_its_encoder_asks_for_it(tmp_path):
    refused = saliconc(to_file(PLAIN, tmp_path), "--decoder=8", status=1, cwd=tmp_path)
    assert "--encoder FILE" in refused.stderr


def test_a_decoder_that_cannot_fill_its_cross_cache_is_refused(flags, tmp_path):
    unmerged = MERGED.replace(", bool[1] use_cache_branch", "").replace(
        "<int64[1] one", "<bool use_cache_branch = {1}, int64[1] one"
    )
    refused = saliconc(to_file(unmerged, tmp_path), *flags, status=1, cwd=tmp_path)
    assert "decoder_model_merged.onnx" in refused.stderr


def test_io_type_changes_the_ports_of_both_entries_and_no_state(flags):
    model = compile_model(PLAIN, "cpu", *flags, "--io-type=*=fp16")
    model.run({"audio": np.float16([[1]])}, entry="encode")
    (logits,) = model.run({"input_ids": [[1]]})
    assert logits.dtype == np.float16 and logits.item() == 1011


def test_a_failed_encode_empties_its_slot_and_no_other(target, tmp_path):
    looking_up = """g (int64[batch, frames] ids) => (float[] states) <float[2, 1] table = {1, 2}> {
      states = Gather(table, ids)
    }"""
    (tmp_path / "encoder").mkdir()
    encoder = to_file(looking_up, tmp_path / "encoder")
    flags = "--decoder=8", "--dim=frames=1..40000", f"--encoder={encoder}", "--slots=2"
    model = compile_model(PLAIN, target, *flags)
    model.run({"ids": [[0], [1]], "slots": [0, 1]}, entry="encode")
    model.run({"input_ids": [[1], [1]], "slots": [0, 1]})
    with pytest.raises(salicon.Error, match="range"):
        model.run({"ids": [[2]], "slots": [1]}, entry="encode")
    assert model.run({"input_ids": [[2]], "slots": [0]})[0].item() == 1013
    with pytest.raises(salicon.Error, match="run the entry 'encode' first"):
        model.run({"input_ids": [[2]], "slots": [1]})


def test_a_mask_of_another_kind_stays_an_input(tmp_path):
    (tmp_path / "encoder").mkdir()
    encoder = to_file(ENCODER.replace("attention_mask", "padding_mask"), tmp_path / "encoder")
    model = compile_model(PLAIN, "cpu", "--decoder=8", "--dim=frames=1..5", f"--encoder={encoder}")
    assert [it.name for it in model.entries["encode"].inputs] == ["audio", "padding_mask"]


def test_weights_that_the_position_picks_are_not_kept_with_the_encoders_results(flags):
    moving = PLAIN.replace(
        "<int64[1] one", "<float[8] gains = {1, 2, 3, 4, 5, 6, 7, 8}, int64[1] one"
    ).replace(
        "keys = MatMul(encoder_hidden_states, ten)",
        """start = Shape<start = 1, end = 2>(past_key_values)
        end = Add(start, one)
        gain = Slice(gains, start, end)
        scaled = Mul(encoder_hidden_states, gain)
        keys = MatMul(scaled, ten)""",
    )
    model = compile_model(moving, "cpu", *flags)
    model.run({"audio": [[1.0]]}, entry="encode")
    assert [model.run({"input_ids": [[0]]})[0].item() for _ in range(3)] == [1010, 1020, 1030]

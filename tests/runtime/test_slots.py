"""`--slots`, and what can be done with a slot."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import salicon
from support import compile_model, relative_error, saliconc, to_file
from support.simulated_gpu import SimulatedGpu
from support.tiny_decoder import VOCABULARY, TinyDecoder, random_tokens

TINY = TinyDecoder(layers=1)
FLAGS = "--decoder=48", "--dim=tokens=1..8"
# Besides its cache it keeps a sum, which each run overwrites.
SUMMING = """g (int64[1, n] input_ids, float[1, before, 1] past_log, float[1] past_sum)
    => (float[] logits, float[] present_log, float[] present_sum)
    <int64[1] two = {2}, float[4] table = {1, 10, 100, 1000}> {
  values = Gather(table, input_ids)
  rows = Unsqueeze(values, two)
  present_log = Concat<axis = 1>(past_log, rows)
  added = ReduceSum<keepdims = 0>(values)
  present_sum = Add(past_sum, added)
  all = ReduceSum(present_log)
  logits = Add(all, present_sum)
}"""


@pytest.fixture(scope="module")
def compiled(target):
    return compile_model(TINY.model(), target, *FLAGS, "--slots=4")


@pytest.fixture
def model(compiled):
    compiled.reset()
    return compiled


def feed(model, **tokens):
    """Takes each slot's tokens as `s0=[...]`, and returns a row of logits for each."""
    slots = [int(name[1:]) for name in tokens]
    return model.run({"input_ids": list(tokens.values()), "slots": slots})[0][:, 0]


def assert_follows(logits, *sequences):
    assert relative_error(logits, [TINY.logits(each)[-1] for each in sequences]) < 1e-5


def failure_of(call, *arguments, **keywords):
    with pytest.raises(salicon.Error) as failure:
        call(*arguments, **keywords)
    return failure.value.status.name, str(failure.value)


def test_sequences_of_different_lengths_advance_in_one_run(model):
    a, b, c, d = (random_tokens(count, count) for count in (1, 40, 7, 19))
    for slot, prompt in enumerate((a, b, c, d)):
        assert_follows(feed(model, **{f"s{slot}": prompt}), prompt)
    logits = feed(model, s2=[3], s0=[4], s3=[5], s1=[6])
    assert_follows(logits, [*c, 3], [*a, 4], [*d, 5], [*b, 6])
    assert_follows(feed(model, s3=[1, 2], s1=[7, 8]), [*d, 5, 1, 2], [*b, 6, 7, 8])
    assert [model.slot_length(slot) for slot in range(4)] == [2, 43, 8, 22]


def test_a_sequence_joins_where_another_has_left(model):
    feed(model, s0=[1, 2, 3], s1=[4, 5, 6])
    model.reset_slot(0)
    assert_follows(feed(model, s0=[9], s1=[9]), [9], [4, 5, 6, 9])


@pytest.mark.parametrize("count", [4, 20])
def test_more_tokens_than_a_chunk_are_taken_a_sequence_at_a_time(model, count):
    a, b, c = (random_tokens(count, seed) for seed in range(3))
    assert_follows(feed(model, s3=a, s0=b, s1=c), a, b, c)


def test_a_sequences_part_of_a_device_tensor_need_not_be_aligned(cuda):
    model = compile_model(TINY.model(), cuda, *FLAGS, "--slots=2", simulate=True)
    prompts = np.int64([random_tokens(11, seed) for seed in range(2)])
    with SimulatedGpu() as gpu:
        logits = gpu.upload(np.zeros((2, 1, VOCABULARY), np.float32))
        model.run({"input_ids": gpu.upload(prompts), "slots": [1, 0]}, out=[logits])
        assert_follows(gpu.download(logits)[:, 0], *prompts)


def test_a_copy_and_its_source_go_their_own_ways(model):
    prompt = random_tokens(11)
    feed(model, s2=prompt)
    feed(model, s0=random_tokens(30))
    model.copy_slot(2, 0)
    model.truncate(5, slot=2)
    assert_follows(feed(model, s0=[1], s2=[2]), [*prompt, 1], [*prompt[:5], 2])


def test_a_run_that_one_slot_cannot_take_changes_none(model):
    feed(model, s1=[1] * 48)
    status, message = failure_of(feed, model, s0=[2], s1=[2])
    assert status == "BOUND_EXCEEDED" and "for slot 1" in message
    assert failure_of(feed, model, s0=[2], s2=[VOCABULARY])[0] == "CHECK_FAILED"
    assert [model.slot_length(slot) for slot in range(3)] == [0, 48, 0]


@pytest.mark.parametrize(
    ("slots", "message"), [([0, 4], "no slot 4"), ([-1, 0], "no slot -1"), ([2, 2], "slot 2 twice")]
)
def test_slots_must_exist_and_differ(model, slots, message):
    status, text = failure_of(model.run, {"input_ids": [[1], [1]], "slots": slots})
    assert status == "INVALID_ARGUMENT" and message in text
    for call in (lambda: model.copy_slot(0, 4), lambda: model.reset_slot(4)):
        assert failure_of(call)[0] == "INVALID_ARGUMENT"


def test_a_saved_slot_loads_into_another_build_of_the_model(model, tmp_path):
    prompt = random_tokens(13)
    feed(model, s3=prompt)
    model.save_slot(path := tmp_path / "slot", 3)
    assert load_file(path)["past_0_key"].shape == (1, 2, 13, 16)
    other = compile_model(TINY.model(), "cpu", "--decoder=14")
    other.load_slot(path)
    assert_follows(other.run({"input_ids": [[7]]})[0][0], [*prompt, 7])
    other.save_slot(path)
    model.load_slot(path, 1)
    assert_follows(feed(model, s1=[8]), [*prompt, 7, 8])


def test_a_file_that_does_not_fit_is_refused_and_changes_nothing(tmp_path):
    model = compile_model(TINY.model(), "cpu", "--decoder=8")
    model.run({"input_ids": [[1, 2, 3]]})
    model.save_slot(path := tmp_path / "slot")
    saved, whole = load_file(path), path.read_bytes()
    stamp, keys = saved["salicon_slot"], saved["past_0_key"]
    longer = {name: np.zeros((1, 2, 9, 16), np.float32) for name in ("past_0_key", "past_0_value")}
    faults = {
        "newer version": saved | {"salicon_slot": stamp + np.uint64([1, 0, 0])},
        "other weights": saved | {"salicon_slot": stamp + np.uint64([0, 1, 0])},
        "not a saved slot": {"past_0_key": keys},
        "'past_0_value' is missing": {"salicon_slot": stamp, "past_0_key": keys},
        "another type or shape": saved | {"past_0_key": keys[:, :, :2].copy()},
        "longer than the library has room for": saved | longer,
    }
    for message, tensors in faults.items():
        save_file(tensors, path)
        status, text = failure_of(model.load_slot, path)
        assert status == "INVALID_WEIGHTS" and message in text
    path.write_bytes(whole[:-1])
    assert "cut short" in failure_of(model.load_slot, path)[1]
    assert failure_of(model.save_slot, tmp_path / "missing/slot")[0] == "WRITE_FAILED"
    assert_follows(model.run({"input_ids": [[4]]})[0][0], [1, 2, 3, 4])


def test_a_slot_of_a_model_with_other_weights_is_refused(tmp_path):
    compile_model(SUMMING, "cpu", "--decoder=8").save_slot(tmp_path / "slot")
    other = compile_model(SUMMING.replace("1000", "999"), "cpu", "--decoder=8")
    assert "other weights" in failure_of(other.load_slot, tmp_path / "slot")[1]


def test_a_slot_that_no_run_has_touched_loads_with_its_dimensions_open(tmp_path):
    adding = "g (float[b] x, float[b] s) => (float[] y, float[] t) { t = Add(s, x) y = Neg(t) }"
    model = compile_model(adding, "cpu", "--state=t=s", "--dim=b=1..4")
    model.save_slot(tmp_path / "slot")
    model.run({"x": [5.0, 5.0]})
    model.load_slot(tmp_path / "slot")
    assert model.run({"x": [1.0, 2.0, 3.0]})[0].tolist() == [-1, -2, -3]


def test_a_slot_of_format_1_loads():
    model = compile_model(SUMMING, "cpu", "--decoder=8")
    model.load_slot(__file__.replace("test_slots.py", "summing-1.slot"))
    assert model.run({"input_ids": [[0]]})[0].item() == 2 * 1101


def test_state_that_runs_overwrite_is_each_slots_own_too(target):
    model = compile_model(SUMMING, target, "--decoder=8", "--slots=3")
    assert feed(model, s0=[0, 1], s2=[2, 3]).ravel().tolist() == [22, 2200]
    model.copy_slot(2, 1)
    model.reset_slot(0)
    assert failure_of(feed, model, s1=[4])[0] == "CHECK_FAILED"
    assert feed(model, s0=[0], s1=[0], s2=[1]).ravel().tolist() == [2, 2202, 2220]


def test_the_command_line_gives_each_sequence_a_slot(model):
    flags = ["--simulate"] * bool(model.simulator)
    assert "4x1x50" in saliconc("run", model.path, "--dim=tokens=2", *flags).stdout


def test_a_branch_on_a_sequence_is_refused(tmp_path):
    branching = SUMMING.replace(
        "logits = Add(all, present_sum)",
        """large = Less(all, added)
        logits = If(large) <then_branch = t () => (float[] a) { a = Neg(all) },
                            else_branch = e () => (float[] b) { b = Abs(all) }>""",
    )
    flags = "--target=cpu", "--decoder=8", "--slots=2"
    refused = saliconc(to_file(branching, tmp_path), *flags, status=1, cwd=tmp_path)
    assert "--slots cannot serve this model" in refused.stderr


@pytest.mark.parametrize("flag", ["--slots=2", "--cache=int8", "--encoder=other.onnx"])
def test_a_decoders_flags_need_one(flag, tmp_path):
    refused = saliconc(to_file(SUMMING, tmp_path), flag, status=2, cwd=tmp_path)
    assert "is for --decoder" in refused.stderr

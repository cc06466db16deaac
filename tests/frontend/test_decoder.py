"""`--decoder`, on a model that is small enough to follow by hand."""

import numpy as np
import pytest

import salicon
from support import compile_model, saliconc, to_file

# A row of the logits is the sum of the mask, the token's position, and the sum of the tokens up to
# it. There are 40 positions.
MODEL = """g (int64[batch, n] input_ids, int64[batch, total] attention_mask,
             int64[batch, n] position_ids, float[batch, 1, before, 1] past_0_key)
    => (float[] logits, float[] present_0_key, float[] hidden)
    <int64[1] one = {1}, int64[1] two = {2}, int64[2] around = {1, 3}, int64 along = {1},
     int64[1] end = {1000}, float zero = {0}, float forty = {40}, float step = {1},
     float[3, 3] head = {1, 0, 0, 0, 1, 0, 0, 0, 2}> {
  hidden = Cast<to = 1>(input_ids)
  keys = Unsqueeze(hidden, around)
  present_0_key = Concat<axis = 2>(past_0_key, keys)
  all = Squeeze(present_0_key, around)
  sums = CumSum(all, along)
  first = Shape<start = 2, end = 3>(past_0_key)
  own = Slice(sums, first, end, one)
  table = Range(zero, forty, step)
  places = Gather(table, position_ids)
  mask = Cast<to = 1>(attention_mask)
  seen = ReduceSum(mask, one)
  shape = Shape(input_ids)
  count = Expand(seen, shape)
  a = Unsqueeze(count, two)
  b = Unsqueeze(places, two)
  c = Unsqueeze(own, two)
  features = Concat<axis = 2>(a, b, c)
  logits = MatMul(features, head)
}"""


def feed(model, *tokens):
    (logits,) = model.run({"input_ids": [tokens]})
    return logits.tolist()


def failure_of(call, *arguments):
    with pytest.raises(salicon.Error) as failure:
        call(*arguments)
    return failure.value.status


@pytest.fixture(scope="module")
def compiled(target):
    return compile_model(MODEL, target, "--decoder=40", "--dim=tokens=1..6")


@pytest.fixture
def model(compiled):
    compiled.reset()
    return compiled


def test_it_takes_new_tokens_alone_and_gives_the_last_ones_logits(model):
    ((name, shape),) = ((each.name, each.shape) for each in model.inputs)
    assert (name, shape[0], shape[1].min, shape[1].max) == ("input_ids", 1, 1, 40)
    assert [each.name for each in model.outputs] == ["logits"]
    assert feed(model, 5, 6, 7) == [[[3, 2, 36]]]
    assert feed(model, 1) == [[[4, 3, 38]]]


@pytest.mark.parametrize("count", [6, 7, 12, 39])
def test_a_long_prompt_goes_in_chunks(model, count):
    feed(model, 100)
    assert feed(model, *range(count)) == [[[count + 1, count, 200 + count * (count - 1)]]]


def test_a_prompt_that_does_not_fit_changes_nothing(model):
    feed(model, *[1] * 30)
    assert failure_of(feed, model, *[1] * 11) == salicon.Status.BOUND_EXCEEDED
    assert feed(model, *[1] * 10) == [[[40, 39, 80]]]


def test_a_prompt_that_fails_in_a_later_chunk_leaves_none_in_the_cache(target):
    flags = "--decoder=40", "--dim=tokens=1..6", "--assume=tokens*past<=60"
    model = compile_model(MODEL, target, *flags)
    assert failure_of(feed, model, *[1] * 30) == salicon.Status.INVALID_SHAPE
    assert feed(model, 1) == [[[1, 0, 2]]]


def test_with_another_input_a_run_is_one_chunk():
    text = MODEL.replace("input_ids, int64", "input_ids, float[1] gain, int64", 1)
    text = text.replace(
        "logits = MatMul(features, head)", "z = MatMul(features, head) logits = Mul(z, gain)"
    )
    model = compile_model(
        text, "cpu", "--decoder=40", "--dim=tokens=1..6", "--state=present*=past*"
    )
    assert model.inputs[0].shape[1].max == 6


def test_it_is_not_for_training(tmp_path):
    flags = "--target=cpu", "--decoder=8", "--loss=mse", "--gradients=head"
    refused = saliconc(to_file(MODEL, tmp_path), *flags, status=1, cwd=tmp_path)
    assert "is for inference" in refused.stderr


def test_truncating_forgets_the_later_tokens(model):
    model.truncate(0)
    feed(model, 1, 2, 3, 4)
    model.truncate(2)
    assert feed(model, 10) == [[[3, 2, 26]]]
    for length, slot in [(4, 0), (-1, 0), (1 << 64, 0), (1, 1)]:
        assert failure_of(model.truncate, length, slot) == salicon.Status.INVALID_ARGUMENT
    assert feed(model, 1) == [[[4, 3, 28]]]


def test_state_that_runs_overwrite_cannot_be_truncated():
    text = """g (float[1] x, float[p] log, float[1] sum) => (float[] new_log, float[] new_sum,
                                                             float[] y) {
      new_log = Concat<axis = 0>(log, x)
      new_sum = Add(sum, x)
      y = Neg(new_sum)
    }"""
    model = compile_model(text, "cpu", "--dim=p=0..4", "--state=new_*=*")
    assert failure_of(model.truncate, 0) == salicon.Status.UNSUPPORTED


def test_only_the_last_tokens_logits_are_computed_unless_they_are_asked_for():
    last = compile_model(MODEL, "cpu", "--decoder=40")
    every = compile_model(MODEL, "cpu", "--decoder=40", "--output=logits")
    assert feed(every, 5, 6) == [[[2, 0, 10], [2, 1, 22]]]

    def flops_of_head(model):
        return max(each["flops"] for each in model.report["kernels"] if "MatMul" in each["name"])

    assert flops_of_head(every) >= 30 * flops_of_head(last)


def test_a_cache_with_other_names_is_paired_in_order():
    text = MODEL.replace("past_0_key", "old").replace("present_0_key", "new")
    model = compile_model(text.replace(", float[] hidden", ""), "cpu", "--decoder=8")
    assert feed(model, 5, 6) == [[[2, 1, 22]]]


@pytest.mark.parametrize(
    ("old", "new", "tokens", "message"),
    [
        ("", "", 41, "the model would fail before it has 41 tokens"),
        ("", "", 1, "at least 2 tokens"),
        ("int64[batch, n] input_ids", "int64[batch, 1] input_ids", 8, "for any n"),
        ("[batch, 1, before, 1]", "[batch, 1, 7, 1]", 8, "a cache that grows"),
        ("position_ids", "speaker", 8, "does not know what to give input 'speaker'"),
        ("[batch, total]", "[batch, 1, n, total]", 8, "cannot make input 'attention_mask'"),
        (
            "present_0_key = Concat<axis = 2>(past_0_key, keys)",
            "joined = Concat<axis = 2>(past_0_key, keys) last = Neg(two) "
            "present_0_key = Slice(joined, last, end, two)",
            8,
            "a cache of all the tokens",
        ),
    ],
)
def test_what_it_cannot_serve_is_refused(old, new, tokens, message, tmp_path):
    path = to_file(MODEL.replace(old, new), tmp_path)
    status = 2 if tokens == 1 else 1
    refused = saliconc(path, "--target=cpu", f"--decoder={tokens}", status=status, cwd=tmp_path)
    assert message in refused.stderr


def test_inspect_suggests_it(tmp_path):
    assert "--decoder" in saliconc("inspect", to_file(MODEL, tmp_path)).stdout


def test_a_library_of_it_runs_from_the_command_line(model, tmp_path):
    np.save(tmp_path / "ids.npy", np.ones((1, 20), np.int64))
    flags = ["--simulate"] if model.simulator else []
    assert (
        "logits"
        in saliconc("run", model.path, f"--input=input_ids={tmp_path}/ids.npy", *flags).stdout
    )

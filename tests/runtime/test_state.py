"""What a context keeps from one run to the next."""

import numpy as np
import pytest

import salicon
from support import compile_model, saliconc, to_file
from support.tiny_models import CACHE, CACHE_FLAGS


@pytest.fixture(scope="module")
def compiled(target):
    return compile_model(CACHE, target, *CACHE_FLAGS)


@pytest.fixture
def model(compiled):
    compiled.reset()
    return compiled


def feed(model, *rows):
    total, calls = model.run({"tokens": np.array(rows, np.int64)})
    return total.tolist(), int(calls[0])


def failure_of(model, *rows):
    with pytest.raises(salicon.Error) as failure:
        feed(model, *rows)
    return failure.value.status, str(failure.value)


def test_state_is_hidden_from_the_interface_and_counted_in_the_total(model):
    assert [info.name for info in model.inputs] == ["tokens"]
    assert [info.name for info in model.outputs] == ["total", "calls"]
    report = model.report
    assert report["state_bytes"] >= (2 * 6 + 1) * 4
    parts = ("weights_bytes", "arena_bytes", "state_bytes", "staging_bytes")
    assert report["total_bytes"] == sum(report[part] for part in parts)


def test_state_grows_until_it_is_reset(model):
    assert feed(model, [0, 1], [2, 2]) == ([11, 200], 1)
    assert feed(model, [], []) == ([11, 200], 2)
    assert feed(model, [3], [0]) == ([1011, 201], 3)
    model.reset()
    assert feed(model, [2]) == ([100], 1)


def test_each_context_has_its_own_state(model):
    feed(model, [1])
    other = salicon.load(model.path, simulate=bool(model.simulator))
    assert feed(other, [0]) == ([1], 1)
    assert feed(model, [0]) == ([11], 2)


def test_a_run_that_would_overfill_the_state_changes_nothing(model):
    feed(model, [0, 0, 0, 0])
    status, message = failure_of(model, [1, 1, 1])
    assert status == salicon.Status.BOUND_EXCEEDED
    assert "state 'past_0' needs past=7" in message
    assert "--dim past=0..7" in message
    assert feed(model, [1, 1]) == ([24], 2)
    assert failure_of(model, [0])[0] == salicon.Status.BOUND_EXCEEDED


def test_a_run_that_fails_a_check_appends_nothing(model):
    feed(model, [1])
    assert failure_of(model, [3, 4])[0] == salicon.Status.CHECK_FAILED
    assert feed(model, [0])[0] == [11]


def test_a_run_that_fails_puts_back_the_state_that_it_overwrote(model):
    assert failure_of(model, [4])[0] == salicon.Status.CHECK_FAILED
    assert feed(model, [1]) == ([10], 1)
    assert failure_of(model, [4])[0] == salicon.Status.CHECK_FAILED
    assert feed(model, [0]) == ([11], 2)


def test_large_state_that_a_failed_run_overwrote_needs_a_reset(target):
    text = """g (int64 i, float[20000] old) => (float[20000] new, float y) <float[2] t = {1, 2}> {
      step = Gather (t, i)
      new = Add (old, step)
      y = ReduceMax <keepdims = 0> (new)
    }"""
    model = compile_model(text, target, "--state=new=old")
    assert model.run({"i": 1}) == [2]
    for index, status in [(5, salicon.Status.CHECK_FAILED), (0, salicon.Status.STATE_LOST)]:
        with pytest.raises(salicon.Error) as failure:
            model.run({"i": index})
        assert failure.value.status == status
    model.reset()
    assert model.run({"i": 0}) == [1]


def test_a_large_cache_that_only_grows_outlives_a_failed_run():
    flags = [each.replace("past=0..6", "past=0..20000") for each in CACHE_FLAGS]
    model = compile_model(CACHE, "cpu", *flags)
    feed(model, [1])
    failure_of(model, [4])
    assert feed(model, [0]) == ([11], 2)


def test_a_dimension_that_the_state_shares_cannot_change_without_a_reset(model):
    feed(model, [0])
    status, message = failure_of(model, [0], [0])
    assert status == salicon.Status.INVALID_SHAPE
    assert "the inputs have batch=2, but state 'past_0' has batch=1" in message
    assert feed(model, [0]) == ([2], 2)


def test_states_that_share_a_dimension_must_grow_alike():
    uneven = """
    uneven (float[m] x, float[n] y, float[past] in_x, float[past] in_y)
        => (float[?] out_x, float[?] out_y) {
        out_x = Concat <axis = 0> (in_x, x)
        out_y = Concat <axis = 0> (in_y, y)
    }"""
    dimensions = ["--dim", "m=1..2", "--dim", "n=1..2", "--dim", "past=0..9"]
    model = compile_model(uneven, "cpu", *dimensions, "--state", "out_*=in_*")
    assert model.run({"x": [1, 2], "y": [3, 4]}) == []
    with pytest.raises(salicon.Error, match="state 'in_y' would have an extent"):
        model.run({"x": [1], "y": [3, 4]})


def test_memory_is_planned_for_the_bound_of_the_state_and_no_more(tmp_path):
    flags = ["--state", "present_*=past_*", "--dim", "batch=1", "--dim", "past=0..1024"]
    model = compile_model(CACHE, "cpu", *flags, "--dim", "seq=1..1024")
    assert model.report["state_bytes"] == 1024 * 4 + 128
    assert feed(model, [0] * 1000) == ([1000], 1)
    assert feed(model, [1] * 24) == ([1240], 2)
    refused = saliconc(
        to_file(CACHE, tmp_path), *flags, "--dim", "seq=1025", status=1, cwd=tmp_path
    )
    assert "state 'past_0' has room for 1024" in refused.stderr


def test_variants_share_the_state(target):
    variants = ["--tune-for", "seq=1", "--tune-for", "past=0,batch=1"]
    model = compile_model(CACHE, target, *CACHE_FLAGS, *variants)
    assert feed(model, [0, 1]) == ([11], 1)
    assert feed(model, [2]) == ([111], 2)
    assert feed(model, [3, 3]) == ([2111], 3)


@pytest.mark.parametrize("batch", ["2", "1..2"])
def test_a_branch_that_returns_an_empty_batch_keeps_the_state(batch):
    text = """g (float[b, n] x, float[b, m] past, bool cached) => (float[] y, float[] present) {
      y, present = If (cached) <
        then_branch = t () => (float[] a, float[] none) {
          a = Neg (past)
          none = Constant <value = float[0, 1] {}> ()
        },
        else_branch = e () => (float[] c, float[] d) { c = Neg (x) d = Add (x, x) }>
    }"""
    flags = ["--dim", f"b={batch}", "--dim", "n=1..4", "--dim", "m=0..4", "--state", "present=past"]
    model = compile_model(text, "cpu", *flags)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for cached, expected in [(False, -x), (True, -2 * x), (True, -2 * x)]:
        (y,) = model.run({"x": x, "cached": np.array(cached)})
        np.testing.assert_array_equal(y, expected, strict=True)


MERGED_DECODER = """
g (float[b, n] x, float[b, k] heard, bool cached, float[b, p] own, float[b, m] cross)
    => (float[] y, float[] new_own, float[] new_cross) {
  y, new_own, new_cross = If (cached) <
    then_branch = t () => (float[] a, float[] joined, float[] none) {
      doubled = Add (x, x)
      joined = Concat <axis = 1> (own, doubled)
      both = Concat <axis = 1> (joined, cross)
      a = Neg (both)
      none = Constant <value = float[0, 1] {}> ()
    },
    else_branch = e () => (float[] c, float[] first, float[] squared) {
      first = Add (x, x)
      squared = Mul (heard, heard)
      all = Concat <axis = 1> (first, squared)
      c = Neg (all)
    }>
}"""


@pytest.mark.parametrize("batch", ["--dim=b=2", "--dim=b=1..2", "--dim=b=1..2 --tune-for=n=1"])
def test_the_branches_of_a_merged_decoder_update_its_caches_in_place(target, batch):
    flags = [*batch.split(), "--dim=n=1..4", "--dim=k=1..5", "--dim=p=0..8", "--dim=m=0..5"]
    model = compile_model(MERGED_DECODER, target, *flags, "--state=new_*=*")
    rng = np.random.default_rng(0)
    own = cross = None
    for cached, tokens, frames in [(0, 3, 5), (1, 1, 1), (1, 2, 1), (0, 1, 2), (1, 1, 5)]:
        x, heard = (rng.standard_normal((2, count), np.float32) for count in (tokens, frames))
        own, cross = (np.hstack([own, 2 * x]), cross) if cached else (2 * x, heard * heard)
        (y,) = model.run({"x": x, "heard": heard, "cached": np.array(bool(cached))})
        np.testing.assert_array_equal(y, -np.hstack([own, cross]), strict=True)
    assert not any("Output" in str(kernel["nodes"]) for kernel in model.report["kernels"])


@pytest.mark.parametrize("total", ["Neg (old)", "Neg (x)"], ids=["read later", "read within"])
def test_a_branch_that_replaces_state_spoils_no_reader_of_the_old_value(target, total):
    text = f"""g (float[3] x, bool go, float[3] old, float[3] old2)
        => (float[3] y, float[3] new, float[3] new2) {{
      new, new2, seen = If (go) <
        then_branch = t () => (float[] a, float[] b, float[] c) {{
          a = Add (old2, x) b = Identity (old) c = Neg (old2) }},
        else_branch = e () => (float[] d, float[] f, float[] h) {{
          d = Identity (old) f = Mul (old2, x) h = Abs (old2) }}>
      total = {total}
      y = Sum (seen, total, new)
    }}"""
    model = compile_model(text, target, "--state=new*=old*")
    old, old2, x = np.zeros(3), np.zeros(3), np.array([1, 2, 3], np.float32)
    for go in (True, True, False, True, False):
        new, new2, seen = (old2 + x, old, -old2) if go else (old, old2 * x, abs(old2))
        expected = seen - (old if "old" in total else x) + new
        np.testing.assert_array_equal(model.run({"x": x, "go": np.array(go)})[0], expected)
        old, old2 = new, new2


def test_a_cache_that_a_branch_appends_to_survives_a_failed_run(target):
    text = """g (float[1, 64] x, bool go, int64[1] i, float[p, 64] old)
        => (float[] y, float[] new) {
      new, total = If (go) <
        then_branch = t () => (float[] a, float[] b) {
          a = Concat <axis = 0> (old, x) b = ReduceSum (a) },
        else_branch = e () => (float[] c, float[] d) { c = Identity (old) d = ReduceSum (old) }>
      y = Gather (total, i)
    }"""
    model = compile_model(text, target, "--dim=p=0..1000", "--state=new=old")
    feed = {"x": np.ones((1, 64), np.float32), "go": np.array(True)}
    assert model.run(feed | {"i": [0]})[0].item() == 64
    with pytest.raises(salicon.Error, match="Gather"):
        model.run(feed | {"i": [9]})
    assert model.run(feed | {"i": [0]})[0].item() == 128


def test_a_cache_that_would_start_with_zeros_is_refused(tmp_path):
    flags = [each.replace("past=0", "past=1") for each in CACHE_FLAGS]
    refused = saliconc(to_file(CACHE, tmp_path), *flags, status=1, cwd=tmp_path)
    assert "must start empty, and not with zeros\n  try: --dim past=0..6" in refused.stderr


@pytest.mark.parametrize(
    "nodes",
    [
        "new = Neg (x)",
        """new = If (go) <then_branch = t () => (float[] a) { a = Neg (x) },
          else_branch = e () => (float[] none) { none = Constant <value = float[0] {}> () }>""",
    ],
    ids=["plain", "branch"],
)
def test_an_output_that_happens_to_be_empty_does_not_keep_the_state(nodes):
    text = f"""g (float[n] x, bool go, float[m] old) => (float[] new, float[] y) {{
      {nodes}
      y = Neg (old)
    }}"""
    model = compile_model(text, "cpu", "--dim=n=0..4", "--dim=m=1..4", "--state=new=old")
    model.run({"x": [1, 2], "go": True})
    with pytest.raises(salicon.Error, match="state 'old' needs m=0"):
        model.run({"x": [], "go": True})
    assert model.run({"x": [3], "go": True})[0].tolist() == [1, 2]


def test_state_may_grow_by_an_extent_that_depends_on_data(target):
    log = """
    log (int64[1] keep, float[3] x, float[past] old) => (float[?] new, float[?] all) {
        start = Constant <value = int64[1] {0}> ()
        kept = Slice(x, start, keep)
        new = Concat <axis = 0> (old, kept)
        all = Neg(new)
    }"""
    model = compile_model(
        log, target, "--state", "new=old", "--dim", "past=0..4", "--dim", "keep=0..3"
    )
    assert model.run({"keep": [2], "x": [1, 2, 3]})[0].tolist() == [-1, -2]
    assert model.output_shapes({"keep": [1], "x": [3]}) == [(5,)]
    with pytest.raises(salicon.Error, match="state 'old' needs past=5"):
        model.run({"keep": [3], "x": [4, 5, 6]})
    assert model.run({"keep": [1], "x": [7, 8, 9]})[0].tolist() == [-1, -2, -7]


def test_random_numbers_follow_the_seed_and_start_again_at_a_reset(target):
    model = compile_model("noise () => (float[8] y) { y = RandomUniform <shape = [8]> () }", target)

    def draw(source):
        return source.run({})[0].tolist()

    def load(seed):
        return salicon.load(model.path, simulate=bool(model.simulator), seed=seed)

    first = draw(model)
    assert draw(model) != first
    model.reset()
    assert draw(model) == first == draw(load(0))
    assert draw(load(2**63)) == draw(load(2**63)) != first
    with pytest.raises(salicon.Error, match="the seed is -1"):
        load(-1)


def test_bench_starts_each_run_from_a_reset():
    model = compile_model(CACHE, "cpu", *CACHE_FLAGS)
    assert "over 9 runs" in saliconc("bench", model.path, "--runs", "9").stdout

"""If, Loop, Scan, sequences and sizes that depend on data, compiled and against onnxruntime."""

import numpy as np
import pytest

import salicon
from support import compile_model, reference_outputs


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def integer(value):
    return np.array(value, np.int64)


def check(text, target, runs, *flags):
    model = compile_model(text, target, *flags)
    for inputs in runs:
        for actual, expected in zip(
            model.run(inputs), reference_outputs(text, inputs), strict=True
        ):
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
    return model


def test_if_follows_data_and_its_branches_may_differ_in_shape(target):
    text = """g (float[n, 4] x) => (float[] y, float[] z) <float zero = {0}> {
      total = ReduceSum <keepdims = 0> (x)
      positive = Greater (total, zero)
      doubled = Add (x, x)
      y, z = If (positive) <
        then_branch = t () => (float[] a, float[] b) {
          a = Concat <axis = 0> (x, doubled)
          b = Identity (x)
        },
        else_branch = e () => (float[] c, float[] d) {
          turned = Transpose (x)
          c = MatMul (turned, doubled)
          d = Neg (doubled)
        }>
    }"""
    runs = [{"x": sign * abs(floats(n, 4))} for n in (1, 5) for sign in (1, -1)]
    check(text, target, runs, "--dim", "n=1..6")


RECURRENCE = """g (float[t, b, 8] x, float[b, 8] h0, float[8, 8] w) => (float[] h, float[] ys) {
  shape = Shape <end = 1> (x)
  iterations = Squeeze (shape)
  h, ys = Loop (iterations, , h0) <body = l (int64 i, bool go, float[] old)
      => (bool on, float[] new, float[] y) {
    on = Identity (go)
    row = Gather (x, i)
    mixed = MatMul (old, w)
    sum = Add (mixed, row)
    new = Tanh (sum)
    y = Sub (new, old)
  }>
}"""


def test_loop_over_a_dynamic_axis_is_not_unrolled(target):
    sizes = [(1, 1), (7, 3), (40, 5)]
    runs = [{"x": floats(t, b, 8), "h0": floats(b, 8), "w": floats(8, 8) / 4} for t, b in sizes]
    model = check(RECURRENCE, target, runs, "--dim", "t=1..1000", "--dim", "b=1..5")
    assert len(model.report["kernels"]) < 10


def test_loop_of_no_iterations_returns_its_initial_values(target):
    model = compile_model(RECURRENCE, target, "--dim", "t=0..4", "--dim", "b=2")
    h, ys = model.run({"x": floats(0, 2, 8), "h0": floats(2, 8), "w": floats(8, 8)})
    np.testing.assert_array_equal(h, floats(2, 8))
    assert ys.shape == (0, 2, 8)


def test_carried_values_that_swap_read_the_old_iteration(target):
    text = """g (float[5] p, float[5] q, int64 n) => (float[] a, float[] b, float[] c) {
      a, b, c = Loop (n, , p, q, p) <body = l (int64 i, bool go, float[] u, float[] v, float[] w)
          => (bool on, float[] u2, float[] v2, float[] w2) <int64[5] order = {4, 0, 1, 2, 3}> {
        on = Identity (go)
        u2 = Identity (v)
        v2 = Add (u, v)
        w2 = Gather (w, order)
      }>
    }"""
    check(
        text, target, [{"p": floats(5), "q": floats(5, seed=1), "n": integer(n)} for n in (0, 1, 6)]
    )


HALVING = """g (float[3] x) => (float[] last, float[] all) <float one = {1}, float half = {0.5}> {
  most = ReduceMax <keepdims = 0> (x)
  start = Greater (most, one)
  last, all = Loop (, start, x) <body = l (int64 i, bool go, float[] old)
      => (bool on, float[] new, float[] row) {
    new = Mul (old, half)
    row = Identity (new)
    now = ReduceMax <keepdims = 0> (new)
    on = Greater (now, one)
  }>
}"""


def test_while_loop_stacks_up_to_its_bound_and_fails_past_it(target):
    runs = [{"x": np.float32([0, 1, top])} for top in (1.5, 100, 256)]
    model = check(HALVING, target, runs, "--dim", "all=0..8")
    with pytest.raises(salicon.Error, match="all"):
        model.run({"x": np.float32([0, 1, 1e9])})
    assert model.run({"x": np.float32([0, 1, 0])})[1].shape == (0, 3)


def test_while_loop_on_a_counter_needs_no_bound(target):
    text = """g (float[n, 2] x) => (float[] sums)
        <int64 zero = {0}, int64 one = {1}, float[2] none = {0, 0}> {
      shape = Shape <end = 1> (x)
      count = Squeeze (shape)
      start = Less (zero, count)
      end, total, sums = Loop (, start, zero, none)
          <body = l (int64 i, bool go, int64 time, float[] old)
          => (bool on, int64 later, float[] new, float[] row) {
        picked = Gather (x, time)
        new = Add (old, picked)
        row = Identity (new)
        later = Add (time, one)
        on = Less (later, count)
      }>
    }"""
    check(text, target, [{"x": floats(n, 2)} for n in (1, 2, 9)], "--dim", "n=1..9")


def test_carried_values_may_grow_evenly_or_shrink_by_data(target):
    text = """g (float[2, k] x, int64 n) => (float[] grown, float[] shrunk)
        <int64[1] one = {1}, int64[1] far = {99}> {
      grown, shrunk = Loop (n, , x, x) <body = l (int64 i, bool go, float[2, ?] a, float[2, ?] b)
          => (bool on, float[2, ?] a2, float[2, ?] b2) {
        on = Identity (go)
        mean = ReduceMean (a, one)
        next = Cos (mean)
        a2 = Concat <axis = 1> (a, next)
        b2 = Slice (b, one, far, one)
      }>
    }"""
    runs = [{"x": floats(2, k), "n": integer(n)} for k, n in [(1, 0), (4, 3), (2, 6)]]
    check(text, target, runs, "--dim", "k=1..4", "--dim", "n=0..6")


def test_loops_and_ifs_nest(target):
    text = """g (float[3, 4] x) => (float[] y) <int64 three = {3}, float zero = {0}> {
      y = Loop (three, "") <body = outer (int64 i, bool go) => (bool on, float[] row) {
        on = Identity (go)
        start = Gather (x, i)
        row = Loop (i, , start) <body = inner (int64 j, bool go2, float[] old)
            => (bool on2, float[] new) {
          on2 = Identity (go2)
          first = Gather (old, j)
          positive = Greater (first, zero)
          new = If (positive) <then_branch = t () => (float[] a) { a = Sub (old, first) },
                               else_branch = e () => (float[] b) { b = Mul (old, start) }>
        }>
      }>
    }"""
    check(text, target, [{"x": floats(3, 4, seed=seed)} for seed in range(3)])


def test_scan_takes_any_axes_and_directions(target):
    text = """g (float[2, n, 3] x, float[n, 3] z, float[2, 3] s)
        => (float[] last, float[] p, float[] q) {
      last, p, q = Scan (s, x, z) <num_scan_inputs = 2, scan_input_axes = [1, 0],
          scan_input_directions = [0, 1],
              scan_output_axes = [-1, 0], scan_output_directions = [1, 0],
          body = b (float[2, 3] old, float[2, 3] u, float[3] v)
              => (float[2, 3] new, float[2, 3] a, float[3] c) {
        product = Mul (u, v)
        new = Add (old, product)
        a = Identity (old)
        c = Neg (v)
      }>
    }"""
    runs = [{"x": floats(2, n, 3), "z": floats(n, 3), "s": floats(2, 3)} for n in (1, 6)]
    check(text, target, runs, "--dim", "n=1..8")


def test_a_list_built_in_a_loop_becomes_a_stack(target):
    text = """g (float[2, n] x) => (float[] stacked, float[] joined, float[] last)
        <int64 back = {-1}> {
      columns = SplitToSequence <axis = 1, keepdims = 0> (x)
      count = SequenceLength (columns)
      empty = SequenceEmpty ()
      list = Loop (count, , empty) <body = l (int64 i, bool go, seq(float[]) old)
          => (bool on, seq(float[]) new) {
        on = Identity (go)
        column = SequenceAt (columns, i)
        first = Exp (column)
        more = SequenceInsert (old, first)
        new = SequenceInsert (more, column)
      }>
      stacked = ConcatFromSequence <axis = 1, new_axis = 1> (list)
      joined = ConcatFromSequence <axis = 0> (list)
      last = SequenceAt (list, back)
    }"""
    check(text, target, [{"x": floats(2, n)} for n in (1, 5)], "--dim", "n=1..300")


def listing(body, joined="axis = 0", first="SequenceEmpty ()"):
    """A loop over the rows of x whose body makes `new` from the list `old`."""
    return f"""g (float[t, 4] x) => (float[] y) <float zero = {{0}}, int64 last = {{-1}},
        int64[1] one = {{1}}, int64[1] front = {{0}}> {{
      iterations = Shape <end = 1> (x)
      start = ReduceSum <keepdims = 0> (x, front)
      first = {first}
      list = Loop (iterations, , first) <body = l (int64 i, bool go, seq(float[]) old)
          => (bool on, seq(float[]) new) {{
        on = Identity (go)
        row = Gather (x, i)
        at = Reshape (i, one)
        after = Add (at, one)
        {body}
      }}>
      y = ConcatFromSequence <{joined}> (list)
    }}"""


LISTS = {
    "by the iteration": listing("item = Slice (x, front, after) new = SequenceInsert (old, item)"),
    "by data": listing("""positive = Greater (row, zero)
        item = Compress (row, positive)
        new = SequenceInsert (old, item)"""),
    "on a condition": listing(
        """total = ReduceSum <keepdims = 0> (row)
        positive = Greater (total, zero)
        new = If (positive) <
          then_branch = t () => (seq(float[]) more) { more = SequenceInsert (old, row) },
          else_branch = e () => (seq(float[]) same) { same = Identity (old) }>""",
        "axis = 1, new_axis = 1",
    ),
    "in an inner loop": listing("""new = Loop (after, , old)
          <body = k (int64 j, bool run, seq(float[]) before) => (bool more, seq(float[]) longer) {
            more = Identity (run)
            end = Reshape (j, one)
            item = Slice (row, front, end)
            longer = SequenceInsert (before, item)
          }>"""),
    "from the last item": listing(
        "before = SequenceAt (old, last) item = Add (before, row) new = SequenceInsert (old, item)",
        first="SequenceConstruct (start)",
    ),
    "at the front": listing("zeroth = Squeeze (front) new = SequenceInsert (old, row, zeroth)"),
    "from its length": listing("""length = SequenceLength (old)
        scale = Cast <to = 1> (length)
        item = Mul (row, scale)
        new = SequenceInsert (old, item)"""),
}


@pytest.mark.parametrize("kind", LISTS)
def test_a_loop_may_append_unevenly_and_read_its_list(kind):
    check(LISTS[kind], "cpu", [{"x": floats(t, 4)} for t in (1, 2, 7)], "--dim", "t=1..7")


def test_uneven_lists_run_on_cuda(cuda):
    for kind in ("by data", "on a condition"):
        check(LISTS[kind], cuda, [{"x": floats(t, 4)} for t in (1, 7)], "--dim", "t=1..7")


def test_a_slice_at_the_iteration_leaves_the_shape_of_a_list_known():
    text = listing("item = Slice (x, at, after) new = SequenceInsert (old, item)")
    model = check(text, "cpu", [{"x": floats(3, 4)}], "--dim", "t=1..7")
    assert not model.outputs[0].shape_depends_on_data


def test_a_dynamic_axis_splits_into_pieces_of_any_size(target):
    text = """g (float[2, t] x) => (float[] y, float[] z, float[] column)
        <int64 three = {3}, int64 one = {1}, int64 last = {-1}> {
      pieces = SplitToSequence <axis = 1> (x, three)
      y = ConcatFromSequence <axis = 1> (pieces)
      z = SequenceAt (pieces, last)
      columns = SplitToSequence <axis = 1, keepdims = 0> (x, one)
      column = SequenceAt (columns, last)
    }"""
    check(text, target, [{"x": floats(2, t)} for t in (1, 3, 8)], "--dim", "t=1..8")


@pytest.mark.parametrize("zero", ["float zero = {0}", "float[1, 1] zero = {0}"])
def test_a_carried_value_may_be_broadcast_by_the_first_iteration(zero):
    text = f"""g (float[t, b, 4] x) => (float[] sum, float[] rows) <{zero}> {{
      iterations = Shape <end = 1> (x)
      sum, rows = Loop (iterations, , zero) <body = l (int64 i, bool go, float[] old)
          => (bool on, float[] new, float[] row) {{
        on = Identity (go)
        row = Gather (x, i)
        new = Add (old, row)
      }}>
    }}"""
    runs = [{"x": floats(t, b, 4)} for t, b in [(1, 1), (1, 3), (5, 2)]]
    check(text, "cpu", runs, "--dim", "t=1..5", "--dim", "b=1..3")


def test_a_loop_that_broadcasts_its_state_may_have_no_iterations():
    text = """g (float[t, b] x, float[1] zero) => (float[] sum) {
      iterations = Shape <end = 1> (x)
      sum = Loop (iterations, , zero) <body = l (int64 i, bool go, float[] old)
          => (bool on, float[] new) {
        on = Identity (go)
        row = Gather (x, i)
        new = Add (old, row)
      }>
    }"""
    runs = [{"x": floats(t, 3), "zero": floats(1)} for t in (0, 1, 4)]
    check(text, "cpu", runs, "--dim", "t=0..4", "--dim", "b=1..3")


@pytest.mark.parametrize(
    "condition",
    [
        "on = Identity (within)",
        "on = And (within, small)",
        """on = If (within) <then_branch = t () => (bool a) { a = Identity (small) },
                             else_branch = e () => (bool b) { b = Not (yes) }>""",
    ],
)
def test_a_counter_bounds_a_loop_that_may_also_break(condition):
    text = f"""g (float[t] x) => (float[] y)
        <bool yes = {{1}}, int64 zero = {{0}}, int64 one = {{1}}, float limit = {{0.5}},
         int64 endless = {{9223372036854775807}}> {{
      length = Size (x)
      empty = SequenceEmpty ()
      count, list = Loop (endless, yes, zero, empty)
          <body = l (int64 iteration, bool go, int64 i, seq(float) old)
              => (bool on, int64 next, seq(float) new) {{
        item = Gather (x, i)
        new = SequenceInsert (old, item)
        next = Add (i, one)
        within = Less (next, length)
        small = Less (item, limit)
        {condition}
      }}>
      y = ConcatFromSequence <axis = 0, new_axis = 1> (list)
    }}"""
    runs = [{"x": x} for x in (floats(1), floats(6), -abs(floats(6)))]
    check(text, "cpu", runs, "--dim", "t=1..6")


def test_a_count_of_conditions_needs_no_bound():
    text = """g (float[n, 3] x) => (int64[] y) <float zero = {0}, int64 a = {0}, int64 c = {1}> {
      positive = Greater (x, zero)
      ones = Cast <to = 7> (positive)
      count = ReduceSum <keepdims = 0> (ones)
      y = Range (a, count, c)
    }"""
    runs = [{"x": x} for x in (floats(2, 3), abs(floats(4, 3)), -abs(floats(1, 3)))]
    check(text, "cpu", runs, "--dim", "n=1..4")


def test_a_countdown_has_as_many_iterations_as_the_dimension():
    text = """g (float[n] x) => (float[] y) <float step = {-1}> {
      length = Shape (x)
      start = Cast <to = 1> (length)
      distance = Neg (start)
      steps = Div (distance, step)
      count = Cast <to = 7> (steps)
      y = ConstantOfShape (count)
    }"""
    check(text, "cpu", [{"x": floats(3)}], "--dim", "n=1..4")


def test_a_shape_from_data_may_hold_minus_one_or_zero():
    text = "g (float[n, 6] x, int64[2] s) => (float[] y) { y = Reshape (x, s) }"
    runs = [{"x": floats(2, 6), "s": integer(s)} for s in ([3, 4], [-1, 3], [0, 6], [0, -1])]
    check(text, "cpu", runs, "--dim", "n=1..4", "--dim", "s=-1..6")


def test_a_range_of_floats_may_follow_a_dimension_or_data(target):
    text = """g (float[n] x, float step) => (float[] halves, float[] steps)
        <float zero = {0}, float half = {0.5}> {
      size = Size (x)
      limit = Cast <to = 1> (size)
      halves = Range (zero, limit, half)
      steps = Range (half, limit, step)
    }"""
    runs = [{"x": floats(n), "step": np.array(step, np.float32)} for n, step in [(1, 3), (6, 0.7)]]
    check(text, target, runs, "--dim", "n=1..6", "--dim", "steps=0..10")


def test_a_computed_position_needs_no_bound_and_a_computed_size_does(target):
    text = """g (float[8] x, int64[3] lengths, int64[1] at)
        => (float[] window, int64[] steps, float[] filled)
        <int64 zero = {0}, int64 one = {1}, int64[1] three = {3}> {
      end = Add (at, three)
      window = Slice (x, at, end)
      longest = ReduceMax <keepdims = 0> (lengths)
      steps = Range (zero, longest, one)
      width = Mul (longest, three)
      filled = ConstantOfShape <value = float[1] {2}> (width)
    }"""
    cases = [([0, 0, 0], 0), ([2, 10, 3], 6), ([1, 4, 1], -5)]
    runs = [{"x": floats(8), "lengths": integer(each), "at": integer([at])} for each, at in cases]
    model = check(text, target, runs, "--dim", "longest=0..10")
    with pytest.raises(salicon.Error, match="longest"):
        model.run(runs[0] | {"lengths": integer([11, 0, 0])})

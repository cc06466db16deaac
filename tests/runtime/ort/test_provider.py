"""The execution provider, inside pip's onnxruntime."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import salicon.ort
from support import relative_error, to_file
from support.compiler import has_gpu, to_proto
from support.tiny_decoder import TinyDecoder

CPU = "CPUExecutionProvider"
DENSE = """g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
  product = MatMul(x, w)
  y = Tanh(product)
}"""
WITH_STRINGS = """g (float[n] x, string[n] words) => (float[n] y, string[n] shown) {
  scaled = Add(x, x)
  shown = Cast<to = 8>(scaled)
  parsed = Cast<to = 1>(shown)
  numbers = Cast<to = 1>(words)
  both = Mul(parsed, numbers)
  y = Sub(both, scaled)
}"""
COUNTING = """g (int64 count) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
  twice = Add(count, count)
  y = Range(zero, twice, one)
}"""


def session_of(model, target="cpu", settings=None, **options):
    salicon.ort.register()
    if target == "cuda":
        options |= {"arch": "sm_80", "simulate": int(not has_gpu())}
    source = model if isinstance(model, Path) else to_proto(model).SerializeToString()
    providers = [(salicon.ort.PROVIDER, options | {"target": target}), CPU]
    return onnxruntime.InferenceSession(source, settings, providers, enable_fallback=False)


def assert_agrees(session, model, *feeds):
    theirs = onnxruntime.InferenceSession(to_proto(model).SerializeToString(), providers=[CPU])
    for feed in feeds:
        for actual, expected in zip(session.run(None, feed), theirs.run(None, feed), strict=True):
            if actual.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=1e-4, strict=True)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


def providers_that_run(model, tmp_path, *feeds, target="cpu"):
    """Each node's, in order, once the results have been found right."""
    settings = onnxruntime.SessionOptions()
    settings.enable_profiling, settings.profile_file_prefix = True, str(tmp_path / "profile")
    session = session_of(model, target, settings)
    assert_agrees(session, model, *feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {it["name"]: it["args"].get("provider") for it in events if it["cat"] == "Node"}
    return [it.removesuffix("ExecutionProvider") for it in nodes.values() if it]


def rows(count):
    return {"x": np.random.default_rng(count).normal(size=(count, 2)).astype(np.float32)}


def compiles_in(cache):
    return len(list(cache.glob("*.so")))


def test_a_whole_model_is_one_node(target, tmp_path):
    assert providers_that_run(DENSE, tmp_path, rows(3), rows(5), target=target) == ["Salicon"]


def test_strings_are_left_to_onnxruntime(target, tmp_path):
    feed = {"x": np.float32([1, 2]), "words": np.array(["3", "4"], object)}
    providers = providers_that_run(WITH_STRINGS, tmp_path, feed, target=target)
    assert sorted(providers) == ["CPU"] * 3 + ["Salicon"] * 2


def test_a_node_that_fails_its_trial_is_left_alone(tmp_path):
    text = """g (float[n, 2] x, int64[1] axes) => (float[?, ?] y) {
      a = Exp(x)
      b = ReduceSum(a, axes)
      y = Neg(b)
    }"""
    feeds = (rows(3) | {"axes": np.int64([axis])} for axis in (0, 1))
    assert providers_that_run(text, tmp_path, *feeds)[:2] == ["Salicon", "CPU"]


def test_control_flow_is_taken_whole_with_what_it_reads_outside(tmp_path):
    text = """g (float[n, 2] x, bool c) => (float[n, 2] y) <float[2] w = {3, 4}> {
      e = Exp(x)
      y = If(c) <then_branch = t () => (float[n, 2] a) { a = Mul(e, w) },
                 else_branch = f () => (float[n, 2] b) <float own = {7}> { b = Add(x, own) }>
    }"""
    feeds = (rows(3) | {"c": np.array(it)} for it in (True, False))
    assert providers_that_run(text, tmp_path, *feeds) == ["Salicon"]


def test_an_initializer_that_is_an_input_can_be_replaced():
    text = "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {3, 4}> { y = Mul(x, w) }"
    x = np.float32([1, 2])
    assert_agrees(session_of(text), text, {"x": x}, {"x": x, "w": x})


def test_a_size_from_data_gets_a_bound_that_grows(library_cache):
    feeds = [{"count": np.array(it)} for it in (3, 500, 2000, 3000, 0)]
    assert_agrees(session_of(COUNTING), COUNTING, *feeds)
    assert compiles_in(library_cache) == 2


def test_a_size_from_data_still_grows_once_the_cache_is_gone(library_cache):
    session = session_of(COUNTING)
    shutil.rmtree(library_cache)
    assert_agrees(session, COUNTING, {"count": np.array(5000)})


def test_one_huge_run_does_not_size_the_later_ones(library_cache):
    session_of(COUNTING).run(None, {"count": np.array(1 << 20)})
    assert_agrees(session_of(COUNTING), COUNTING, {"count": np.array(2000)})
    assert compiles_in(library_cache) == 3


def test_two_parts_draw_different_random_numbers():
    text = """g (float[4] x) => (float[4] a, float[4] b) {
      a = RandomNormalLike(x)
      shown = Cast<to = 8>(a)
      parsed = Cast<to = 1>(shown)
      b = RandomNormalLike(parsed)
    }"""
    a, b = session_of(text).run(None, {"x": np.zeros(4, np.float32)})
    assert not np.any(a == b)


def test_one_bound_leaves_the_others_automatic():
    text = "g (float[n, m] x) => (float[n, m] y) { y = Exp(x) }"
    session = session_of(text, dims="n=1..4")
    assert_agrees(session, text, *({"x": np.ones(it, np.float32)} for it in ((1, 2), (4, 9))))
    with pytest.raises(Exception, match=r"n=1\.\.4"):
        session.run(None, {"x": np.ones((5, 2), np.float32)})


def test_a_generation_compiles_twice(library_cache):
    tiny = TinyDecoder(layers=1)
    session = session_of(tiny.model())
    tokens, new = [], [1, 2, 3, 4, 5]
    cache = [np.zeros((1, tiny.shared, 0, tiny.size), np.float32)] * 2
    for _ in range(64):
        tokens += new
        feed = {"input_ids": np.int64([new]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        feed |= {"past_0_key": cache[0], "past_0_value": cache[1]}
        logits, *cache = session.run(None, feed)
        new = [int(logits[0, -1].argmax())]
    assert relative_error(logits[0, -1], tiny.logits(tokens)[-1]) < 1e-5
    assert compiles_in(library_cache) == 2


RUNS = """
import sys, numpy, onnxruntime
onnxruntime.register_execution_provider_library("salicon", sys.argv[1])
session = onnxruntime.InferenceSession(sys.argv[2], providers=["SaliconExecutionProvider"])
for rows in (3, 5):
    print(session.run(None, {"x": numpy.zeros((rows, 2), "f")})[0].shape)
"""


def run_elsewhere(library, model, **environment):
    command = [sys.executable, "-c", RUNS, library, model]
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def test_a_second_process_compiles_nothing(tmp_path):
    arguments = salicon.ort.library_path(), to_file(DENSE, tmp_path)
    assert run_elsewhere(*arguments) == "(3, 2)\n(5, 2)\n"
    # With no C compiler, no library could be linked.
    assert run_elsewhere(*arguments, PATH="", CC="") == "(3, 2)\n(5, 2)\n"


def test_a_damaged_library_is_compiled_again(library_cache):
    session_of(DENSE, dims="n=1..8")
    (library,) = library_cache.glob("*.so")
    library.unlink()
    library.write_bytes(b"damaged")
    assert_agrees(session_of(DENSE, dims="n=1..8"), DENSE, rows(3))


def save_context(model, path, target="cpu", **options):
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("ep.context_enable", "1")
    settings.add_session_config_entry("ep.context_file_path", str(path))
    return session_of(model, target, settings, **options)


def test_a_saved_context_needs_no_compiler(tmp_path):
    saving = save_context(DENSE, tmp_path / "saved.onnx", dims="n=1..8")
    assert_agrees(saving, DENSE, rows(3))
    alone = shutil.copy(salicon.ort.library_path(), tmp_path)
    assert run_elsewhere(alone, tmp_path / "saved.onnx", PATH="") == "(3, 2)\n(5, 2)\n"


def test_a_saved_context_keeps_the_nodes_that_were_left(target, tmp_path):
    save_context(WITH_STRINGS, tmp_path / "saved.onnx", target, shapes="x=1..8")
    feed = {"x": np.float32([1, 2]), "words": np.array(["3", "4"], object)}
    assert_agrees(session_of(tmp_path / "saved.onnx", target), WITH_STRINGS, feed)


def test_a_context_is_saved_only_with_all_its_bounds(tmp_path):
    with pytest.raises(Exception, match="dimensions without a bound"):
        save_context(DENSE, tmp_path / "saved.onnx")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"dim": "n=1"}, "has no option 'dim'"), ({"dims": "m=1"}, "'m'"), ({"threads": "a"}, "'a'")],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        session_of(DENSE, **options)


def test_a_failed_check_names_its_cause():
    text = "g (int64[n] i) => (float[n] y) <float[2] w = {3, 4}> { y = Gather(w, i) }"
    with pytest.raises(Exception, match="out of range"):
        session_of(text).run(None, {"i": np.int64([2])})


@pytest.mark.parametrize("way", ["provider", "InferenceSession"])
def test_small_runs_go_on_while_a_large_one_compiles(way, library_cache):
    """The large one waits for the cache's lock, which the test holds."""
    ours = salicon.InferenceSession(to_proto(DENSE).SerializeToString())
    session = session_of(DENSE) if way == "provider" else ours
    session.run(None, rows(2))
    large = threading.Thread(target=session.run, args=(None, rows(1000)))
    locks = [each.open() for each in library_cache.glob("*.lock")]
    for each in locks:
        fcntl.flock(each, fcntl.LOCK_EX)
    large.start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: assert_agrees(session, DENSE, rows(2)), range(200)))
    assert large.is_alive()
    for each in locks:
        each.close()
    large.join()


def test_a_c_program_runs_on_the_oldest_release(tmp_path, library_cache):
    prefix = Path(sys.prefix, "onnxruntime")
    headers = prefix / "include/onnxruntime/core/session"
    source = Path(__file__).parents[3] / "examples/onnxruntime/main.c"
    link = f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lonnxruntime"
    subprocess.run(["cc", source, f"-I{headers}", *link, "-o", tmp_path / "main"], check=True)
    command = tmp_path / "main", salicon.ort.library_path(), to_file(DENSE, tmp_path), "0.1", "0.2"
    printed = subprocess.check_output(command, text=True).split()
    np.testing.assert_allclose(np.float32(printed), np.tanh([0.7, 1.0]), rtol=1e-5)
    assert compiles_in(library_cache) == 1

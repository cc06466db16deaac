"""A running program changes to new weights."""

import threading

import numpy as np
import pytest

import salicon
from support import compile_library, has_gpu
from support.c_programs import build_libraries, run_program
from support.replacing import compile_replaceable, repack_into, with_values
from support.tiny_models import AFFINE, CACHE, CACHE_FLAGS, affine

DOUBLED = with_values(AFFINE, w=2 * np.arange(1, 7).reshape(2, 3))


def test_eight_threads_run_through_a_hundred_swaps(target, tmp_path):
    build_libraries(tmp_path, target)
    flags = "--dim=N=0..8", "--weights=replaceable"
    library = compile_library(AFFINE, target, tmp_path / "libaffine.so", *flags)
    salicon.repack(library, DOUBLED, tmp_path / "doubled.weights")
    driver = salicon.Simulator().path if target == "cuda" and not has_gpu() else None
    assert run_program("swaps", tmp_path, driver) == (0, "")


def test_python_threads_see_the_old_weights_or_the_new(tmp_path):
    x, seen, stop = np.ones((8, 2), np.float32), set(), threading.Event()

    def work():
        while not stop.is_set():
            seen.add(tuple(np.unique(model.run({"x": x})[0] / affine(x))))

    with compile_replaceable(AFFINE, "cpu", "--dim=N=8") as model:
        doubled = salicon.repack(model.path, DOUBLED, tmp_path / "doubled.weights")
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
        for path in [doubled, model.path.with_name("model.weights")] * 10 + [doubled]:
            model.load_weights(path)
        stop.set()
        for thread in threads:
            thread.join()
        assert seen <= {(1,), (2,)}
        assert (model.run({"x": x})[0] == 2 * affine(x)).all()


def test_state_stays_and_a_saved_slot_belongs_to_its_weights(target, tmp_path):
    tokens = {"tokens": np.array([[1]])}
    with compile_replaceable(CACHE, target, *CACHE_FLAGS) as model:
        assert model.run(tokens)[0] == 10
        model.save_slot(tmp_path / "old.slot")
        repack_into(model, with_values(CACHE, table=[1, 20, 100, 1000]))
        assert model.run(tokens)[0] == 30
        with pytest.raises(salicon.Error, match="other weights"):
            model.load_slot(tmp_path / "old.slot")

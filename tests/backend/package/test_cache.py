"""nvcc runs once for a source, whatever happens to the cache."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import compile_library

NEGATE = "negate (float[N] x) => (float[N] y) { y = Neg(x) }"


@pytest.fixture
def build(cuda, tmp_path, monkeypatch):
    """Returns a library's bytes, and how many times nvcc has compiled so far."""
    monkeypatch.setenv("SALICON_KERNEL_CACHE", str(tmp_path / "cache"))
    log, nvcc = tmp_path / "log", tmp_path / "nvcc"
    nvcc.write_text(f'#!/bin/sh\necho "$1" >> {log}\nexec {shutil.which("nvcc")} "$@"\n')
    nvcc.chmod(0o755)

    def build(*flags, folder="out"):
        path = tmp_path / folder / "libnegate.so"
        compile_library(NEGATE, cuda, path, "--nvcc", nvcc, *(flags or ["--dim=N=4"]))
        return path.read_bytes(), log.read_text().count("--fatbin")

    return build


def test_only_another_source_or_flag_compiles_again(build):
    first = build()
    assert first[1] == 1
    assert build() == first
    assert build("--dim=N=5")[1] == 2
    assert build("--dim=N=4", "--arch=sm_80,sm_86")[1] == 3


def test_compiles_share_an_entry_and_mend_it_when_it_is_damaged(build, tmp_path):
    with ThreadPoolExecutor() as pool:
        (library,) = {each for each, _ in pool.map(lambda name: build(folder=name), "ab")}
    _, compiles = build()
    for entry in (tmp_path / "cache").glob("llvmcache-*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert build() == (library, compiles + 1)
    assert build() == (library, compiles + 1)


def test_a_cache_that_cannot_be_written_is_no_error(build, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert build()[1] == 1

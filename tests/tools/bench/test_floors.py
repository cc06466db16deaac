"""Floors are lower bounds, and name the unit that sets them."""

import dataclasses
import itertools
from collections import defaultdict

import numpy as np
import pytest

from bench.floors.__main__ import main
from bench.floors.bounds import floor_of, least_makespan
from bench.floors.gpus import known_gpus
from bench.floors.profile import Launch, profile_library
from bench.results.record import rows_in
from support import require_nvcc
from support.compiler import compile_library, to_file
from support.counted import with_weights
from support.tuning import pinned

M, N, K = 256, 256, 512


@pytest.fixture
def h100():
    return known_gpus()["H100"]


def launch_of(blocks, read=0, written=0, threads=128, shared_bytes=0, **of_a_block):
    kind = defaultdict(int, count=blocks, **of_a_block)
    return Launch("kernel", blocks, threads, shared_bytes, read, written, [kind])


def cycles(floor, gpu):
    return floor.microseconds * gpu.gigahertz * 1e3


def test_no_assignment_of_jobs_beats_the_least_makespan():
    for jobs in np.random.default_rng(0).integers(1, 9, (20, 6)).astype(float):
        assignments = itertools.product(range(3), repeat=len(jobs))
        best = min(np.bincount(machines, jobs).max() for machines in assignments)
        assert 0.8 * best <= least_makespan(jobs, 3) <= best


def test_one_block_beyond_a_wave_doubles_the_floor(h100):
    full, over = (floor_of(launch_of(n, shared_wavefronts=10**5), h100) for n in (132, 133))
    assert (cycles(full, h100), cycles(over, h100)) == pytest.approx((1e5, 2e5))
    assert (full.balance, over.balance) == pytest.approx((1, 133 / 264))


FLOPS = 4096 * 10**4
WGMMA = {"tensor_core_flops": FLOPS, "warpgroup_flops": FLOPS}


@pytest.mark.parametrize(
    ("counts", "bound", "expected"),
    [
        (WGMMA, "tensor cores", 1e4),
        (WGMMA | {"byte_flops": FLOPS}, "tensor cores", 5e3),
        (WGMMA | {"tf32_flops": FLOPS}, "tensor cores", 2e4),
        ({"tensor_core_flops": FLOPS}, "tensor cores", 1.5e4),
        ({"wide_scalar_flops": 256e4}, "fp32 lanes", 1e4),
        ({"special_function_operations": 16e4}, "special functions", 1e4),
        ({"operations": 4e4, "busiest_warp_operations": 5e3}, "issue slots", 1e4),
        ({"operations": 1e4, "busiest_warp_operations": 1e4}, "serial chain", 1e4),
        ({"l2_bytes_written": 64e4}, "L2", 1e4),
        ({"read": 64e4}, "L2", 1e4),
        ({"operations": 10}, "launch", 1980),
    ],
)
def test_the_busiest_unit_sets_the_floor(h100, counts, bound, expected):
    floor = floor_of(launch_of(1, **counts), h100)
    assert (floor.bound, cycles(floor, h100)) == (bound, pytest.approx(expected, rel=0.01))


def test_chains_of_blocks_that_cannot_be_resident_together_add_up(h100):
    small = launch_of(264, busiest_warp_operations=10**4)
    large = dataclasses.replace(small, shared_bytes=200 << 10)
    assert floor_of(large, h100).microseconds == 2 * floor_of(small, h100).microseconds


def test_what_could_stay_in_l2_costs_dram_nothing_unless_it_is_cold(h100):
    launch = launch_of(132, read=80 << 20, written=40 << 20)
    warm, cold = (floor_of(launch, h100, cold=each).times["DRAM"] for each in (False, True))
    assert (warm, cold) == pytest.approx(((30 << 20) / 3350e3, (80 << 20) / 3350e3))


def layer():
    text = f"g (float[{M}, {K}] x) => (float[] y) {{ a = Tanh (x)  y = MatMul (a, w) }}"
    return with_weights(text, w=(K, N))


@pytest.mark.parametrize("name", ["H100", pytest.param("A100", marks=pytest.mark.slow)])
def test_skipping_data_changes_no_count(tmp_path, name):
    require_nvcc()
    gpu = known_gpus()[name]
    # With split-K, which block adds up a tile varies from run to run.
    unsplit = {"y": r"splits=1\b"}
    flags = pinned(layer(), tmp_path, unsplit, f"--arch={gpu.arch}", "--precision=tf32")
    library = compile_library(layer(), "cuda", tmp_path / "libmodel.so", *flags)
    exact = profile_library(library, gpu)
    assert profile_library(library, gpu, counts_only=True) == exact

    matmul = exact[-1]
    assert matmul.of_each_block("tf32_flops").sum() == 2 * M * N * K
    assert matmul.of_each_block("l2_bytes_read").sum() >= 4 * (M * K + K * N)
    assert matmul.of_each_block("l2_bytes_written").sum() >= 4 * M * N
    sample = profile_library(library, gpu, counts_only=True, stride=2)[-1]
    assert sum(kind["count"] for kind in sample.kinds) == matmul.blocks / 2
    assert sample.of_each_block("tf32_flops").sum() == 2 * M * N * K


@pytest.mark.slow
def test_the_tool_names_what_bounds_each_kernel(tmp_path, capsys):
    require_nvcc()
    main([str(to_file(layer(), tmp_path)), "--gpu=T4"])
    matmul = rows_in(capsys.readouterr().out)[-1]
    assert "MatMul" in matmul["Kernel"]
    assert matmul["Bound by"] in ("fp32 lanes", "shared memory")
    assert float(matmul["Floor, µs"]) >= 2 * M * N * K / 8.2e6


def test_the_tool_refuses_a_library_for_the_cpu(tmp_path):
    model = "g (float[4] x) => (float[] y) { y = Relu (x) }"
    with pytest.raises(SystemExit, match="floors are of CUDA kernels"):
        main([str(compile_library(model, "cpu", tmp_path / "libmodel.so"))])

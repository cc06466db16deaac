"""How the GPU script runs its jobs, and reads the tools that only a GPU's host has."""

import os
from collections import defaultdict

import pytest

from bench.gpu_check import host
from bench.gpu_check.jobs import counters, profile, sanitizers
from bench.gpu_check.runner import Setting, run_jobs
from bench.gpu_check.session import Job
from bench.gpu_check.stages import STAGES, Selection

JOB = """
import os, pathlib, time

def check(session, kind, beats):
    beats = pathlib.Path(beats)
    print("noise on standard output")
    session.record(started=True)
    if kind == "beats":
        while not beats.with_name("done").exists():
            with beats.open("a") as file:
                file.write(".")
            time.sleep(0.005)
    if kind == "measures":
        while not beats.exists():
            time.sleep(0.01)
        with session.alone():
            time.sleep(0.2)
            before = beats.read_text()
            time.sleep(0.2)
            session.record(undisturbed=before == beats.read_text())
        beats.with_name("done").touch()
    if kind == "hangs alone":
        with session.alone():
            time.sleep(1000)
    if kind == "deadlocks":
        with session.first_run():
            time.sleep(1000)
    if kind == "hangs":
        time.sleep(1000)
    if kind == "crashes":
        os.abort()
    if kind == "raises":
        raise ValueError("wrong")
"""


@pytest.fixture
def run(tmp_path):
    """Runs jobs of these kinds, from a module that is added to the package of jobs."""
    (tmp_path / "trial.py").write_text(JOB)
    adder = f"import bench.gpu_check.jobs as jobs; jobs.__path__.append({str(tmp_path)!r})"
    (tmp_path / "sitecustomize.py").write_text(adder)
    environment = host.environment(tmp_path, simulate=False)
    environment["PYTHONPATH"] += os.pathsep + str(tmp_path)

    def run_kinds(*kinds, seconds=60, processes=3, **settings):
        found = defaultdict(dict)
        jobs = [Job(kind, "trial", (kind, str(tmp_path / "beats"))) for kind in kinds]
        setting = Setting(tmp_path, environment, True, processes, **settings)
        run_jobs(jobs, setting, seconds, lambda name, fields: found[name].update(fields))
        return found

    return run_kinds


def test_the_other_jobs_stand_still_while_one_is_alone(run):
    found = run("beats", "measures")
    assert found["measures"]["undisturbed"]
    assert [job["status"] for job in found.values()] == ["passed"] * 2


def test_a_job_that_fails_or_hangs_keeps_its_results_and_spares_the_rest(run):
    found = run("hangs alone", "crashes", "raises", "passes", patience=0.005)
    assert {name: job["status"] for name, job in found.items()} == {
        "hangs alone": "late",
        "crashes": "failed",
        "raises": "failed",
        "passes": "passed",
    }
    assert all(job["started"] for job in found.values())
    assert found["raises"]["why"] == "ValueError: wrong"


def test_a_deadlock_in_a_first_run_is_cut_short_and_frees_its_place(run):
    found = run("deadlocks", "passes", seconds=10, processes=1, patience=0.2)
    assert [job["status"] for job in found.values()] == ["late", "passed"]


def test_the_deadline_stops_a_job_and_starts_no_more(run):
    found = run("hangs", "passes", seconds=0.5, processes=1)
    assert found["hangs"]["why"] == "it was stopped"
    assert found["passes"] == {"status": "late", "why": "no time was left for it"}


def test_each_stage_has_under_eight_minutes_and_all_have_twenty():
    shares = [stage.seconds for stage in STAGES.values()]
    assert max(shares) < 8 * 60 and sum(shares) <= 20 * 60


@pytest.mark.parametrize("stage", ["sanitizers", "models", "kernels", "counters"])
def test_only_a_hopper_also_runs_jobs_for_sm_90a_and_runs_those_first(stage):
    def jobs(capability):
        return STAGES[stage].jobs(Selection([], [], [], None, capability))

    assert {job.arch for capability in (80, 89, 120) for job in jobs(capability)} == {None}
    assert len({job.name for job in jobs(90)}) == len(jobs(90))
    doubled = {job.module for job in jobs(90) if job.arch}
    archs = [job.arch for job in jobs(90) if job.module in doubled]
    assert archs == sorted(archs, key=lambda arch: arch is None)
    assert set(archs) == {"sm_90a", None}


def test_ncus_rows_are_summed_over_kernels():
    text = """==PROF== Connected to process 7
y: 4x4 f32
"ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"
"0","kernel0","Command line","l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum","sector","1,000"
"1","kernel1","Command line","l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum","sector","24"
"1","kernel1","Command line","dram__bytes.sum","","n/a"
"""
    assert counters.read_profile(text) == {"global_bytes_moved": 32 * 1024}
    with pytest.raises(RuntimeError, match="No kernels were profiled"):
        counters.read_profile("==WARNING== No kernels were profiled.")


@pytest.mark.parametrize(
    ("printed", "status", "verdict"),
    [
        ("========= ERROR SUMMARY: 0 errors", 0, (True, "0 errors")),
        ("========= ERROR SUMMARY: 2 errors", 1, (False, "2 errors")),
        ("========= RACECHECK SUMMARY: 1 hazard displayed", 0, (False, "1 hazard displayed")),
        ("========= Error: Device not supported", 0, (False, "no summary")),
    ],
)
def test_a_sanitizer_is_clean_only_if_it_says_so(tmp_path, monkeypatch, printed, status, verdict):
    (tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\necho '{printed}'\nexit {status}\n")
    (tmp_path / "compute-sanitizer").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert sanitizers.sanitize("memcheck", tmp_path) == verdict


def test_only_our_kernels_are_read_from_a_trace():
    events = [
        {"cat": "kernel", "name": "kernel0_Conv", "dur": 3.5},
        {"cat": "kernel", "name": "cudnn", "dur": 9},
        {"cat": "cuda_driver", "name": "kernel0_Conv", "dur": 9},
        {"ph": "M", "name": "process_name"},
    ]
    assert profile.durations(events, {"kernel0_Conv"}) == {"kernel0_Conv": [3.5]}

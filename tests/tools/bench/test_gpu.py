"""Dry runs of the GPU script from its bundle, with a simulated H100 as the machine's own GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench.gpu_check import probes
from bench.gpu_check.engines.comparison import COMPILED, EAGER
from bench.gpu_check.host import ROOT
from bench.gpu_check.jobs import photograph
from bench.gpu_check.page import OURS
from bench.gpu_check.record import Record
from bench.gpu_check.workloads import cases
from support import gpu_replay, has_gpu

pytestmark = pytest.mark.slow

# What a GPU's host need not have.
ABSENT = ["onnx_ir", "onnxscript", "skimage", "skl2onnx", "sklearn", "timm", "torchvision", "xdist"]


@pytest.fixture(scope="module")
def bundle(cuda, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    archive = folder / "bundle.tar.gz"
    subprocess.run([sys.executable, ROOT / "tools/bench/bundle.py", archive], check=True)
    assert archive.stat().st_size < 60e6
    subprocess.run(["tar", "-xzf", archive], cwd=folder, check=True)
    return folder / "salicon-gpu"


@pytest.fixture
def dry_run(bundle, tmp_path):
    """Runs the script with nothing of this checkout on any path, and returns its record."""

    def run(*arguments, absent=ABSENT, simulate=True, status=0):
        # A None in sys.modules makes a package look as if it were not installed.
        blocker = f"import sys\nsys.modules.update(dict.fromkeys({absent}))\n"
        (tmp_path / "sitecustomize.py").write_text(blocker)
        checkout = Path(shutil.which("saliconc")).parent
        path = os.pathsep.join(each for each in os.get_exec_path() if Path(each) != checkout)
        settings = {"PYTHONPATH": str(tmp_path), "PATH": path, "HF_HUB_OFFLINE": "1"}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        command = [sys.executable, bundle / "tools/bench/gpu.py", *arguments, "--output=out"]
        process = subprocess.run(
            command + ["--simulate"] * simulate,
            env=inherited | settings,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        print(process.stdout)
        assert process.returncode == status, process.stdout + process.stderr
        record = Record.read(tmp_path / "out/results.json")
        assert record.simulated == simulate
        assert not simulate or record.machine["card"].endswith("(sm_90)")
        return record

    return run


def passed(record, stage):
    jobs = record.stages[stage]
    assert {job["status"] for job in jobs.values()} == {"passed"}
    return jobs


def test_the_cuda_tests_and_onnxs_sample_pass(dry_run):
    jobs = passed(dry_run("tests", "--only", r"\.py$|ONNX", absent=[]), "tests")
    counts = {name: job["cases_passed"] for name, job in jobs.items()}
    assert counts["tests/runtime/test_cuda_graph.py"] > 0
    assert counts["tests/e2e/models/test_reference_models.py"] > 0
    assert sum(count for name, count in counts.items() if name.startswith("ONNX")) > 150


def test_pretrained_resnet50_names_a_photograph(dry_run, tmp_path):
    weights = tmp_path / "weights.npz"
    photograph.write_weights(weights)
    assert weights.stat().st_size < 60e6
    record = dry_run("tests", "--only=photograph", "--weights", weights, simulate=not has_gpu())
    job = passed(record, "tests")["photograph"]
    print(job)
    assert job["imagenet_class"] == photograph.ESPRESSO
    assert has_gpu() or job["arch"] == "sm_90"


def test_the_sanitizers_workloads_repeat_exactly(dry_run):
    assert len(passed(dry_run("sanitizers"), "sanitizers")) == 18


def test_every_kind_of_model_is_checked_and_goes_through_the_timing_code(dry_run):
    only = r"DLPack|batch \d+$|(bert|resnet50) fp16.*sm_90a"
    jobs = passed(dry_run("models", "--batch=32", "--only", only), "models")
    assert jobs.pop("DLPack")["checks"]
    assert [job["arch"] for job in jobs.values()][:3] == ["sm_90a", "sm_90a", "sm_90"]
    assert {name.split()[0] for name in jobs} == set(cases.MODELS)
    for job in jobs.values():
        assert job["microseconds"] == dict.fromkeys([OURS, EAGER, COMPILED]), job
        assert 0 < job["errors"][OURS] < job["limit"]


def test_kernels_are_listed_with_their_configurations_and_the_cost_model_is_replayed(
    dry_run, tmp_path
):
    only = "^(?!.*sm_90a).*(of bert|GEMM 4096x3072x768|3x3/1 of 32x14.*fp16|causal)"
    record = dry_run("kernels", "--batch=1", "--only", only)
    jobs = passed(record, "kernels")
    assert all(set(job["microseconds"].values()) == {None} for job in jobs.values())
    text = (tmp_path / "out/results.md").read_text()
    assert re.search(r"\| kernel\d+_MatMul \| tensor_cores \d+x\d+x\d+, \d stages", text)

    def replay(time_of, folder):
        for job in record.jobs("kernels", "operator").values():
            cycles = [kernel["estimated_seconds"] * 1e9 for kernel in job["kernels"].values()]
            job["microseconds"] = {OURS: time_of(sum(cycles))}
        folder.mkdir()
        gpu_replay.replay_cost_model(record, folder)

    replay(lambda cycles: cycles / 1700, tmp_path / "agrees")
    with pytest.raises(AssertionError, match="another order"):
        replay(lambda cycles: 1 / cycles, tmp_path / "disagrees")


def test_each_way_to_launch_is_checked_beside_a_plainer_one(dry_run, tmp_path):
    jobs = passed(dry_run("kernels", "--only=^launches"), "kernels")
    assert len(jobs) == 6
    for job in jobs.values():
        assert len(job["microseconds"]) > 1
        assert job["microseconds"].keys() == job["differences"].keys()
    assert (
        "| launches: conditional nodes | on the GPU |" in (tmp_path / "out/results.md").read_text()
    )


def test_quantized_gemms_and_tuning_run_for_hopper(dry_run):
    jobs = passed(dry_run("kernels", "--only=(fp8|int8|tuning) for sm_90a"), "kernels")
    tuning = jobs.pop("tuning for sm_90a")
    assert list(tuning["microseconds"]) == ["untuned", "tuned"]
    assert {group["processor"].split()[0] for group in tuning["groups"]} == {"sm_90a"}
    assert [list(job["microseconds"]) for job in jobs.values()] == [[OURS, EAGER]] * 2


def test_counters_and_instructions_are_recorded_and_replayed(dry_run, tmp_path):
    dry_run("counters", "--only=instructions")
    record = dry_run("counters", "--only=GEMM 128x2304|softmax.*fp32$")
    jobs = passed(record, "counters")
    assert len(jobs) == 4, "the second run adds to the first's record"

    gpu_replay.replay_instructions(record)
    words = jobs["instructions"]["words"]
    words["ex2.approx.ftz.f32"] = probes.encode(probes.decode(words["ex2.approx.ftz.f32"]) + 64)
    with pytest.raises(AssertionError, match=r"ex2\.approx"):
        gpu_replay.replay_instructions(record)

    for job in record.jobs("counters", "counted").values():
        job["profiled"] = dict(job["counted"])
    gpu_replay.replay_counters(record, tmp_path)
    job["profiled"]["global_bytes_moved"] *= 2
    (tmp_path / "again").mkdir()
    with pytest.raises(AssertionError, match="global_bytes_moved"):
        gpu_replay.replay_counters(record, tmp_path / "again")


def test_running_out_of_time_is_recorded_for_every_job(dry_run):
    record = dry_run("--budget=5", status=1)
    assert len(record.stages) == 5
    assert {job["status"] for jobs in record.stages.values() for job in jobs.values()} == {"late"}


def test_the_probes_are_ptx_that_nvidias_assembler_takes(cuda, tmp_path):
    for probe in probes.PROBES:
        (tmp_path / "probe.ptx").write_text(probe.ptx())
        subprocess.run(["nvcc", "-arch=sm_90", "--cubin", "probe.ptx"], cwd=tmp_path, check=True)

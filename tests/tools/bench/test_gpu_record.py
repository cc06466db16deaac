"""The GPU script's record: its format, its page, and its replay against the simulator."""

import json
import re

import pytest

from bench.gpu_check import page, publish
from bench.gpu_check.host import ROOT
from bench.gpu_check.record import Record
from bench.gpu_check.workloads.operators import Gemm
from support import gpu_replay

MACHINE = {"card": "Some card", "simulated": False, "commit": "abc", "date": "2000-01-01"}
MACHINE |= {"driver": "13.0", "nvcc": "13.0", "torch": "2.11"}


@pytest.fixture
def committed():
    if not publish.RECORD.exists():
        pytest.skip("no real GPU has been recorded")
    return Record.read(publish.RECORD)


def timed(**machine):
    record = Record(MACHINE | machine)
    times = {"Salicon": 250.0, "Slow peer": 900.0, "Peer": 500.0}
    record.add("models", "net", {"status": "passed", "errors": {"Salicon": 2e-4}})
    record.add("models", "net", {"microseconds": times})
    return record


def saved(record, path):
    record.write(path)
    return path


def test_page_names_the_card_and_keeps_times_beside_a_failed_peer():
    record = timed()
    record.add("models", "net", {"failed_peers": {"Other": "it\n| failed"}})
    text = page.markdown(record)
    assert text.startswith("# Results on Some card\n")
    assert "| net | 0.0002 | 250 | 900 | 500 | 2 |" in text
    assert "| net | Other | it \\| failed |" in text


def test_headlines_are_geometric_means_over_the_best_peer_for_each_architecture():
    record = Record(MACHINE)

    def add(stage, name, arch, speed, **fields):
        times = {"Salicon": 100.0, "Slow peer": 1e4, "Peer": 100.0 * speed}
        fields |= {"status": "passed", "errors": {}, "arch": arch, "microseconds": times}
        record.add(stage, name, fields)

    add("models", "a", "sm_90a", 0.5, batch=1)
    add("models", "b", "sm_90a", 8, batch=1)
    add("models", "c", "sm_90", 3, batch=1)
    add("models", "d", "sm_90a", 5, batch=32)
    for name, m, speed in [("large", 4096, 0.9), ("small", 16, 0.1)]:
        add("kernels", name, "sm_90a", speed, operator=Gemm("bf16", m, 4096, 4096).to_fields())
    add("kernels", "heads", "sm_90a", 0.7, operator={"kind": "Attention"})
    rows = page.digest(record).split("## Headlines")[1].splitlines()[4:]
    assert [re.sub(",.*?\\|", " |", row) for row in rows] == [
        "| Attention | sm_90a | 1 | 0.7 | 0.7 | heads |",
        "| GEMMs of 16 GFLOP or more | sm_90a | 1 | 0.9 | 0.9 | large |",
        "| Models at batch 1 | sm_90 | 1 | 3 | 3 | c |",
        "| Models at batch 1 | sm_90a | 2 | 2 | 0.5 | a |",
        "| Models at batch 32 | sm_90a | 1 | 5 | 5 | d |",
    ]


def test_a_simulated_record_has_no_time_and_is_never_published(tmp_path):
    record = timed(simulated=True)
    assert set(record.stages["models"]["net"]["microseconds"].values()) == {None}
    assert "| net | 0.0002 | - | - | - | - |" in page.markdown(record)
    with pytest.raises(ValueError, match="is from the simulator"):
        publish.merged([saved(timed(), tmp_path / "a"), saved(record, tmp_path / "b")])


def test_later_runs_on_one_card_add_to_a_record(tmp_path):
    later = Record(MACHINE)
    later.add("models", "other", {"status": "failed", "why": "no", "error": float("inf")})
    first = saved(timed(), tmp_path / "a")
    merged = publish.merged([first, saved(later, tmp_path / "b")])
    assert list(merged.stages["models"]) == ["net", "other"]
    assert "Infinity" not in (tmp_path / "b").read_text()
    with pytest.raises(ValueError, match="another card"):
        publish.merged([first, saved(timed(card="Another"), tmp_path / "c")])


def test_a_record_of_another_format_is_refused(tmp_path):
    (tmp_path / "a").write_text(json.dumps({"format": 2}))
    with pytest.raises(ValueError, match="not a record of format 1"):
        Record.read(tmp_path / "a")


def test_the_readme_says_whether_a_gpu_has_been_measured():
    readme = (ROOT / "README.md").read_text()
    assert ("Nothing has run on a real GPU" in readme) != publish.RECORD.exists()
    assert publish.PAGE.exists() == publish.RECORD.exists()


def test_the_committed_record_is_a_gpus_and_its_page_is_current(committed):
    assert not committed.simulated
    assert publish.RECORD.stat().st_size < 300_000
    assert publish.PAGE.read_text() == page.markdown(committed)
    assert committed.machine["card"] in (ROOT / "README.md").read_text()


def test_the_simulator_gives_the_recorded_results_of_instructions(cuda, committed):
    gpu_replay.replay_instructions(committed)


def test_the_simulator_counts_what_ncu_did(cuda, committed, tmp_path):
    gpu_replay.replay_counters(committed, tmp_path)


@pytest.mark.slow
def test_the_cost_model_agrees_with_the_recorded_times(cuda, committed, tmp_path):
    gpu_replay.replay_cost_model(committed, tmp_path)

"""Runs part of the sample of ONNX's suite. A case that the CPU target passes must pass."""

import json
from pathlib import Path
from typing import Any

import onnx
from onnx.backend.test.runner import Runner

import salicon.backend
from bench.gpu_check import onnx_sample
from bench.gpu_check.session import Session


def _tensors(folder: Path, role: str) -> list[Any]:
    count = len(list(folder.glob(f"{role}_*.pb")))
    paths = (folder / f"{role}_{index}.pb" for index in range(count))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def _failure(case: Path, device: str) -> str | None:
    limits = {"rtol": 1e-3, "atol": 1e-7}
    if (case / "data.json").exists():
        limits |= json.loads((case / "data.json").read_text())
    try:
        prepared = salicon.backend.Backend.prepare(onnx.load(case / "model.onnx"), device)
        for data in case.glob("test_data_set_*"):
            outputs = prepared.run(_tensors(data, "input"))
            Runner.assert_similar_outputs(
                _tensors(data, "output"), outputs, rtol=limits["rtol"], atol=limits["atol"]
            )
    except Exception as error:
        return f"{case.name}: {' '.join(str(error).split())[:200]}"
    return None


def check(session: Session, shard: int, shards: int) -> None:
    passed, failures, refused = 0, [], []
    for case in onnx_sample.folders()[shard::shards]:
        failure = _failure(case, "CUDA")
        if not failure:
            passed += 1
        elif _failure(case, "CPU"):
            refused.append(case.name)
        else:
            failures.append(failure)
        session.record(cases_passed=passed, cases_failed=len(failures), on_neither_target=refused)
    if failures or len(refused) > passed:
        raise AssertionError("; ".join(failures) or "most cases fail on both targets")

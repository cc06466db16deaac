"""Runs part of the sample of ONNX's suite. A case that the CPU target passes must pass."""

from onnx.backend.test.case.test_case import TestCase

import salicon.backend
from bench.gpu_check.session import Session
from bench.gpu_check.workloads import onnx_cases


def _failure(case: TestCase, device: str) -> str | None:
    assert case.model
    try:
        onnx_cases.compare(case, salicon.backend.prepare(case.model, device))
    except Exception as error:
        return f"{case.name}: {' '.join(str(error).split())[:200]}"
    return None


def check(session: Session, shard: int, shards: int) -> None:
    passed, failures, refused = 0, [], []
    for case in onnx_cases.plainest(onnx_cases.node_cases())[shard::shards]:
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

"""The search for cliffs builds its cases, and reports on them."""

import onnx
import pytest

from bench.cliffs.__main__ import main
from bench.cliffs.builder import Builder
from bench.cliffs.floors import roofline_microseconds
from bench.cliffs.subject import CASES
from bench.floors.gpus import known_gpus
from bench.results.record import rows_in
from support import require_nvcc


def test_a_case_is_timed_beside_onnxruntime_and_agrees_with_it(capsys):
    main(["bound_sum"])
    (row,) = rows_in(capsys.readouterr().out)
    assert row["Case"] == "bound_sum_16M_at_1000" and float(row["Error"]) < 1e-5


def test_a_floor_is_set_beside_the_roofline(capsys):
    require_nvcc()
    main(["bound_sum", "--gpu=H100"])
    (row,) = rows_in(capsys.readouterr().out)
    assert row["Host waits"] == "1" and float(row["Of the allowance"]) < 1


def test_a_roofline_is_the_slower_of_memory_and_arithmetic():
    gpu = known_gpus()["H100"]
    assert roofline_microseconds(3_350_000, 0, gpu) == pytest.approx(1, rel=0.01)
    assert roofline_microseconds(3_350_000, 335_000_000, gpu) == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("arguments", [["no_such_case"], ["("], ["--gpu=Abacus"]])
def test_a_mistake_is_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


@pytest.mark.slow
def test_every_case_is_a_valid_model():
    for case in CASES.values():
        b = Builder()
        onnx.shape_inference.infer_shapes(b.model(case(b)), strict_mode=True)
    assert len(CASES) == 163

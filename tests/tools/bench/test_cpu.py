"""The CPU benchmark runs. Its times are not judged."""

import math

import pytest

from bench import cpu, studies
from bench.measure import interleaved_medians, relative_error


def test_engines_alternate():
    clock = iter(range(6))
    bursts = dict.fromkeys(["first", "second"], lambda: [next(clock)])
    assert interleaved_medians(bursts, rounds=3) == {"first": 2, "second": 3}


@pytest.mark.parametrize("expected", [[1, math.nan], [1, math.inf], [0, 0], [1]])
def test_a_reference_that_says_nothing_meets_no_limit(expected):
    assert relative_error([0, 0], expected) == math.inf


def test_benchmark_prints_a_row_for_the_model(capsys):
    cpu.main(["discriminator", "--rounds", "1"])
    name, error, *times = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert name == "discriminator"
    assert float(error) < 1e-3
    assert len(times) >= 3


def test_unknown_model_is_wrong_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        cpu.main(["resnet5"])
    assert "unknown models: resnet5" in capsys.readouterr().err


@pytest.mark.slow
def test_a_study_prints_its_table(capsys):
    studies.main(["products", "--rounds", "1"])
    shape, _, *figures = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert shape == "512x768x3072"
    assert min(map(float, figures)) > 0

"""The tool that compares the CUDA cost model with published times, on times that it made itself."""

import numpy as np

from bench.cost_model.__main__ import Row, estimator, fit

ROWS = [Row("float32", m, n, 512, 0) for m in (512, 2048) for n in (768, 4096)]


def test_more_work_takes_longer_and_nothing_beats_the_peaks():
    rows = [Row("bfloat16", m, 4096, 4096, 0) for m in (1, 512, 4096)]
    with estimator("H100", rows) as model:
        one, some, many = model.microseconds(model.figures)
    assert 2 * 4096**2 / 3.35e6 < one < some < many
    assert many > 2 * 4096**3 / 1.07e9


def test_fitting_finds_the_rate_that_made_the_times():
    with estimator("T4", ROWS) as model:
        wanted = model.figures * np.array([1, 1, 0.7, 1, 1, 1, 1, 1])
        times = model.microseconds(wanted)
        rows = [Row(it.type, it.m, it.n, it.k, time) for it, time in zip(ROWS, times, strict=True)]
        np.testing.assert_allclose(fit(model, rows), wanted, rtol=0.03)

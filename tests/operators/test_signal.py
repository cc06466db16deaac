import numpy as np
import pytest

from support import compile_model
from support.operator_model import OperatorModel


def test_fourier_transforms_take_any_length(target):
    model = OperatorModel()
    real = model.input(model.random(2, 13, 3, 1), [2, "n", 3, 1])
    mixed = model.random_input(2, 9, 2)
    model.output("DFT", real, None, 1)
    model.output("DFT", real, 8, 1, onesided=1)
    model.output("DFT", mixed, 12, inverse=1)
    for length in [None, 17, 6]:
        model.output("DFT", mixed, length, inverse=1, onesided=1)
    long = model.input(model.random(2, 1000, 2) / 32)
    model.output("DFT", long, 1050)
    model.output("DFT", long, inverse=1, onesided=1)
    model.output("STFT", model.random_input(2, 100, 1), 7, model.random_input(16))
    model.output("MelWeightMatrix", 20, 400, 16000, model.input(np.array(20, np.float32)), 7600.0)
    model.check(target, "--dim", "n=1..20", by_specification=True)


def complex_of(parts):
    return parts.astype(np.float64) @ np.array([1, 1j])[: parts.shape[-1]]


def assert_transforms(actual, expected, limit):
    assert complex_of(actual).shape == expected.shape
    assert np.linalg.norm(complex_of(actual) - expected) <= limit * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("shape", "inverse", "dtype"),
    [
        ((19, 2 * 3 * 4 * 5, 2), 0, np.float32),
        ((17, 7 * 11 * 13, 1), 1, np.float32),
        ((2, 48, 21, 2), 1, np.float64),
        ((1, 4096, 2), 0, np.float32),
        ((1, 600, 3, 1), 1, np.float32),
        ((2, 521, 1), 0, np.float32),
        ((20, 2 * 67, 2), 1, np.float64),
    ],
)
def test_ffts_take_every_radix_long_lines_and_primes(target, shape, inverse, dtype):
    model = OperatorModel()
    x = model.random(*shape, dtype=dtype)
    model.output("DFT", model.input(x), None, 1, inverse=inverse)
    compiled = compile_model(model.proto(), target)
    assert "fft" in {kernel["template"] for kernel in compiled.report["kernels"]}
    expected = (np.fft.ifft if inverse else np.fft.fft)(complex_of(x), axis=1)
    assert_transforms(compiled.run({"x0": x})[0], expected, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("lines", "most"), [(2, 1100), (16, 300)])
def test_an_open_length_needs_no_square_matrix(target, lines, most):
    source = f"g (float[{lines}, n, 2] x) => (float[] y) {{ y = DFT (x) }}"
    model = compile_model(source, target, f"--dim=n=1..{most}")
    assert model.report["arena_bytes"] < 200 * lines * most
    for length in [1, 2, 3, 8, 64, 97, 128, 256, most]:
        x = np.random.default_rng(0).standard_normal((lines, length, 2), np.float32)
        assert_transforms(model.run({"x": x})[0], np.fft.fft(complex_of(x)), 1e-6)


def test_a_spectrogram_keeps_a_nan_within_its_frames(target):
    model = OperatorModel()
    signal, window = model.random(2, 3000, 1), np.hanning(400).astype(np.float32)
    signal[1, 50] = np.nan
    model.output("STFT", model.input(signal, [2, "n", 1]), 160, window)
    (y,) = compile_model(model.proto(), target, "--dim=n=400..4000").run({"x0": signal})
    frames = np.lib.stride_tricks.sliding_window_view(complex_of(signal), 400, axis=1)[:, ::160]
    np.testing.assert_allclose(complex_of(y), np.fft.fft(frames * window)[..., :201], atol=2e-5)

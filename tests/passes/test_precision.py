"""--precision leaves in fp32 what cannot bear rounding."""

import numpy as np
import pytest

from support.operator_model import OperatorModel


def add_rotary_angles(m):
    positions = m.node("Cast", m.input(np.arange(1990, 2054)), to=1)
    frequencies = (1e4 ** -np.linspace(0, 1, 32)).astype(np.float32)
    m.output("Cos", m.node("Einsum", positions, frequencies, equation="i,j->ij"))
    angles = m.node("MatMul", frequencies[:, None], m.node("Unsqueeze", positions, [0]))
    m.output("Sin", m.node("Concat", angles, angles, axis=0))


def add_log_mel_spectra(m):
    phases = np.outer(np.arange(16), np.arange(32))[:, None] * 2 * np.pi / 32
    waves = m.input(m.random(2, 1, 256) * np.float32([1e-4, 3e4])[:, None, None])
    parts = [
        m.node("Conv", waves, f(phases).astype(np.float32), strides=[16]) for f in (np.cos, np.sin)
    ]
    power = m.node("Add", *(m.node("Mul", part, part) for part in parts))
    mel = m.node("MatMul", np.abs(m.random(8, 16)), power)
    m.output("Log", m.node("Max", mel, 1e-10))
    m.output("Sqrt", mel)


def add_counts(m):
    counts = m.node(
        "MatMul",
        m.input(np.float32(np.arange(1024).reshape(32, 32) * 7)),
        np.tri(32, dtype=np.float32),
    )
    m.output("Cast", counts, to=7)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_angles_spectra_and_counts_keep_their_digits(target, precision):
    m = OperatorModel()
    add_rotary_angles(m)
    add_log_mel_spectra(m)
    add_counts(m)
    m.check(target, "--precision", precision, tolerance=1e-3)

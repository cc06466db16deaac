import sys

import pytest

from bench.process_cost import cost_of

MIB = 1 << 20


def test_the_peak_is_the_commands_own_however_large_the_caller_is():
    held = b"x" * (300 * MIB)
    cost = cost_of(sys.executable, "-S", "-c", f"b'x' * {100 * MIB}")
    assert 100 * MIB < cost.peak_bytes < len(held) / 2


def test_a_failure_is_raised_with_its_message():
    with pytest.raises(RuntimeError, match="no such model"):
        cost_of(sys.executable, "-c", "raise SystemExit('no such model')")

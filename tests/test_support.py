"""The measure that the other tests rely on."""

from math import inf, nan

import pytest

from support import relative_error


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([nan, nan], [nan, nan], inf),
        ([nan, 1], [1, 1], inf),
        ([nan, 3], [nan, 2], 0.5),
        ([], [], 0),
    ],
)
def test_nan_never_passes_for_agreement(actual, expected, error):
    assert relative_error(actual, expected) == error

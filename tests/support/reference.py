"""What results are compared with."""

import numpy as np
import onnxruntime

from support.compiler import is_path, to_proto


def reference_outputs(model, inputs):
    """onnxruntime's outputs for a path, a ModelProto or ONNX text, in the model's order."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    source = str(model) if is_path(model) else to_proto(model).SerializeToString()
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, inputs)


def relative_error(actual, expected):
    """The L2 norm of the difference over that of `expected`, or over 1 if that is zero.

    The shapes must agree. So must every NaN and infinity, or the error is infinite. It is also
    infinite if `expected` is all NaN, which shows only that something upstream has failed.
    """
    actual, expected = (np.asarray(each).astype(np.float64) for each in (actual, expected))
    assert actual.shape == expected.shape
    if expected.size > 0 and np.isnan(expected).all():
        return float("inf")
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return float("inf")
    difference = np.linalg.norm(actual[finite] - expected[finite])
    return float(difference / (np.linalg.norm(expected[finite]) or 1.0))

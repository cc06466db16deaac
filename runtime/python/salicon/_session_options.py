"""Reads the initializers that were added to an `onnxruntime.SessionOptions`.

It has no call for that. So onnxruntime runs, with those options, a model that returns an empty
initializer of each name: one that comes back with another shape was replaced.
"""

import sys
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from salicon.errors import Error, Status


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, value: int | bytes) -> bytes:
    """In protobuf's wire format, since this package does not depend on `onnx`."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _echo_model(types: Mapping[str, int]) -> bytes:
    graph = _field(2, b"echo")
    for name, code in types.items():
        initializer = _field(1, 0) + _field(2, code) + _field(8, name.encode())  # dims, type, name
        graph += _field(5, initializer) + _field(12, _field(1, name.encode()))  # and its output
    return _field(1, 8) + _field(7, graph) + _field(8, _field(2, 17))  # IR version, graph, opset


def added_initializers(options: Any, types: Mapping[str, int]) -> dict[str, NDArray[Any]]:
    """`types` has ONNX's number for the type of each of the model's initializers."""
    runtime = sys.modules.get("onnxruntime")
    if not types or not runtime or not isinstance(options, runtime.SessionOptions):
        return {}
    # These would have onnxruntime write files about the wrong model.
    kept = options.optimized_model_filepath, options.enable_profiling
    options.optimized_model_filepath, options.enable_profiling = "", False
    try:
        echo = runtime.InferenceSession(_echo_model(types), options, ["CPUExecutionProvider"])
        values = zip(types, echo.run_with_ort_values(list(types), {}), strict=True)
        return {name: value.numpy().copy() for name, value in values if value.shape() != [0]}
    except Exception as error:  # onnxruntime's errors have no other base.
        raise Error(
            f"the session's options cannot be followed: {error}\n"
            "  try: constants={NAME: array}, to replace an initializer",
            Status.UNSUPPORTED,
        ) from None
    finally:
        options.optimized_model_filepath, options.enable_profiling = kept

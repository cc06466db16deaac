"""A recurrent tracker, untrained: each frame is convolved, and a GRU turns that into a box.

It is written in ONNX's text form, because PyTorch's exporters make no Scan.
"""

import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

STEPS, FRAME, FILTERS, UNITS = 20, 50, 32, 200
GATES = ("update", "reset", "fresh")

_STEP = """
    convolved = Conv <pads = [4, 4, 4, 4]> (frame, filters)
    features = Relu (convolved)
    flat = Flatten (features)
    x = Concat <axis = 1> (flat, box)
    update_x = Gemm <transB = 1> (x, update_input, update_bias)
    update_sum = Gemm <transB = 1> (state, update_state, update_x)
    update = Sigmoid (update_sum)
    reset_x = Gemm <transB = 1> (x, reset_input, reset_bias)
    reset_sum = Gemm <transB = 1> (state, reset_state, reset_x)
    reset = Sigmoid (reset_sum)
    recalled = Mul (reset, state)
    fresh_x = Gemm <transB = 1> (x, fresh_input, fresh_bias)
    fresh_sum = Gemm <transB = 1> (recalled, fresh_state, fresh_x)
    fresh = Tanh (fresh_sum)
    change = Sub (fresh, state)
    taken = Mul (update, change)
    next_state = Add (state, taken)
    corners = Gemm <transB = 1> (next_state, head, head_bias)
    next_box = Tanh (corners)
    frame_box = Identity (next_box)
"""

# Writes this frame's features, under a soft mask of its box, into their slot of the history.
_RECORD = """
    shifted = Add (next_box, one)
    scaled = Mul (shifted, half_frame)
    pixels = Unsqueeze (scaled, axis2)
    low, high = Split <axis = 1, num_outputs = 2> (pixels)
    centre = Mean (low, high)
    signed_radius = Sub (high, centre)
    radius = Abs (signed_radius)
    offset = Sub (positions, centre)
    distance = Abs (offset)
    inside = Sub (radius, distance)
    ramps = Clip (inside, faint, one)
    rows, columns = Split <axis = 1, num_outputs = 2> (ramps)
    mask = Einsum <equation = "nci,ncj->ncij"> (rows, columns)
    masked = Mul (features, mask)
    entry = Unsqueeze (masked, axis1)
    is_now = Equal (slots, time)
    next_maps = Where (is_now, entry, maps)
"""


def weights() -> dict[str, NDArray[Any]]:
    random = np.random.default_rng(0)

    def draw(deviation: float, *shape: int) -> NDArray[np.float32]:
        return random.standard_normal(shape, np.float32) * np.float32(deviation)

    filters = draw(4 / 9, FILTERS, 1, 9, 9)
    drawn = {"filters": filters - filters.mean((1, 2, 3), keepdims=True)}
    features = FILTERS * FRAME * FRAME
    for gate in GATES:
        # The four inputs from the box are heavier, or the features would drown them.
        parts = [draw(1 / math.sqrt(features), UNITS, features), draw(0.3, UNITS, 4)]
        drawn[f"{gate}_input"] = np.concatenate(parts, axis=1)
        drawn[f"{gate}_state"] = draw(1 / math.sqrt(UNITS), UNITS, UNITS)
        drawn[f"{gate}_bias"] = draw(0.05, UNITS)
    return drawn | {"head": draw(1 / math.sqrt(UNITS), 4, UNITS), "head_bias": draw(0.05, 4)}


def build(batch: int, *, history: bool = False) -> onnx.ModelProto:
    """`frames` and a `start` box to `boxes`. The `history` is state that each step rewrites."""

    def extra(text: str) -> str:
        return text if history else ""

    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18]>
        tracker (float[{batch}, {STEPS}, 1, {FRAME}, {FRAME}] frames, float[{batch}, 4] start)
            => (float[] boxes {extra(", float[] history")}) {{
          by_time = Transpose <perm = [1, 0, 2, 3, 4]> (frames)
          blank = ConstantOfShape (state_shape)
          {extra("no_maps = ConstantOfShape (maps_shape)")}
          last_box, last_state, {extra("history,")} boxes_by_time = Scan (
              start, blank, {extra("no_maps,")} by_time {extra(", times")}) <
            num_scan_inputs = {2 if history else 1},
            body = step (float[{batch}, 4] box, float[{batch}, {UNITS}] state,
                         {extra("float[] maps,")} float[{batch}, 1, {FRAME}, {FRAME}] frame
                         {extra(", int64 time")})
                => (float[] next_box, float[] next_state, {extra("float[] next_maps,")}
                    float[] frame_box) {{ {_STEP} {extra(_RECORD)} }}>
          boxes = Transpose <perm = [1, 0, 2]> (boxes_by_time)
        }}""")
    constants = weights() | {"state_shape": np.array([batch, UNITS])}
    if history:
        reals = {"one": 1, "half_frame": FRAME / 2, "faint": 1e-4, "positions": range(FRAME)}
        constants |= {name: np.array(value, np.float32) for name, value in reals.items()}
        constants |= {
            "axis1": np.array([1]),
            "axis2": np.array([2]),
            "times": np.arange(STEPS),
            "slots": np.arange(STEPS).reshape(STEPS, 1, 1, 1),
            "maps_shape": np.array([batch, STEPS, FILTERS, FRAME, FRAME]),
        }
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def inputs(batch: int) -> dict[str, NDArray[np.float32]]:
    """A bright square that moves in a straight line over faint noise, and its first box."""
    random, side = np.random.default_rng(1), 20
    frames = random.random((batch, STEPS, 1, FRAME, FRAME), np.float32) / 5
    first, last = random.random((2, batch, 2)) * (FRAME - side)
    paths = np.linspace(first, last, STEPS).astype(int)
    for step, sample in np.ndindex(STEPS, batch):
        top, left = paths[step, sample]
        frames[sample, step, 0, top : top + side, left : left + side] *= 5
    start = np.concatenate([paths[0], paths[0] + side], axis=1) / (FRAME / 2) - 1
    return {"frames": frames, "start": start.astype(np.float32)}

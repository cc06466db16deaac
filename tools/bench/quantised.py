"""Quantises a model with onnxruntime's tools.

Weights get 7 bits: with 8, onnxruntime's own matmuls saturate on processors without VNNI.
"""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from bench.engines import Inputs


def fold(source: Path, path: Path) -> None:
    """Folds constants and batch normalisations, which would each be quantised otherwise."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def statically(source: Path, path: Path, samples: Iterable[Inputs], form: str) -> None:
    """`form` is QDQ or QOperator."""
    from onnxruntime import quantization

    batches = iter(samples)

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Inputs | None:
            return next(batches, None)

    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        folded = Path(folder, "folded.onnx")
        fold(source, folded)
        quantization.quantize_static(
            folded,
            path,
            Samples(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
            # The quantiser fails on a dead channel whose scale is too small for its bias.
            extra_options={"MinimumRealRange": 1e-3},
        )


def dynamically(source: Path, path: Path) -> None:
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory(prefix="salicon-bench-") as folder:
        folded = Path(folder, "folded.onnx")
        fold(source, folded)
        quantization.quantize_dynamic(folded, path, per_channel=True, reduce_range=True)

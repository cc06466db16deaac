"""What end-to-end tests share: compiling a model, and judging its results."""

from support.compiler import CompiledModel, compile_library, compile_model, saliconc, to_file
from support.machine import has_gpu, require_nvcc
from support.reference import reference_outputs, relative_error

__all__ = [
    "CompiledModel",
    "compile_library",
    "compile_model",
    "has_gpu",
    "reference_outputs",
    "relative_error",
    "require_nvcc",
    "saliconc",
    "to_file",
]

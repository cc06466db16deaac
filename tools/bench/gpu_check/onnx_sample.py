"""A case of ONNX's node tests for each operator."""

from pathlib import Path

import onnx

from bench.gpu_check.host import ROOT

# The bundle carries its own, since another release of ONNX has other cases, or no files of them.
BUNDLED = Path("build/onnx-cases")


def folders() -> list[Path]:
    if (ROOT / BUNDLED).is_dir():
        return sorted((ROOT / BUNDLED).iterdir())
    plainest: dict[str, tuple[int, int, Path]] = {}
    for path in Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx"):
        operators = {node.op_type for node in onnx.load(path).graph.node}
        rank = len(operators), len(path.parent.name), path.parent
        for operator in operators:
            plainest[operator] = min(plainest.get(operator, rank), rank)
    if not plainest:
        raise FileNotFoundError(f"ONNX {onnx.__version__} has no files of node tests")
    return sorted({folder for _, _, folder in plainest.values()})

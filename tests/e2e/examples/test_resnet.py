"""The pretrained ResNets on a real photograph."""

import runpy
from pathlib import Path

import pytest

from support import has_gpu

SCRIPT = Path(__file__).resolve().parents[3] / "examples/resnet/classify.py"


@pytest.mark.slow
@pytest.mark.parametrize("model", ["resnet18", "resnet50"])
def test_photograph_of_espresso_is_named(target, model, capsys):
    flags = ["--model", model, "--target", target, *([] if has_gpu() else ["--simulate"])]
    runpy.run_path(str(SCRIPT))["main"](flags)
    output = capsys.readouterr().out
    print(output)
    assert output.splitlines()[0].endswith("%  espresso")

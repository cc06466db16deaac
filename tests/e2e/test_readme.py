"""The README's commands and code, run as they are written."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import reference_outputs

ROOT = Path(__file__).resolve().parents[2]
README = (ROOT / "README.md").read_text()
MAKE, SALICONC = re.findall(r"```sh\n(.*?)```", README, re.S)
(PYTHON,) = re.findall(r"```python\n(.*?)```", README, re.S)


def shell(commands, folder):
    return subprocess.check_output(["bash", "-ec", commands], cwd=folder, text=True)


def test_first_command_classifies_a_digit():
    demo, _ = MAKE.splitlines()
    label = re.search(r"A handwritten (\d)", (ROOT / "examples/digits/sample.pgm").read_text())[1]
    assert f"On the CPU: the digit is {label}," in shell(demo, ROOT)


def test_second_command_is_the_one_that_ci_runs():
    _, test = MAKE.splitlines()
    assert test in (ROOT / ".ci/run").read_text().splitlines()


def test_model_is_compiled_and_then_run_from_python(tmp_path, monkeypatch):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[batch, 3, 4, 4] image) => (float[batch, 3, 1, 1] mean) {
            mean = GlobalAveragePool (image)
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    assert "mean" in shell(SALICONC, tmp_path)
    assert (tmp_path / "model.h").exists()

    monkeypatch.chdir(tmp_path)
    array = np.random.default_rng(0).random((5, 3, 4, 4), np.float32)
    names = {"array": array}
    exec(PYTHON, names)
    (expected,) = reference_outputs(model, {"image": array})
    np.testing.assert_allclose(names["outputs"][0], expected, rtol=1e-5)
    np.testing.assert_allclose(names["session"].run(None, {"image": array})[0], expected, rtol=1e-5)


@pytest.mark.parametrize("page", ["README.md", "examples/README.md", "docs"])
def test_links_lead_to_files_and_headings(page):
    def headings(file):
        titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for source in ROOT.glob("docs/*.md" if page == "docs" else page):
        prose = re.sub(r"```.*?```", "", source.read_text(), flags=re.S)
        for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            file = source.parent / path if path else source
            assert file.exists(), f"{source.name}: {path}"
            assert not heading or heading in headings(file), f"{source.name}: {path}#{heading}"

"""The tutorial's commands and code, run in order as they are written."""

import re
import subprocess
from pathlib import Path

import pytest

TUTORIAL = Path(__file__).resolve().parents[2] / "docs/tutorial.md"


@pytest.mark.slow
def test_every_step_works(cuda, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", TUTORIAL.read_text(), re.S):
        if language == "python":
            exec(text, names)
        elif language == "c":
            Path("main.c").write_text(text)
        else:
            printed += subprocess.check_output(["bash", "-ec", text], text=True)
    assert "--dim batch=" in printed
    (score,) = re.findall(r"the first score is (\S+)", printed)
    expected = names["network"](0 * names["images"])[0, 0].item()
    assert float(score) == pytest.approx(expected, abs=1e-5)

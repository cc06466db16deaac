import subprocess
import sys
from pathlib import Path

from support import has_gpu

EXAMPLE = Path(__file__).parents[3] / "examples/plugin"


def test_the_example_finds_its_peaks(target):
    command = [sys.executable, EXAMPLE / "find_peaks.py", target]
    command += [] if has_gpu() else ["--simulate"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output == "sample 20, position 20.3\nsample 72, position 71.6\n"

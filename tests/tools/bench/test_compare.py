"""Two compilers are compared. Their times are not judged."""

import shutil
import subprocess
import sys

from bench import compare


def test_summary_has_the_mean_and_the_worst_ratio(capsys):
    compare.print_summary({"a": {"Kernels": (4, 1)}, "b": {"Kernels": (1, 1)}})
    assert capsys.readouterr().out == "| Geometric mean | 0.500 |\n| Worst | 1.000 (b) |\n"


def test_a_compiler_beside_itself_has_the_same_kernels_and_arena(target):
    flags = ["--old", shutil.which("saliconc"), "--target", target, "--rounds=1"]
    command = [sys.executable, compare.__file__, "sentence", "--batch=1", *flags]
    heading, _, row, *_ = subprocess.check_output(command, text=True).splitlines()[3:]
    cells = dict(zip(heading.split(" | "), row.split(" | "), strict=True))
    assert cells["Kernels"].endswith(": 1.000")
    assert cells["Arena, MiB"].endswith(": 1.000")
    assert ("Run, ms" in cells) == (target == "cpu")

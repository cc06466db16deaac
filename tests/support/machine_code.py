"""Looks at the machine code in a CUDA library, with the toolkit's tools or their wheels'."""

import importlib.metadata
import os
import re
import shutil
import subprocess
from pathlib import Path


def _installed_tool(name):
    if on_path := shutil.which(name):
        return Path(on_path)
    files = importlib.metadata.files(f"nvidia-cuda-{name}")
    return next(Path(file.locate()) for file in files if file.name == name)


def cuobjdump(flag, library):
    path = f"{_installed_tool('nvdisasm').parent}{os.pathsep}{os.environ['PATH']}"
    command = [_installed_tool("cuobjdump"), flag, library]
    return subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)


def resources_of(library):
    """Each kernel's registers, and its bytes of stack and of local memory."""
    rows = re.findall(r"REG:(\d+) STACK:(\d+) .*LOCAL:(\d+)", cuobjdump("-res-usage", library))
    return [tuple(map(int, row)) for row in rows]


def check_machine_code(library):
    """No kernel spills, and ptxas has not had to put a wait after each `wgmma`."""
    assert all(stack == local == 0 for _, stack, local in resources_of(library))
    for kernel in cuobjdump("-sass", library).split("Function :")[1:]:
        multiplies = re.findall(r"GMMA.*", kernel)
        waited_for = [each for each in multiplies if "gsb0" in each]
        assert not multiplies or len(waited_for) < len(multiplies), kernel.split()[0]

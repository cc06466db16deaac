"""The environment in which the jobs find the compiler, cuDNN and, in a dry run, their GPU."""

import os
import shutil
import site
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SIMULATOR = ROOT / "build/lib/gpusim/libcuda.so.1"
# Compute capabilities.
ADA, HOPPER = 89, 90


def _cudnn_wheel(part: str) -> list[Path]:
    folders = (Path(packages, "nvidia/cudnn", part) for packages in site.getsitepackages())
    return [folder for folder in folders if folder.is_dir()]


def environment(work: Path, simulate: bool) -> dict[str, str]:
    """With `simulate` the machine's own GPU is a simulated H100."""
    folders = {
        "PATH": [ROOT / "build/bin"],
        "PYTHONPATH": [ROOT / "tools", ROOT / "runtime/python"],
        "LD_LIBRARY_PATH": [*_cudnn_wheel("lib")],
        "CPATH": _cudnn_wheel("include"),
    }
    # The parallelism is across jobs.
    settings = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    # The tests need no plug-in, and one that the host happens to have may fail to load.
    settings["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    if simulate:
        # A copy shares nothing with the simulator that a job asks for, just as a GPU would not.
        (work / "driver").mkdir()
        shutil.copy(SIMULATOR, work / "driver")
        (work / "salicon").symlink_to(ROOT / "build/lib/salicon")  # A bundle's libraries.
        folders["LD_LIBRARY_PATH"].insert(0, work / "driver")
        settings |= {"SALICON_SIM_ARCH": "sm_90", "SALICON_SIM_HAZARDS": "fail"}
    for name, ours in folders.items():
        settings[name] = os.pathsep.join(filter(None, [*map(str, ours), os.environ.get(name)]))
    return os.environ | settings

import subprocess
from pathlib import Path

import pytest

from salicon import cmake_prefix


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """What `cmake --install` makes, moved to another folder afterwards."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", cmake_prefix(), "--prefix", folder / "a"], check=True)
    return Path(folder, "a").rename(folder / "moved here")

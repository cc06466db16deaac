"""What a command costs to run, with the processes that it starts."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

# A process inherits the peak memory of its parent, so a small one starts the command.
_STARTER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print([usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10])
sys.exit(status)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    peak_bytes: int  # of the largest process


def cost_of(*command: str | Path) -> Cost:
    """Raises RuntimeError, with the command's messages, if it fails."""
    start = time.perf_counter()
    starter = [sys.executable, "-S", "-c", _STARTER, *map(str, command)]
    done = subprocess.run(starter, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return Cost(time.perf_counter() - start, *json.loads(done.stdout))

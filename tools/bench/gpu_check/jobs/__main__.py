"""Does the job that the runner has left in a folder."""

import os
import sys
from pathlib import Path

from bench.gpu_check import session

session.main(Path(sys.argv[1]))
# Tearing PyTorch and a CUDA context down takes seconds, and after a fault may never end.
sys.stderr.flush()
os._exit(0)

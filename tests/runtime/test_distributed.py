"""Two workers in processes of their own, over gloo."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from support import compile_library, compile_model, has_gpu
from support.tiny_tagger import FLAGS, batch, tagger

ADAMW = "--train=adamw:lr=0.05"
WORKER = """
import pickle, sys
import numpy as np, torch.distributed as dist
import salicon
from salicon.distributed import DataParallel
from support.tiny_tagger import batch, part

rank, simulate = int(sys.argv[1]), sys.argv[2] == "True"
dist.init_process_group("gloo", "file://" + sys.argv[3], rank=rank, world_size=2)
own = slice(0, 4) if rank == 0 else slice(4, 8)

model = salicon.load("libplain.so", threads=1, simulate=simulate)
if rank == 1:
    model.write_variable("bias", np.zeros(5))
workers = DataParallel(model)
losses, failures = [], []
for step in range(20):
    if step in (5, 6):
        bad = part(batch(99), own)
        if rank == 1:
            bad["x" if step == 5 else "target"][...] = np.inf if step == 5 else 5
        try:
            workers.step(bad)
        except salicon.Error as error:
            failures.append(error.status.name)
    losses.append(workers.step(part(batch(step), own)))

noisy = salicon.load("libnoisy.so", threads=1, simulate=simulate)
workers = DataParallel(noisy)
first = noisy.run(batch(0))[0]
workers.step()
noisy.save_checkpoint(f"saved-{rank}")
unbroken = workers.step(batch(1))
if rank == 0:
    noisy.load_checkpoint("saved-0")
workers.synchronize()
results = losses, failures, model.read_variable("w2"), first, unbroken == workers.step(batch(1))
sys.stdout.buffer.write(pickle.dumps(results))
dist.destroy_process_group()
"""


def test_two_workers_are_one_with_twice_the_batch(target, tmp_path):
    for name, model in {"plain": tagger(), "noisy": tagger(dropout=0.5)}.items():
        compile_library(model, target, tmp_path / f"lib{name}.so", *FLAGS, ADAMW, "--split-step")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, str(rank), str(not has_gpu()), tmp_path / "store"],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    try:
        results = [pickle.loads(each.communicate(timeout=120)[0]) for each in workers]
    finally:
        for each in workers:
            each.kill()
    losses, failures, weights, noisy_losses, resumes = zip(*results, strict=True)
    alone = compile_model(tagger(), target, *FLAGS, ADAMW)
    expected = [float(alone.run(batch(step))[0]) for step in range(20)]
    print(f"largest difference {np.abs(np.subtract(losses[0], expected)).max():.1e}")
    assert losses[0] == losses[1] == pytest.approx(expected, abs=1e-4)
    assert failures == (["NOT_FINITE"] * 2, ["NOT_FINITE", "CHECK_FAILED"])
    assert (weights[0] == weights[1]).all()
    assert noisy_losses[0] != noisy_losses[1]
    assert all(resumes)

"""The steps of training that ran out of memory elsewhere, at their own batch size.

A batch is two samples, each repeated, so that PyTorch gives its mean loss from those two.
"""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from model_zoo import salgan_training, tracker
from model_zoo.salgan_training import ContentLoss, DiscriminatorLoss, GeneratorLoss, export
from support import compile_library, relative_error
from support.tracker_loss import LOSS_FLAGS, loss_and_gradients

pytestmark = pytest.mark.slow

BATCH = 32
SALGAN_LIMIT, TRACKER_LIMIT = 768 << 20, 1 << 30
# The code and the threads' scratch and stacks, which a limit does not count.
BESIDES = 4 << 20


def compile_within(limit, model, target, folder, *flags):
    report = folder / "report.json"
    flags = f"--memory-limit={limit}", f"--report={report}", *flags
    library = compile_library(model, target, folder / "libstep.so", *flags)
    report = json.loads(report.read_text())
    trades = [each["trades"] for each in (report, *report.get("entries", {}).values())]
    print(f"total on {target}: {report['total_bytes'] / 2**20:.0f} MiB", *trades)
    assert report["total_bytes"] <= limit
    return library


# Where an optimiser's first step leaves a gradient, what is to be seen of it, and how.
def momentum(gradients):
    return "momentum_buffer", gradients, np.asarray


def sum_of_squares(gradients):
    return "sum", {name: np.abs(each) for name, each in gradients.items()}, np.sqrt


def check_step(limit, library, entry, samples, loss, slot, expected, recover):
    """Returns the worst error of what `recover` makes of the optimiser's `slot` for a weight."""
    inputs = {name: np.repeat(each, BATCH // 2, axis=0) for name, each in samples.items()}
    request = str(library), entry, inputs, [f"{entry}/{slot}/{name}" for name in expected]
    answer = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("take_step.py")],
        input=pickle.dumps(request),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    before, peak, our_loss, held = pickle.loads(answer)
    error = np.max(list(map(relative_error, map(recover, held), expected.values())))
    print(f"{entry}: {peak / 2**20:.0f} MiB resident, of which Python has {before / 2**20:.0f}")
    print(f"worst error {error:.1e}")
    assert peak - before <= limit + BESIDES
    assert our_loss == pytest.approx(loss, rel=1e-3)
    return error


@pytest.fixture(scope="module")
def pictures():
    return salgan_training.pictures(2)


def check_salgan_step(library, entry, network, pictures, trace):
    """Rounding switches a few ReLUs. In fp32 that moves PyTorch's gradients as far as ours."""
    loss = network.double()(**{name: each.double() for name, each in pictures.items()})
    loss.backward()
    gradients = {
        name: each.grad.numpy() for name, each in network.named_parameters() if each.requires_grad
    }
    samples = {name: each.numpy() for name, each in pictures.items()}
    assert check_step(SALGAN_LIMIT, library, entry, samples, loss.item(), *trace(gradients)) < 5e-2


def test_salgans_content_step(target, pictures, tmp_path):
    network, path = ContentLoss(), tmp_path / "content.onnx"
    flags = f"--dim=batch={BATCH}", "--train=nesterov:momentum=0.5", export(network, path)
    library = compile_within(SALGAN_LIMIT, path, target, tmp_path, *flags)
    if target == "cpu":
        check_salgan_step(library, "main", network, pictures, momentum)


def test_salgans_adversarial_steps_in_one_library(target, pictures, tmp_path):
    networks = {"main": DiscriminatorLoss(), "generator": GeneratorLoss()}
    first, flags = salgan_training.export_adversarial(
        *networks.values(), tmp_path, "adagrad:lr=3e-4"
    )
    library = compile_within(SALGAN_LIMIT, first, target, tmp_path, f"--dim=batch={BATCH}", *flags)
    for entry, network in networks.items() if target == "cpu" else ():
        check_salgan_step(library, entry, network, pictures, sum_of_squares)


def test_the_trackers_step_with_its_history(target, tmp_path):
    model, path = tracker.build(BATCH, history=True), tmp_path / "tracker.onnx"
    onnx.save(model, path)
    clip = 0.01
    flags = *LOSS_FLAGS, "--train=rmsprop:lr=1e-3,alpha=0.9,eps=1e-6", f"--clip-value={clip}"
    library = compile_within(TRACKER_LIMIT, path, target, tmp_path, *flags)
    if target == "cuda":
        return
    samples = tracker.inputs(2)
    samples["target"] = np.repeat(samples["start"][:, None], tracker.STEPS, axis=1)
    loss, gradients = loss_and_gradients(samples)
    clipped = {name: np.abs(each).clip(max=clip) for name, each in gradients.items()}
    trace = "square_avg", clipped, lambda average: np.sqrt(10 * average)
    assert check_step(TRACKER_LIMIT, library, "main", samples, loss, *trace) < 1e-3

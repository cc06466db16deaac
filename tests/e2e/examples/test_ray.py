"""The Ray examples, on a cluster of this machine's own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/cluster"

# The first worker to reach its fifth batch kills itself, with that batch in hand.
WITH_A_DEATH = """
import os, signal, sys
from pathlib import Path
import ray, classify_rows as classify

notes = Path(sys.argv[1])

class Mortal(classify.Classifier):
    batches = 0

    def __call__(self, batch):
        self.batches += 1
        (notes / f"worker-{os.getpid()}").touch()
        if self.batches == 5:
            try:
                (notes / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return super().__call__(batch)

ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
images, _ = classify.load_images()
model = classify.load_model("cpu", 1)
results = classify.classify(images, model, 2, 1, Mortal)
expected = [model.run({"image": image[None]})[0].argmax() for image in images]
assert sorted((each["row"], each["digit"]) for each in results) == list(enumerate(expected))
"""

# The first worker to reach step 25 kills itself, half way between two checkpoints.
TRAINING_WITH_A_DEATH = """
import os, signal, sys
from pathlib import Path
import ray, train_digits

notes = Path(sys.argv[1])

def die_once(step):
    with (notes / "steps").open("a") as steps:
        print(step, file=steps)
    if step == 25:
        # Waits for Ray's controller, which learns of a checkpoint some time after its report.
        ray.train.get_all_reported_checkpoints()
        try:
            (notes / "killed").touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass

ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
result = train_digits.fit(train_digits.load_step(), 2, notes / "broken", before_step=die_once)
print("saved in", result.checkpoint.path)
"""


def run_python(*arguments):
    path = os.pathsep.join([str(EXAMPLE), str(EXAMPLE.parents[1] / "runtime/python")])
    environment = os.environ | {"PYTHONPATH": path, "RAY_USAGE_STATS_ENABLED": "0"}
    command = [sys.executable, *arguments]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


def test_no_row_is_lost_when_a_worker_is_killed(tmp_path):
    run_python("-c", WITH_A_DEATH, tmp_path)
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("worker-*"))) >= 2


def test_script_classifies_every_digit():
    right, _, count, _ = run_python(EXAMPLE / "classify_rows.py").splitlines()[-1].split()
    assert int(count) == 1797
    assert int(right) > 1760


def test_training_resumes_to_the_same_end_when_a_worker_is_killed(tmp_path):
    resumed = re.search("saved in (.*)", run_python("-c", TRAINING_WITH_A_DEATH, tmp_path))[1]
    steps = (tmp_path / "steps").read_text().split()
    assert (steps.count("19"), steps.count("20"), steps.count("49")) == (2, 4, 2)
    summary = run_python(EXAMPLE / "train_digits.py", tmp_path / "unbroken")
    loss, unbroken = re.search(r"loss ([\d.]+), saved in (.*)", summary).groups()
    assert float(loss) < 0.5
    ends = (Path(each, "digits.safetensors").read_bytes() for each in (resumed, unbroken))
    assert len(set(ends)) == 1
